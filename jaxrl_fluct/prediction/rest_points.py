"""The search for the rest points of the mean field, and their stability."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from . import matrices
from .field import Field, Moves
from .gaussians import ratio
from .matrices import Square, size_of

_MOST_ITERATIONS = 100
# A drift within this many units of its own rounding error is zero.
_ROUNDING_UNITS = 16


class RestPoints(NamedTuple):
    """The best point found, and all the stable ones, padded with NaN."""

    point: Float[Array, " d"]
    found: Bool[Array, ""]
    n_stable: Int[Array, ""]
    stable: Float[Array, "starts d"]


class _Slope(NamedTuple):
    """The drift per visit to each coordinate, its Jacobian, and its rounding error."""

    drift: Float[Array, " d"]
    jacobian: Square
    rounding: Float[Array, " d"]
    # The Jacobian of the drift per step.
    plain: Square
    valid: Bool[Array, ""]


def conserved(field: Field, origin: Float[Array, " d"]) -> Square:
    """The projector on the directions in which no possible step ever moves."""
    size = len(origin)
    moves = _probed(field, origin, size + 1)
    possible = (moves.branches.weight > 0).any(0)
    if len(field.states) > 1:
        links = (moves.transition > 0).any(0) | np.eye(len(field.states), dtype=bool)
        for _ in range(math.ceil(math.log2(len(links)))):
            links = matrices.product(*[links.astype(origin.dtype)] * 2) > 0
        possible &= (links & (field.first_occupancy > 0)[:, None]).any(0)[:, None]
    steps = moves.increments
    steps = jnp.where(possible[..., None] & jnp.isfinite(steps).all(-1, keepdims=True), steps, 0)
    # Large steps at one probe must not hide the directions taken at another.
    steps = ratio(steps, lax.stop_gradient(abs(steps).max((1, 2, 3), keepdims=True)))
    steps = steps.reshape(-1, size)
    return matrices.null_projector(matrices.product(steps.T, steps))


def _probed(field: Field, origin: Float[Array, " d"], count: int) -> Moves:
    """The moves from `origin`, and from `count` points in general position around it."""
    origin = lax.stop_gradient(origin)
    offsets = np.pad(_scatter(count, len(origin)), [(1, 0), (0, 0)]).astype(origin.dtype)
    return jax.vmap(field.moves)(origin + (size_of(origin) + 1) / 4 * offsets)


def default_starts(field: Field) -> int:
    return min(max(8, 2 * field.dynamics.size, 2 * field.dynamics.n_branches), 32)


def search(field: Field, origin: Float[Array, " d"], null: Square, count: int) -> RestPoints:
    """Follow the drift from `origin` and from `count - 1` other starts. It has no derivative."""
    free = matrices.identity(null) - null
    starts = origin + matrices.product(_displacements(field, origin, count), free)
    # A change can be zero by chance, as at the rest point, and its entry still be in use.
    usual = (
        False if field.dynamics.is_sparse else (_probed(field, origin, 1).increments != 0).any(0)
    )
    settle = functools.partial(_settle, functools.partial(_slope, field, null, usual), null)
    points, found, stable, doubt = jax.vmap(settle)(starts)
    apart = abs(points[:, None] - points).max(-1) > doubt[:, None] + doubt
    distinct = stable & ~(~apart & stable & np.tri(count, k=-1, dtype=bool)).any(1)
    best = jnp.argmax(2 * stable + found)
    slots = (distinct & (jnp.cumsum(distinct) - 1 == jnp.arange(count)[:, None]))[..., None]
    listed = jnp.where(slots.any(1), jnp.where(slots, points, 0).sum(1), jnp.nan)
    point = jnp.where(found[best], points[best], origin)
    return RestPoints(point, found[best], distinct.sum(dtype=jnp.int32), listed)


def pinned(jacobian: Square, null: Square) -> Square:
    """`jacobian`, with a restoring force in the conserved directions to make it invertible."""
    return jacobian - stiffness(jacobian) * null


def stiffness(jacobian: Square) -> Float[Array, ""]:
    size = lax.stop_gradient(size_of(jacobian))
    return jnp.where(size > 0, size, 1)


def transient_part(jacobian: Square, null: Square) -> Square:
    """`jacobian`, with the conserved directions made to vanish in one step."""
    return jacobian - matrices.product(jacobian, null) - null


def _displacements(field: Field, origin: Array, count: int) -> Float[Array, "count d"]:
    """Where each branch would lead if it alone were taken, and then scattered directions."""
    size = len(origin)
    rate = size_of(jax.jacfwd(lambda values: field.moves(values).increments)(origin))
    moves = field.moves(origin)
    reach = ratio(size_of(moves.increments), rate)
    if field.dynamics.is_sparse:
        # Raising the entries that a branch updates makes it likely, in every state at once.
        pushes = _touched(field, moves).any(0).astype(origin.dtype)
    else:
        pushes = ratio(moves.increments[0], abs(moves.increments[0]).max(-1, keepdims=True))
    chosen = np.unique(np.linspace(0, len(pushes) - 1, count // 2).round().astype(int))
    spare = count - 1 - len(chosen)
    lengths = np.geomspace(0.5, 3, (spare + 1) // 2)[:, None] * _scatter((spare + 1) // 2, size)
    scattered = np.stack([lengths, -lengths], 1).reshape(-1, size)[:spare].astype(origin.dtype)
    wide = jnp.maximum(jnp.maximum(reach, size_of(origin)), 1)
    return jnp.concatenate([0 * origin[None], reach * pushes[chosen], wide * scattered])


def _scatter(count: int, size: int) -> Float[np.ndarray, "count size"]:
    """Fixed directions in general position, each with a largest entry of one."""
    directions = np.random.default_rng(0).standard_normal((count, size))
    return directions / abs(directions).max(1, keepdims=True)


def _touched(field: Field, moves: Moves) -> Bool[Array, "n b d"]:
    if not field.dynamics.is_sparse:
        return moves.increments != 0
    return (moves.branches.entries[..., None] == jnp.arange(field.dynamics.size)).any(-2)


def _slope(field: Field, null: Square, usual: Any, values: Float[Array, " d"]) -> _Slope:
    """A rarely chosen action hardly drifts, so Newton's method needs the drift per visit."""

    def totals(values: Array) -> tuple:
        moves = field.moves(values)
        average = functools.partial(moves.average, field.occupancy(moves))
        both = average(moves.increments), average(usual | _touched(field, moves))
        return both, (both, average(abs(moves.increments)), moves.branches.valid.all())

    (plain, visit_slope), ((drift, visits), spread, valid) = jax.jacfwd(totals, has_aux=True)(
        values
    )
    info, free = jnp.finfo(values.dtype), matrices.identity(null) - null
    per_visit = jnp.where(abs(visits) > info.tiny / info.eps, 1 / visits, 0)
    drift *= per_visit
    jacobian = per_visit[:, None] * (plain - drift[:, None] * visit_slope)
    # A coordinate that no branch moves at this very point may still be pulled back to it.
    jacobian = jnp.where(visits[:, None] == 0, plain, jacobian)
    rounding = abs(spread * per_visit) + abs(jacobian).sum(1) * size_of(values)
    if not field.dynamics.has_exact_amounts:
        rounding += abs(values) / _ROUNDING_UNITS
    rounding = matrices.apply(abs(free), _ROUNDING_UNITS * info.eps * rounding) + info.tiny**0.5
    jacobian = pinned(matrices.product(free, jacobian), null)
    return _Slope(matrices.apply(free, drift), jacobian, rounding, plain, valid)


def _settle(slope_at: Callable[[Array], _Slope], null: Square, start: Float[Array, " d"]) -> tuple:
    """Implicit steps along the drift, which lengthen into Newton's as it proves linear."""
    unit = matrices.identity(null)

    def is_moving(slope: _Slope) -> Bool[Array, ""]:
        return (abs(slope.drift) > slope.rounding).any()

    def iterate(carry: tuple) -> tuple:
        count, values, change, damping, before = carry
        values += change
        slope = slope_at(values)
        size = size_of(slope.drift)
        surprise = size_of(slope.drift - damping * change) / size_of(before.drift)
        first = size_of(slope.jacobian) + 1e-3 * size / (1 + size_of(values))
        damping = jnp.where(count == 0, first, damping * jnp.clip(4 * surprise, 1 / 16, 4))
        change = matrices.solve(damping * unit - slope.jacobian, slope.drift)
        return count + 1, values, change, damping, slope

    def unfinished(carry: tuple) -> Bool[Array, ""]:
        return (carry[0] == 0) | (is_moving(carry[-1]) & (carry[0] < _MOST_ITERATIONS))

    zero = jnp.zeros_like(start)
    blank = _Slope(zero, unit, zero, unit, jnp.bool(True))
    _, point, _, _, slope = lax.while_loop(unfinished, iterate, (0, start, zero, zero[0], blank))
    found = (abs(slope.drift) <= slope.rounding).all() & jnp.isfinite(point).all() & slope.valid
    # The point is marginal if its Jacobian changes much within the point's own rounding error.
    inverse = matrices.solve(slope.jacobian, unit)
    doubt = matrices.apply(inverse, slope.rounding * _scatter(1, len(start))[0].astype(zero.dtype))
    change = matrices.product(inverse, slope_at(point + doubt).jacobian) - unit
    radius = matrices.apply(abs(inverse), slope.rounding).max()
    is_simple = (size_of(change) < 0.05) & (radius < 0.05 * (size_of(point) + size_of(start) + 1))
    stable = found & is_simple & matrices.is_stable(transient_part(slope.plain, null))
    return point, found, stable, 4 * radius
