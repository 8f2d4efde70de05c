"""Linear algebra that stays quick for tiny matrices under `vmap`, where LAPACK does not."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from .expansion import einsum
from .gaussians import factor, ratio

_LARGEST_UNROLLED = 6
# Enough squarings for a mode that takes 1e12 steps to relax.
_SQUARINGS = 48

Square = Float[Array, "d d"]


def product(left: Float[Array, "m n"], right: Float[Array, "n p"]) -> Float[Array, "m p"]:
    if len(right) > _LARGEST_UNROLLED:
        return einsum("ij,jk->ik", left, right)
    return functools.reduce(lax.add, (left[:, k, None] * right[k] for k in range(len(right))))


def apply(matrix: Float[Array, "m n"], vector: Float[Array, " n"]) -> Float[Array, " m"]:
    return product(matrix, vector[:, None])[:, 0]


def solve(matrix: Square, right: Float[Array, "d ..."]) -> Float[Array, "d ..."]:
    """The solution of `matrix @ x = right`, by elimination with row pivoting."""
    size = len(matrix)
    if size > _LARGEST_UNROLLED:
        return jnp.linalg.solve(matrix, right)
    rows = list(jnp.concatenate([matrix, right.reshape(size, -1)], 1))
    for k in range(size):
        for i in range(k + 1, size):
            swap = abs(rows[i][0]) > abs(rows[k][0])
            rows[k], rows[i] = jnp.where(swap, rows[i], rows[k]), jnp.where(swap, rows[k], rows[i])
        pivot = rows[k][1:] / rows[k][0]
        rows = [pivot if i == k else row[1:] - row[0] * pivot for i, row in enumerate(rows)]
    return jnp.stack(rows).reshape(right.shape)


def identity(like: Square) -> Square:
    return jnp.eye(len(like), dtype=like.dtype)


def size_of(array: Array) -> Float[Array, ""]:
    """The largest magnitude among the entries."""
    return abs(array).max()


def null_projector(gram: Square) -> Square:
    """The orthogonal projector on the null space of a positive semi-definite matrix."""

    def remove(null: Square, vector: Float[Array, " d"]) -> tuple[Square, None]:
        rest = apply(null, ratio(vector, lax.stop_gradient(size_of(vector))))
        return null - ratio(rest[:, None] * rest, (rest**2).sum()), None

    null = lax.scan(remove, identity(gram), factor(gram))[0]
    return jnp.where(size_of(null) < 0.5 / len(gram), 0, null)


def solve_lyapunov(matrix: Square, noise: Square) -> Square:
    """The `V` with `matrix V + V matrix' + noise = 0`, for a stable `matrix`."""

    def operator(cov: Square) -> Square:
        return product(matrix, cov) + product(cov, matrix.T)

    return lax.custom_linear_solve(
        operator,
        -noise,
        lambda _, right: _by_doubling(matrix, -right),
        lambda _, right: _by_doubling(matrix.T, -right),
    )


def _by_doubling(matrix: Square, noise: Square) -> Square:
    """Smith's method: a Cayley transform makes it a geometric series, summed by squaring."""
    unit, shift = identity(matrix), size_of(matrix)
    inverse = solve(unit - matrix / shift, unit)

    def double(carry: tuple) -> tuple:
        count, change, cov = carry
        power = unit + change
        cov += product(product(power, cov), power.T)
        return count + 1, 2 * change + product(change, change), cov

    def unfinished(carry: tuple) -> Array:
        left = size_of(unit + carry[1])
        return (carry[0] < _SQUARINGS) & (left**2 > jnp.finfo(left.dtype).eps) & (left < 1e12)

    first = product(product(inverse, noise), inverse.T) * (2 / shift)
    return lax.while_loop(unfinished, double, (0, product(inverse, matrix) * (2 / shift), first))[2]


def is_stable(change: Square) -> Bool[Array, ""]:
    """Whether the powers of `1 + change` die away."""

    def norm(change: Square) -> Float[Array, ""]:
        return ((identity(change) + change) ** 2).sum()

    def undecided(carry: tuple) -> Array:
        return (carry[0] < _SQUARINGS) & (norm(carry[1]) > 0.5) & (norm(carry[1]) < 1e12)

    def square(carry: tuple) -> tuple:
        return carry[0] + 1, 2 * carry[1] + product(carry[1], carry[1])

    return norm(lax.while_loop(undecided, square, (0, change))[1]) <= 0.5


@jax.custom_jvp
def growth_rate(change: Square) -> Float[Array, ""]:
    """The logarithm of the spectral radius of `1 + change`, from the norms of its powers."""
    return lax.while_loop(lambda c: c[0] > 0.5**_SQUARINGS, _squared, _first_power(change))[-1]


@growth_rate.defjvp
def _growth_derivative(values: tuple, tangents: tuple) -> tuple[Array, Array]:
    # A `while_loop` suits `vmap` better, but only a counted loop can be differentiated in reverse.
    def counted(change: Square) -> Array:
        return lax.fori_loop(0, _SQUARINGS, lambda _, c: _squared(c), _first_power(change))[-1]

    return jax.jvp(counted, values, tangents)


def _first_power(change: Square) -> tuple:
    one = jnp.ones((), change.dtype)
    return one, one, change, 0 * one


def _squared(carry: tuple) -> tuple:
    """A power stays a difference from the identity while near it, to keep the slowest mode."""
    share, ones, rest, rate = carry
    whole = ones * identity(rest) + rest
    norm = jnp.sqrt((whole**2).sum() + jnp.finfo(rest.dtype).tiny ** 0.5)
    near = (ones > 0) & (norm > 0.25) & (norm < 1e3)
    ones, rest = near.astype(rest.dtype), jnp.where(near, rest, whole / norm)
    rate += jnp.where(near, 0, share * jnp.log(norm))
    return share / 2, ones, 2 * ones * rest + product(rest, rest), rate
