"""The lane interpreter must agree with `jax.vmap`, in values and in derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxrl_fluct.simulation.fusion import pin
from jaxrl_fluct.simulation.lanes import over_lanes

SHARED = np.arange(12.0).reshape(3, 4)


def indexing(x, i, j):
    shared = jnp.asarray(SHARED)
    window = lax.dynamic_slice(x, (i, j), (2, 2))
    filled = jnp.take(x[0], j, mode="fill", fill_value=7.0)
    return x[i], x[i, j], x[:, j], shared[i, j], window, filled, x[0][jnp.stack([i, j])]


def updating(x, i, j):
    added = x.at[i, j].add(x[1, 1]), x.at[i].add(x[0]), x.at[:, j].multiply(3.0)
    other = x.at[i, j].max(0.1), x.at[i].set(1.0), x.at[i, j].add(1.0, mode="clip")
    other += (x.at[i, j].subtract(2.0), x.at[i].divide(2.0), x.at[i].min(x[1]), x.at[j].power(2))
    return added, other, x[0].at[jnp.stack([i, j])].add(1.0), jnp.asarray(SHARED).at[i].add(x[0])


def reducing(x, i, j):
    tied = jnp.where(x > 0.5, jnp.where(i > 1, jnp.nan, 1.0), x)
    extremes = tied.argmax(1), tied.argmin(0), x.max(), x.min(0), (x > 0).all(1), (x > 1).any()
    return extremes, x.sum((0, 1)), x.prod(1), x.cumsum(1), lax.cumsum(x, 0, reverse=True)


def reshaping(x, i, j):
    moved = x.T, x.reshape(2, 6), x[::2, 1:], x[::-1], jnp.pad(x, 1), jnp.sort(x[0]), *x
    joined = jnp.concatenate([x, SHARED]), jnp.stack([x[0], SHARED[0]], 1), x[:, :1] * x[:1] + i
    return moved, joined, x[:0], jnp.zeros(2)


def calling(x, i, j):
    products = x @ x.T, SHARED @ x[0], jnp.einsum("ab,ab->a", x, x), jnp.outer(x[0], x[1])
    library = jax.nn.softmax(x), jax.nn.relu(x), jnp.logaddexp(x, 1.0), jax.nn.one_hot(i, 3)
    loops = lax.cond(i > 0, jnp.sin, jnp.cos, x), lax.fori_loop(0, 3, lambda k, y: y * x + k, x)
    return products, library, loops, jnp.exp(x.astype(jnp.float32))


def inputs(shape, runs=40):
    rng = np.random.default_rng(0)
    # Indices reach past both ends, where JAX wraps, clamps, fills or drops.
    i, j = (rng.integers(-n - 2, n + 2, runs, dtype=np.int32) for n in shape)
    return rng.normal(size=(runs, *shape)), i, j


def with_gradient(batched, x, i, j):
    def total(x):
        leaves = jax.tree.leaves(batched(x, i, j))
        return sum(jnp.sin(leaf).sum() for leaf in leaves if leaf.dtype.kind == "f")

    return batched(x, i, j), jax.grad(total)(x)


@pytest.mark.parametrize("function", [indexing, updating, reducing, reshaping, calling])
def test_small_arrays(function):
    args = [np.moveaxis(array, 0, -1) for array in inputs(SHARED.shape)]
    ours, theirs = (
        jax.jit(with_gradient, static_argnums=0)(batched, *args)
        for batched in (over_lanes(function, pin), jax.vmap(function, -1, -1))
    )
    for got, expected in zip(*map(jax.tree.leaves, (ours, theirs)), strict=True):
        assert got.dtype == expected.dtype
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 4), (30, 10)])
def test_a_function_applied_at_an_index_is_kept(shape):
    def function(x, i, j):
        return x.at[i, j].apply(jnp.sin), x.at[i].apply(jnp.negative)

    args = inputs(shape)
    ours, theirs = jax.jit(over_lanes(function, pin, 0))(*args), jax.jit(jax.vmap(function))(*args)
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_tables_with_runs_first():
    def function(x, i, j):
        return x[i], x[i, j], x.at[i, j].add(x[j, j]), x.at[i].set(x[0]), x.sum(0), x

    args = inputs((30, 10))
    ours, theirs = jax.jit(over_lanes(function, pin, 0))(*args), jax.jit(jax.vmap(function))(*args)
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-12)
