"""`vmap` that keeps runs on the last axis throughout, so that vector lanes hold runs.

`jax.vmap` moves its axis to the front at every broadcast, and turns indexing into gathers and
scatters. This interpreter leaves the axis last and unrolls short axes, so ordinary JAX code
runs as fast as code written for lanes. Anything it has no rule for goes to `jax.vmap`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, Literal
from jaxtyping import Array, PyTree

from . import exponential, indexing
from .derivatives import differentiated_as
from .fusion import ELEMENTWISE, Pin, unpinned

# JAX 0.12 has merged this type into `Jaxpr`.
ClosedJaxpr = Any

# Larger arrays are tables: they keep runs first, so that a row of one run is contiguous.
MOST_LANE_ENTRIES = 256
# A result that draws on more entries than this is worth storing.
_CHEAP_TO_REPEAT = 8


class Value(NamedTuple):
    """An array and its run axis: -1, 0 for a table, or None if all runs share the array."""

    array: Any
    axis: int | None


def over_lanes(
    function: Callable[..., PyTree], pin: Pin, run_axis: int = -1
) -> Callable[..., PyTree]:
    """Like `jax.vmap(function, run_axis, run_axis)`, where `run_axis` is -1 or 0."""

    def one_run(leaf: Array) -> jax.ShapeDtypeStruct:
        shape = leaf.shape[:-1] if run_axis else leaf.shape[1:]
        return jax.ShapeDtypeStruct(shape, leaf.dtype, weak_type=jax.typeof(leaf).weak_type)

    def batched(*args: PyTree) -> PyTree:
        leaves = jax.tree.leaves(args)
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*jax.tree.map(one_run, args))
        lanes = Lanes(leaves[0].shape[run_axis], pin)
        inputs = [
            Value(leaf, run_axis)
            if one_run(leaf).size > MOST_LANE_ENTRIES
            else Value(jnp.moveaxis(leaf, run_axis, -1), -1)
            for leaf in leaves
        ]
        outputs = [lanes.spread(value, run_axis) for value in lanes.evaluate(closed, inputs)]
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return batched


class Lanes:
    """Evaluates the jaxpr of one run for `width` of them."""

    # A loop in lanes gives every carried value a run axis, which suits only small ones.
    holds_loops = False

    def __init__(self, width: int, pin: Pin, unrolls: bool = True) -> None:
        self.width, self.pin, self.unrolls = width, pin, unrolls

    def evaluate(self, closed: ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
        jaxpr = closed.jaxpr
        constants = [Value(constant, None) for constant in closed.consts]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

        def read(atom: Any) -> Value:
            return Value(atom.val, None) if isinstance(atom, Literal) else values[atom]

        for equation in jaxpr.eqns:
            results = self.apply(equation, [read(atom) for atom in equation.invars])
            values.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def spread(self, value: Value, axis: int = -1) -> Array:
        """The value with runs on `axis`, whether or not they differ."""
        if value.axis is None:
            value = Value(self._expanded(value, jnp.shape(value.array)), -1)
        return value.array if value.axis == axis else jnp.moveaxis(value.array, -1 - axis, axis)

    def apply(self, equation: JaxprEqn, operands: Sequence[Value]) -> list[Value]:
        name = equation.primitive.name
        if all(operand.axis is None for operand in operands):
            return [Value(array, None) for array in _bind(equation, *_arrays(operands))]
        if name == "jit":
            return self.evaluate(equation.params["jaxpr"], operands)
        if name == "while" and self.holds_loops:
            return self._looped(equation, operands)
        is_table = operands[0].axis == 0
        if is_table and (write := indexing.in_place(equation, self.pin)):
            return [Value(self._written(write, *operands), 0)]
        rewrite = self.unrolls and indexing.unrolled(equation, operands[0].axis is None, self.pin)
        if rewrite:
            return [Value(self._unrolled(rewrite, equation, operands), -1)]
        if name in ("dynamic_slice", "gather"):
            return [Value(self._gathered(equation, operands), -1)]
        operands = [Value(self.spread(v), -1) if v.axis == 0 else v for v in operands]
        return [Value(array, -1) for array in self._batched(equation, operands)]

    def _batched(self, equation: JaxprEqn, operands: Sequence[Value]) -> Sequence[Array]:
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
        if name == "transpose":
            return [lax.transpose(first, (*params["permutation"], len(shape)))]
        if name in ("concatenate", "stack", "unstack"):
            return _bind(equation, *map(self.spread, operands))
        if name == "custom_jvp_call":
            inlined = self._applying(params["call_jaxpr"], operands)
            return differentiated_as(_vmapped(equation, operands), inlined)(*_arrays(operands))
        return _vmapped(equation, operands)(*_arrays(operands))

    def _expanded(self, value: Value, shape: tuple, axes: Sequence[int] | None = None) -> Array:
        array, target = value.array, (*shape, self.width)
        rank = jnp.ndim(array) - (value.axis is not None)
        axes = tuple(range(rank) if axes is None else axes)
        if value.axis is None:
            return lax.broadcast_in_dim(array, target, axes)
        if array.shape == target:
            return array
        if math.prod(target) > _CHEAP_TO_REPEAT * array.size:
            array = self.pin(array)
        return lax.broadcast_in_dim(array, target, (*axes, len(shape)))

    def _gathered(self, equation: JaxprEqn, operands: Sequence[Value]) -> Array:
        (windows,) = _vmapped(equation, operands)(*_arrays(operands))
        # A gather is scalar code, which would drag down any vector loop it was fused into.
        windows = jnp.moveaxis(self.pin(jnp.moveaxis(windows, -1, 0)), 0, -1)
        if windows.size == self.width:
            return windows
        # Stored flat, or XLA would merely relabel the axes and leave runs first.
        return self.pin(windows.ravel()).reshape(windows.shape)

    def _written(self, write: Callable[..., Array], table: Value, *operands: Value) -> Array:
        stored = [self.pin(self.spread(operand)) for operand in operands]

        def next_lane(lane: Array, tables: Array) -> Array:
            own = [
                lax.dynamic_index_in_dim(x, lane, -1, False, allow_negative_indices=False)
                for x in stored
            ]
            return write(tables, lane, *own)

        return lax.fori_loop(jnp.int32(0), jnp.int32(self.width), next_lane, table.array)

    def _looped(self, equation: JaxprEqn, operands: Sequence[Value]) -> list[Value]:
        params = equation.params
        tested = params["cond_nconsts"]
        carried = tested + params["body_nconsts"]

        def evaluated(name: str, constants: Sequence[Value], carry: list[Array]) -> list[Array]:
            values = [*constants, *(Value(array, -1) for array in carry)]
            return list(map(self.spread, self.evaluate(params[name], values)))

        def with_test(carry: list[Array]) -> tuple[Any, list[Array]]:
            return evaluated("cond_jaxpr", operands[:tested], carry)[0], carry

        def body(state: tuple[Array, list[Array]]) -> tuple[Any, list[Array]]:
            going, carry = state
            after = evaluated("body_jaxpr", operands[tested:carried], carry)
            return with_test(list(map(functools.partial(_where, going), after, carry)))

        first = with_test(list(map(self.spread, operands[carried:])))
        last = lax.while_loop(lambda state: state[0].any(), body, first)[1]
        return [Value(array, -1) for array in last]

    def _unrolled(self, rewrite: Callable, equation: JaxprEqn, operands: Sequence[Value]) -> Array:
        def traced(function: Callable) -> ClosedJaxpr:
            return jax.make_jaxpr(function)(*(atom.aval for atom in equation.invars))

        call = self._applying(traced(rewrite), operands)
        # The transpose of each unrolled slice is a whole array, so derivatives are left rolled.
        if rolled := indexing.rolled(equation):
            whole = Lanes(self.width, self.pin, unrolls=False)
            call = differentiated_as(
                lambda *xs: whole._applying(traced(rolled), operands)(*xs), call
            )
        (result,) = call(*_arrays(operands))
        read = _size(equation.invars[0]) // max(_size(equation.outvars[0]), 1)
        return self.pin(result) if read > _CHEAP_TO_REPEAT else result

    def _applying(self, closed: ClosedJaxpr, like: Sequence[Value]) -> Callable[..., list[Array]]:
        """`closed` as a function of arrays that have the run axes of `like`."""
        axes = [value.axis for value in like]
        return lambda *arrays: [
            self.spread(value) for value in self.evaluate(closed, list(map(Value, arrays, axes)))
        ]


def _where(going: Array, after: Array, before: Array) -> Array:
    # An inner `vmap` gives the test of a loop leading axes, which its carry shares.
    return jnp.where(jnp.expand_dims(going, range(going.ndim - 1, after.ndim - 1)), after, before)


def _arrays(values: Sequence[Value]) -> list[Any]:
    return [value.array for value in values]


def _bind(equation: JaxprEqn, *arrays: Any) -> list[Array]:
    primitive = equation.primitive
    results = primitive.bind(*arrays, **primitive.get_bind_params(equation.params))
    return list(results) if primitive.multiple_results else [results]


def _vmapped(equation: JaxprEqn, operands: Sequence[Value]) -> Callable[..., list[Array]]:
    axes = tuple(operand.axis for operand in operands)
    return jax.vmap(lambda *arrays: _bind(equation, *arrays), in_axes=axes, out_axes=-1)


def _size(variable: Any) -> int:
    return math.prod(variable.aval.shape)
