"""Sorting weighted points into cells by repeated cuts, and fitting a Gaussian to each."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from ..simulation.fusion import pin
from .gaussians import Gaussians, ratio

_POWER_ITERATIONS = 4


def cut(weight: Float[Array, " N"], values: Float[Array, "d N"], guide: Gaussians) -> Array:
    """Halve the points at their mean, again and again, into a cell for each Gaussian of `guide`.

    The cut at level `k` sets bit `k` of a cell's number. It is made across the principal axis of
    the Gaussians whose numbers share the lower bits: the cells of the step before.
    """
    count, first = len(guide.weight), jnp.zeros(len(weight), jnp.int32)
    if count == 1:
        return first
    axes = _principal_axes(guide)

    def halve(cell: Array, level: tuple[Array, Array]) -> tuple[Array, None]:
        bit, axis = level
        along = sum(row * _read(part, cell) for row, part in zip(values, axis, strict=True))
        sums = _totals(jnp.stack([weight, weight * along], -1), cell, axis.shape[-1])
        beyond = (along > _read(sums[:, 1] / sums[:, 0], cell)) & (cell + bit < count)
        return jnp.where(beyond, cell + bit, cell), None

    return lax.scan(halve, first, (2 ** jnp.arange(len(axes), dtype=jnp.int32), axes))[0]


def refitted(
    weight: Float[Array, " N"], values: Float[Array, "d N"], cell: Int[Array, " N"], count: int
) -> Gaussians:
    """The weight, mean and covariance of each cell. Together they have those of the points."""
    rows, mass = pin(values.T), _totals(weight, cell, count)
    inverse = ratio(jnp.ones_like(mass), mass)[:, None]
    rough = lax.stop_gradient(_totals(weight[:, None] * rows, cell, count) * inverse)
    # An empty cell waits among the points, where the model is sure to make sense.
    rough = jnp.where(inverse == 0, lax.stop_gradient(rough[jnp.argmax(mass)]), rough)
    centred = pin(rows - _read(rough, cell))
    weighted = pin(weight[:, None] * centred)
    shift = _totals(weighted, cell, count) * inverse
    second = _totals(weighted[:, :, None] * centred[:, None], cell, count) * inverse[..., None]
    cov = second - shift[:, :, None] * shift[:, None]
    return Gaussians(jnp.where(inverse[:, 0] == 0, 0, mass), rough + shift, cov)


def _principal_axes(guide: Gaussians) -> Float[Array, "levels d nodes"]:
    count, size = guide.mean.shape
    depth = (count - 1).bit_length()
    mean = guide.mean - guide.mean[jnp.argmax(guide.weight)]
    second = (guide.cov + mean[:, :, None] * mean[:, None]).reshape(count, -1)
    sums = guide.weight[:, None] * jnp.concatenate([jnp.ones_like(mean[:, :1]), mean, second], 1)
    # The nodes of level `k` are numbered from `2**k - 1`.
    bits = 2 ** np.arange(depth)[:, None]
    nodes = jnp.zeros((2**depth - 1, sums.shape[1]), sums.dtype)
    nodes = nodes.at[bits - 1 + np.arange(count) % bits].add(sums, mode="promise_in_bounds")
    nodes = pin(ratio(nodes[:, 1:], nodes[:, :1]).T)
    cov = pin(nodes[size:].reshape(size, size, -1) - nodes[:size, None] * nodes[:size])
    # A trace of a fixed direction parts the points of a node that had no spread.
    fixed = np.random.default_rng(0).standard_normal((size, 2**depth - 1)).astype(cov.dtype)

    def sharpen(_: int, axis: Array) -> Array:
        axis = pin(sum(column * part for column, part in zip(cov, axis, strict=True)))  # pyright: ignore[reportArgumentType]
        return axis / (abs(axis).max(0) + jnp.finfo(cov.dtype).tiny) + 1e-3 * fixed

    axes = lax.fori_loop(0, _POWER_ITERATIONS, sharpen, jnp.asarray(fixed))
    return jax.vmap(lambda first: lax.dynamic_slice_in_dim(axes, first, 2 ** (depth - 1), 1))(
        bits[:, 0] - 1
    )


def _totals(rows: Float[Array, "N ..."], cell: Int[Array, " N"], count: int) -> Array:
    return jax.ops.segment_sum(rows, cell, count, mode="promise_in_bounds")


def _read(table: Array, cell: Int[Array, " N"]) -> Array:
    return table.at[cell].get(mode="promise_in_bounds", wrap_negative_indices=False)
