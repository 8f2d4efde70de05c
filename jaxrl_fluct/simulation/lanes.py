"""`vmap` that keeps runs on the last axis throughout, so that vector lanes hold runs.

`jax.vmap` moves its axis to the front at every broadcast, and turns indexing into gathers and
scatters. This interpreter leaves the axis last and unrolls short axes, so ordinary JAX code
runs as fast as code written for lanes. Anything it has no rule for goes to `jax.vmap`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jaxtyping import Array, PyTree

from . import exponential, indexing
from .fusion import ELEMENTWISE, Pin, unpinned

# A result that draws on more entries than this is worth storing.
_CHEAP_TO_REPEAT = 8


class _Value(NamedTuple):
    """An array with runs on an extra last axis, or if `shared`, one that all runs share."""

    array: Any
    shared: bool


def over_lanes(function: Callable[..., PyTree], pin: Pin) -> Callable[..., PyTree]:
    """Like `jax.vmap(function, in_axes=-1, out_axes=-1)`."""

    def batched(*args: PyTree) -> PyTree:
        leaves = jax.tree.leaves(args)
        one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[:-1], leaf.dtype), args)
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*one)
        lanes = _Lanes(leaves[0].shape[-1], pin)
        outputs = lanes.evaluate(closed, [_Value(leaf, False) for leaf in leaves])
        return jax.tree.unflatten(jax.tree.structure(shapes), map(lanes.spread, outputs))

    return batched


def updating_in_place(function: Callable[..., PyTree], pin: Pin) -> Callable[..., PyTree]:
    """`function` of a single run, with each scatter to one place turned into a plain write."""

    def rewritten(*args: PyTree) -> PyTree:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        values = [_Value(leaf, True) for leaf in jax.tree.leaves(args)]
        outputs = _Single(1, pin).evaluate(closed, values)
        return jax.tree.unflatten(jax.tree.structure(shapes), [value.array for value in outputs])

    return rewritten


class _Interpreter:
    def __init__(self, width: int, pin: Pin) -> None:
        self.width, self.pin = width, pin

    def evaluate(self, closed: ClosedJaxpr, inputs: Sequence[_Value]) -> list[_Value]:
        jaxpr = closed.jaxpr
        constants = [_Value(constant, True) for constant in closed.consts]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

        def read(atom: Any) -> _Value:
            return _Value(atom.val, True) if isinstance(atom, Literal) else values[atom]

        for equation in jaxpr.eqns:
            operands = [read(atom) for atom in equation.invars]
            if equation.primitive.name == "jit":
                results = self.evaluate(equation.params["jaxpr"], operands)
            else:
                results = self.apply(equation, operands)
            values.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def apply(self, equation: JaxprEqn, operands: Sequence[_Value]) -> list[_Value]:
        return [_Value(array, True) for array in _bind(equation, *(v.array for v in operands))]

    def rewritten(
        self, rewrite: Callable, equation: JaxprEqn, operands: Sequence[_Value]
    ) -> _Value:
        closed = jax.make_jaxpr(rewrite)(*(atom.aval for atom in equation.invars))
        return self.evaluate(closed, operands)[0]


class _Single(_Interpreter):
    def apply(self, equation: JaxprEqn, operands: Sequence[_Value]) -> list[_Value]:
        if rewrite := indexing.in_place(equation, self.pin):
            return [self.rewritten(rewrite, equation, operands)]
        return super().apply(equation, operands)


class _Lanes(_Interpreter):
    def spread(self, value: _Value) -> Array:
        """The value with a run axis, whether or not runs differ."""
        if not value.shared:
            return value.array
        shape = jnp.shape(value.array)
        return lax.broadcast_in_dim(value.array, (*shape, self.width), tuple(range(len(shape))))

    def apply(self, equation: JaxprEqn, operands: Sequence[_Value]) -> list[_Value]:
        shared = [operand.shared for operand in operands]
        if all(shared):
            return super().apply(equation, operands)
        if rewrite := indexing.unrolled(equation, shared, self.pin):
            result = self.rewritten(rewrite, equation, operands)
            read = _size(equation.invars[0]) // max(_size(equation.outvars[0]), 1)
            worth_storing = read > _CHEAP_TO_REPEAT and not result.shared
            return [_Value(self.pin(result.array), False) if worth_storing else result]
        return [_Value(array, False) for array in self._batched(equation, operands)]

    def _batched(self, equation: JaxprEqn, operands: Sequence[_Value]) -> Sequence[Array]:
        name, params = equation.primitive.name, equation.params
        shape = getattr(equation.outvars[0].aval, "shape", ()) if equation.outvars else ()
        first = operands[0].array
        if name == "exp" and first.dtype == jnp.float32 and self.pin is not unpinned:
            # XLA would repeat these cheap operations in every loop that reads the result.
            return [self.pin(exponential.exp(first)) if shape else exponential.exp(first)]
        if name in ELEMENTWISE:
            return _bind(equation, *(self._expanded(operand, shape) for operand in operands))
        if name == "broadcast_in_dim":
            return [self._expanded(operands[0], shape, params["broadcast_dimensions"])]
        if name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
            return [lax.reshape(first, (*shape, self.width))]
        if name == "slice":
            strides = params["strides"] and (*params["strides"], 1)
            corners = (*params["start_indices"], 0), (*params["limit_indices"], self.width)
            return [lax.slice(first, *corners, strides)]
        if name in ("concatenate", "stack", "unstack", "transpose"):
            axes = (
                {"permutation": (*params["permutation"], len(shape))}
                if "permutation" in params
                else {}
            )
            return _bind(equation, *map(self.spread, operands), **axes)
        if name == "custom_jvp_call":
            return self._keeping_derivative(equation, operands)
        results = _vmapped(equation, operands)(*(operand.array for operand in operands))
        # A gather is scalar code, which would drag down the vector loop it was fused into.
        return [self.pin(results[0])] if name in ("dynamic_slice", "gather") else results

    def _expanded(self, value: _Value, shape: tuple, axes: Sequence[int] | None = None) -> Array:
        array, target = value.array, (*shape, self.width)
        rank = jnp.ndim(array) - (not value.shared)
        axes = tuple(range(rank) if axes is None else axes)
        if value.shared:
            return lax.broadcast_in_dim(array, target, axes)
        if array.shape == target:
            return array
        if math.prod(target) > _CHEAP_TO_REPEAT * array.size:
            array = self.pin(array)
        return lax.broadcast_in_dim(array, target, (*axes, len(shape)))

    def _keeping_derivative(self, equation: JaxprEqn, operands: Sequence[_Value]) -> list[Array]:
        @jax.custom_jvp
        def call(*arrays: Array) -> list[Array]:
            values = [_Value(a, old.shared) for a, old in zip(arrays, operands, strict=True)]
            return list(map(self.spread, self.evaluate(equation.params["call_jaxpr"], values)))

        call.defjvp(
            lambda arrays, tangents: jax.jvp(_vmapped(equation, operands), arrays, tangents)
        )
        return call(*(operand.array for operand in operands))


def _bind(equation: JaxprEqn, *arrays: Any, **changed: Any) -> list[Array]:
    primitive = equation.primitive
    results = primitive.bind(*arrays, **primitive.get_bind_params(equation.params) | changed)
    return list(results) if primitive.multiple_results else [results]


def _vmapped(equation: JaxprEqn, operands: Sequence[_Value]) -> Callable[..., list[Array]]:
    axes = tuple(None if operand.shared else -1 for operand in operands)
    return jax.vmap(lambda *arrays: _bind(equation, *arrays), in_axes=axes, out_axes=-1)


def _size(variable: Any) -> int:
    return math.prod(variable.aval.shape)
