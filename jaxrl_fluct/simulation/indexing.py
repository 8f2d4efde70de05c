"""One run's indexing and reductions, rewritten in forms that suit the way runs are batched.

Each rule takes an equation and returns a function of its operands, or None to leave it alone.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn
from jaxtyping import Array

from .fusion import Pin

Rewrite = Callable[..., Array] | None

# Past these sizes a real gather or loop is faster, or far quicker to compile.
_MOST_SELECTS = 256
_MOST_SHARED_SELECTS = 32
_MOST_TERMS = 128
_MOST_RUNNING_TERMS = 16
_MOST_PRODUCTS = 4096

_REDUCERS = {
    "reduce_sum": lax.add,
    "reduce_prod": lax.mul,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_and": lax.bitwise_and,
    "reduce_or": lax.bitwise_or,
}
_UPDATERS = {
    "scatter": lambda old, new: new,
    "scatter-add": jnp.add,
    "scatter-sub": jnp.subtract,
    "scatter-mul": jnp.multiply,
    "scatter-max": jnp.maximum,
    "scatter-min": jnp.minimum,
}


class _Scatter(NamedTuple):
    """A scatter to one place: the indexed axes, the shape written, and how old meets new."""

    axes: Sequence[int]
    sizes: Sequence[int]
    combine: Callable[[Array, Array], Array]


def unrolled(equation: JaxprEqn, is_shared: bool, pin: Pin) -> Rewrite:
    """Selects and sums in place of operations on short axes, so that vector lanes hold runs."""
    name, params = equation.primitive.name, equation.params
    shape = _shape(equation.invars[0])
    if 0 in shape:
        return None
    few_selects = math.prod(shape) <= (_MOST_SHARED_SELECTS if is_shared else _MOST_SELECTS)
    if name == "dynamic_slice" and few_selects:
        return lambda array, *start: _select_window(array, start, params["slice_sizes"])
    if name == "gather" and few_selects:
        return _single_gather(equation)
    if math.prod(shape) <= _MOST_SELECTS and (scatter := _single_scatter(equation)):
        return functools.partial(_update_by_mask, scatter, pin)
    if name in _REDUCERS and math.prod(shape[axis] for axis in params["axes"]) <= _MOST_TERMS:
        return functools.partial(_reduce, _REDUCERS[name], params["axes"])
    if name in ("argmax", "argmin") and shape[params["axes"][0]] <= _MOST_TERMS:
        better = lax.gt if name == "argmax" else lax.lt
        return functools.partial(_best_index, better, params["axes"][0], params["index_dtype"])
    if name == "cumsum" and shape[params["axis"]] <= _MOST_RUNNING_TERMS:
        return None if params["reverse"] else functools.partial(_running_sum, params["axis"])
    return _small_product(equation) if name == "dot_general" else None


def rolled(equation: JaxprEqn) -> Rewrite:
    """What `unrolled` computes, in whole-array operations that are cheap to differentiate."""
    name, params = equation.primitive.name, equation.params
    if not jnp.issubdtype(_dtype(equation.outvars[0]), jnp.floating):
        return None
    if name in _REDUCERS:
        return functools.partial(equation.primitive.bind, **params)
    if name != "dynamic_slice":
        return None
    shape, sizes = _shape(equation.invars[0]), params["slice_sizes"]
    axes = tuple(axis for axis, size in enumerate(sizes) if size < shape[axis])
    if not axes or any(sizes[axis] > 1 for axis in axes):
        return None

    def masked_sum(array: Array, *start: Array) -> Array:
        indices = [jnp.clip(start[axis], 0, shape[axis] - 1) for axis in axes]
        return jnp.where(_mask(shape, axes, indices), array, 0).sum(axes, keepdims=True)

    return masked_sum


def in_place(equation: JaxprEqn, pin: Pin) -> Rewrite:
    """A scatter to one place, as a function `(tables, run, indices, update)` of stacked tables."""
    scatter = _single_scatter(equation)
    return scatter and functools.partial(_update_window, scatter, pin)


def _shape(variable: Any) -> tuple[int, ...]:
    return variable.aval.shape


def _dtype(variable: Any) -> np.dtype:
    return variable.aval.dtype


def _slices(array: Array, axis: int) -> list[Array]:
    return [lax.index_in_dim(array, i, axis, keepdims=False) for i in range(array.shape[axis])]


def _select_window(array: Array, start: Sequence[Array], sizes: Sequence[int]) -> Array:
    def window(axis: int, corner: tuple[int, ...]) -> Array:
        if axis == array.ndim:
            return lax.slice(array, corner, np.add(corner, sizes).tolist())
        chosen = window(axis + 1, (*corner, 0))
        for first in range(1, array.shape[axis] - sizes[axis] + 1):
            reached = lax.ge(start[axis], np.asarray(first, start[axis].dtype))
            chosen = lax.select(reached, window(axis + 1, (*corner, first)), chosen)
        return chosen

    return window(0, ())


def _corner(indices: Array, axes: Sequence[int], ndim: int) -> list[Array]:
    given = dict(zip(axes, _slices(indices, 0), strict=True))
    return [given.get(axis, jnp.zeros((), indices.dtype)) for axis in range(ndim)]


def _is_inside(corner: Sequence[Array], sizes: Sequence[int], shape: Sequence[int]) -> Array:
    bounds = zip(corner, sizes, shape, strict=True)
    tests = [(first >= 0) & (first <= length - size) for first, size, length in bounds]
    return functools.reduce(lax.bitwise_and, tests)


def _single_gather(equation: JaxprEqn) -> Rewrite:
    params, numbers = equation.params, equation.params["dimension_numbers"]
    if len(_shape(equation.invars[1])) != 1 or not numbers.start_index_map:
        return None

    def gather(array: Array, indices: Array) -> Array:
        corner = _corner(indices, numbers.start_index_map, array.ndim)
        window = _select_window(array, corner, params["slice_sizes"])
        if params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
            inside = _is_inside(corner, params["slice_sizes"], array.shape)
            window = jnp.where(inside, window, jnp.asarray(params["fill_value"], array.dtype))
        return window.reshape(_shape(equation.outvars[0]))

    return gather


def _single_scatter(equation: JaxprEqn) -> _Scatter | None:
    if equation.primitive.name not in _UPDATERS:
        return None
    # `.at[].apply(f)` is a plain scatter that carries `f`.
    if equation.primitive.name == "scatter" and equation.params["update_jaxpr"] is not None:
        return None
    shape, index_shape, update_shape = map(_shape, equation.invars)
    numbers = equation.params["dimension_numbers"]
    indexed = numbers.scatter_dims_to_operand_dims
    if len(index_shape) != 1 or equation.params["mode"] == lax.GatherScatterMode.CLIP:
        return None
    lengths = iter(update_shape)
    sizes = [1 if a in numbers.inserted_window_dims else next(lengths) for a in range(len(shape))]
    if not indexed or sizes != [1 if a in indexed else n for a, n in enumerate(shape)]:
        return None
    return _Scatter(indexed, sizes, _UPDATERS[equation.primitive.name])


def _mask(shape: Sequence[int], axes: Sequence[int], indices: Sequence[Array]) -> Array:
    places = zip(axes, indices, strict=True)
    hits = [lax.broadcasted_iota(index.dtype, shape, axis) == index for axis, index in places]
    return functools.reduce(lax.bitwise_and, hits)


def _update_by_mask(
    scatter: _Scatter, pin: Pin, array: Array, indices: Array, update: Array
) -> Array:
    # An update that reads the array as it is written would force a copy.
    updated = scatter.combine(array, pin(update.reshape(scatter.sizes)))
    return jnp.where(_mask(array.shape, scatter.axes, _slices(indices, 0)), updated, array)


def _update_window(
    scatter: _Scatter, pin: Pin, tables: Array, run: Array, indices: Array, update: Array
) -> Array:
    corner = [run.astype(indices.dtype), *_corner(indices, scatter.axes, tables.ndim - 1)]
    old = lax.dynamic_slice(tables, corner, (1, *scatter.sizes), allow_negative_indices=False)
    inside = _is_inside(corner[1:], scatter.sizes, tables.shape[1:])
    new = jnp.where(inside, scatter.combine(old, update.reshape(old.shape)), old)
    return lax.dynamic_update_slice(tables, pin(new), corner, allow_negative_indices=False)


def _reduce(combine: Callable[[Array, Array], Array], axes: Sequence[int], array: Array) -> Array:
    terms = [array]
    for axis in sorted(axes, reverse=True):
        terms = [part for term in terms for part in _slices(term, axis)]
    # Sums keep their order, to match the sampler's. Otherwise a tree has the shorter latency.
    while combine is not lax.add and len(terms) > 1:
        terms = [functools.reduce(combine, terms[i : i + 2]) for i in range(0, len(terms), 2)]
    return functools.reduce(combine, terms)


def _best_index(better: Callable[..., Array], axis: int, dtype: np.dtype, array: Array) -> Array:
    best, *rest = _slices(array, axis)
    index = jnp.zeros(best.shape, dtype)
    for position, value in enumerate(rest, 1):
        # As in NumPy, the first NaN wins.
        wins = better(value, best) | (lax.ne(value, value) & lax.eq(best, best))
        best = lax.select(wins, value, best)
        index = lax.select(wins, jnp.full_like(index, position), index)
    return index


def _running_sum(axis: int, array: Array) -> Array:
    return jnp.stack(list(itertools.accumulate(_slices(array, axis), lax.add)), axis)


def _small_product(equation: JaxprEqn) -> Rewrite:
    (left_axes, right_axes), (batch, _) = equation.params["dimension_numbers"]
    left_shape, dtype = _shape(equation.invars[0]), _dtype(equation.outvars[0])
    terms = math.prod(left_shape[axis] for axis in left_axes)
    if (
        batch
        or terms > _MOST_TERMS
        or terms * math.prod(_shape(equation.outvars[0])) > _MOST_PRODUCTS
    ):
        return None

    def product(left: Array, right: Array) -> Array:
        summed = tuple(range(len(left_axes)))
        left, right = jnp.moveaxis(left, left_axes, summed), jnp.moveaxis(right, right_axes, summed)
        free = left.ndim - len(summed), right.ndim - len(summed)
        left = left.reshape(left.shape + (1,) * free[1])
        right = jnp.expand_dims(right, tuple(range(len(summed), len(summed) + free[0])))
        return (left.astype(dtype) * right.astype(dtype)).sum(summed, dtype)

    return product
