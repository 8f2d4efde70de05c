"""Power sums of a group of runs, which merge exactly and give moments with standard errors.

Sums are taken about a centre and in units of the group's reach from it, so float32 neither
cancels nor overflows. Merging and finishing use NumPy or JAX, as their input does.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from ..results.base import MAX_COVARIANCE_SIZE

Vector = Float[Array, "... d"]
# [..., d, d], or the diagonal as [..., d, 1] where the covariance is too large to keep.
Matrix = Float[Array, "... d e"]

# A centre near the mean is enough to prevent cancellation.
_CENTRING_RUNS = 32
# Runs this close to their mean differ by float32 rounding alone.
_ROUNDING = 1e-5


class Weighted(NamedTuple):
    """Sums of `w`, `w y` and `w y y` over runs."""

    total: Float[Array, "... 1"]
    first: Vector
    second: Matrix


class Sums(NamedTuple):
    """With `y = (value - centre) / reach`: `third[i, j]` sums `y_i² y_j`, `fourth` `y_i² y_j²`.

    `scored` weighs runs by a zero whose derivative is that of their log-probability.
    """

    centre: Vector
    low: Vector
    high: Vector
    plain: Weighted
    third: Matrix
    fourth: Matrix
    scored: Weighted | None


def summarise(
    values: Float[Array, "d runs"],
    live: Bool[Array, " runs"],
    log_probability: Float[Array, " runs"] | None,
) -> Sums:
    """The sums over the `live` runs."""
    # Padding repeats the first run, so that it widens no range.
    fixed = lax.optimization_barrier(lax.stop_gradient(jnp.where(live, values, values[:, :1])))
    low, high = fixed.min(-1), fixed.max(-1)
    centre = jnp.clip(fixed[:, :_CENTRING_RUNS].mean(-1), low, high)
    y = jnp.where(live, values - centre[:, None], 0) * (1 / _reach(centre, low, high))[:, None]
    plain = Weighted(live.sum(keepdims=True, dtype=y.dtype), y.sum(-1), _products(y, y))
    scored = None if log_probability is None else _scored(y, jnp.where(live, log_probability, 0))
    fixed = lax.stop_gradient(y)
    squares = fixed * fixed
    return Sums(
        centre, low, high, plain, _products(squares, fixed), _products(squares, squares), scored
    )


def merged(first: Sums, second: Sums) -> Sums:
    """The sums over both groups. The first centre stays, so rounding cannot make it drift."""
    xp = first.centre.__array_namespace__()
    low, high = xp.minimum(first.low, second.low), xp.maximum(first.high, second.high)
    centre = first.centre
    left, right = (_rebased(sums, centre, low, high)[3:] for sums in (first, second))
    return Sums(centre, low, high, *jax.tree.map(lambda a, b: a + b, left, right))


def moments(sums: Sums, count: int) -> dict[str, Any]:
    """The fields of a `Simulation` that the sums determine."""
    # As an integer, the square of the count would overflow JAX's 32 bits.
    xp, runs = sums.centre.__array_namespace__(), float(count)
    reach = _reach(sums.centre, sums.low, sums.high)
    shift = sums.plain.first / runs
    mean = sums.centre + reach * shift
    (_, _, second), _, fourth, scored = _transformed(sums, xp.ones_like(reach), -shift)
    cov = second / max(runs - 1, 1)
    if scored is not None and runs > 2:
        mean += reach * scored.first / (runs - 1)
        cov += _score_of_covariance(scored, second, runs)
    var = xp.maximum(_diagonal(second), 0) / max(runs - 1, 1)
    # The variance of a sample covariance, with its term of second order in 1 / runs.
    spread = xp.maximum(fourth / runs - (second / runs) ** 2, 0) / runs
    spread += (_outer(var, var, cov) + (second / runs) ** 2) / (runs * max(runs - 1, 1))
    units = _outer(reach, reach, cov)
    mean_se, cov_se = reach * xp.sqrt(var / runs), units * xp.sqrt(spread)
    if runs == 1:
        mean_se, cov_se = xp.full_like(mean_se, xp.inf), xp.full_like(cov_se, xp.inf)
    extreme = xp.maximum(sums.high - mean, mean - sums.low) / reach
    share = extreme**2 / xp.where(var > 0, var * (runs - 1), xp.inf)
    is_full = cov.shape[-1] == cov.shape[-2]
    return {
        "mean": mean,
        "mean_se": mean_se,
        "var": _diagonal(cov * units),
        "var_se": _diagonal(cov_se),
        "cov": cov * units if is_full else None,
        "cov_se": cov_se if is_full else None,
        "largest_share": share,
        "dominated": (share > _dominant_share(runs)) & (reach * extreme > _ROUNDING * abs(mean)),
    }


def _dominant_share(runs: float) -> float:
    """Far above the `2 log(runs) / runs` that a Gaussian sample's most extreme run supplies."""
    return max(0.01, 5 / runs**0.5)


def _score_of_covariance(scored: Weighted, second: Matrix, runs: float) -> Matrix:
    """The U-statistic's score terms. Each run's baseline is the covariance of all the others."""
    total = scored.total[..., None]
    single = (runs * scored.second - total * second) / ((runs - 1) * (runs - 2))
    paired = total * scored.second - _outer(scored.first, scored.first, second)
    return single + paired / (runs * (runs - 1))


@jax.custom_jvp
def _scored(y: Float[Array, "d runs"], log_probability: Float[Array, " runs"]) -> Weighted:
    """Zeros, so that a call which is not differentiated computes no log-probabilities."""
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(_score_weighted, y, log_probability))


_scored.defjvp(lambda primals, tangents: jax.jvp(_score_weighted, primals, tangents))


def _score_weighted(y: Float[Array, "d runs"], log_probability: Float[Array, " runs"]) -> Weighted:
    weight = _likelihood_ratio(log_probability) - 1
    return Weighted(weight.sum(keepdims=True), (weight * y).sum(-1), _products(weight * y, y))


@jax.custom_jvp
def _likelihood_ratio(log_probability: Array) -> Array:
    """`exp(x - stop_gradient(x))` to every order, without needing the value of `x`."""
    return jnp.ones_like(log_probability)


_likelihood_ratio.defjvps(lambda tangent, ratio, _: tangent * ratio)


def _products(left: Float[Array, "d runs"], right: Float[Array, "d runs"]) -> Matrix:
    if len(left) > MAX_COVARIANCE_SIZE:
        return (left * right).sum(-1, keepdims=True)
    return jnp.matmul(left, right.T, precision=lax.Precision.HIGHEST)


def _reach(centre: Vector, low: Vector, high: Vector) -> Vector:
    xp = centre.__array_namespace__()
    reach = xp.maximum(high - centre, centre - low)
    return xp.where(reach > 1e-30, reach, 1)


def _diagonal(matrix: Matrix) -> Vector:
    return matrix[..., 0] if matrix.shape[-1] == 1 else matrix.diagonal(0, -2, -1)


def _columns(vector: Vector, like: Matrix) -> Matrix:
    return vector[..., None] if like.shape[-1] == 1 else vector[..., None, :]


def _outer(left: Vector, right: Vector, like: Matrix) -> Matrix:
    return left[..., None] * _columns(right, like)


def _transposed(matrix: Matrix) -> Matrix:
    return matrix if matrix.shape[-1] == 1 else matrix.mT


def _rebased(sums: Sums, centre: Vector, low: Vector, high: Vector) -> Sums:
    xp, reach = centre.__array_namespace__(), _reach(centre, low, high)
    factor = _reach(sums.centre, sums.low, sums.high) / reach
    # A group with no spread has sums of zero in any unit; its factor only scales their tangents.
    return Sums(
        centre,
        low,
        high,
        *_transformed(sums, xp.minimum(factor, 1e9), (sums.centre - centre) / reach),
    )


def _transformed(
    sums: Sums, factor: Vector, shift: Vector
) -> tuple[Weighted, Matrix, Matrix, Weighted | None]:
    """The sums of `factor * y + shift`."""
    like = sums.third
    row, column = shift[..., None], _columns(shift, like)
    both = _outer(factor, factor, like)

    def moved(weighted: Weighted) -> Weighted:
        total, first, second = weighted.total, weighted.first * factor, weighted.second * both
        cross = first[..., None] * column + row * _columns(first, like)
        return Weighted(
            total, first + total * shift, second + cross + total[..., None] * row * column
        )

    count, first = sums.plain.total[..., None], sums.plain.first * factor
    second, third = sums.plain.second * both, sums.third * both * factor[..., None]
    # Sums of (y_i + a_i)² times 1, y_j and y_j²: the powers of a_j then follow by expansion.
    by_one = _diagonal(second)[..., None] + 2 * row * first[..., None] + row**2 * count
    by_first = third + 2 * row * second + row**2 * _columns(first, like)
    by_second = sums.fourth * both * both + 2 * row * _transposed(third)
    by_second += row**2 * _columns(_diagonal(second), like)
    return (
        moved(sums.plain),
        by_first + column * by_one,
        by_second + 2 * column * by_first + column**2 * by_one,
        None if sums.scored is None else moved(sums.scored),
    )
