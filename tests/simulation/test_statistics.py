import functools

import jax
import numpy as np
import pytest

from jaxrl_fluct.simulation.statistics import merged, moments, summarise

summarise = jax.jit(summarise)


def streamed(values, cuts):
    groups = []
    for part in np.split(values, cuts, axis=1):
        padded = np.pad(
            part, [(0, 0), (0, values.shape[1] - part.shape[1])], constant_values=np.nan
        )
        groups.append(jax.device_get(summarise(padded, ~np.isnan(padded[0]), None)))
    return moments(functools.reduce(merged, groups), values.shape[1])


@pytest.mark.parametrize("size", [1, 3, 65])
@pytest.mark.parametrize("seed", range(3))
def test_any_split_gives_the_moments_of_the_whole(size, seed):
    rng, n = np.random.default_rng(seed), 200
    values = rng.normal(size=(size, size)) @ rng.exponential(size=(size, n)) + 100
    values[0] = np.sort(values[0])
    got = streamed(values, np.sort(rng.choice(np.arange(1, n), 5, replace=False)))
    y = values - values.mean(1, keepdims=True)
    products, cov = y[:, None] * y, np.atleast_2d(np.cov(values))
    variance = products.var(-1) / n + (np.outer(*[np.diag(cov)] * 2) + products.mean(-1) ** 2) / (
        n * (n - 1)
    )
    np.testing.assert_allclose(got["mean"], values.mean(1))
    np.testing.assert_allclose(got["var"], np.diag(cov))
    np.testing.assert_allclose(got["var_se"], np.sqrt(np.diag(variance)))
    np.testing.assert_allclose(got["largest_share"], (y**2).max(1) / (y**2).sum(1))
    if size > 64:
        assert got["cov"] is None
    else:
        np.testing.assert_allclose(got["cov"], cov)
        np.testing.assert_allclose(got["cov_se"], np.sqrt(variance))


@pytest.mark.parametrize(("offset", "scale"), [(1e4, 1.0), (0.0, 1e12), (0.0, 1e-12)])
def test_float32_neither_cancels_nor_overflows(offset, scale):
    values = (offset + scale * np.random.default_rng(0).normal(size=(3, 200))).astype(np.float32)
    values[:, :50] = values[:, :1]
    narrow, wide = (streamed(x, [50, 120]) for x in (values, values.astype(float)))
    for name in ("cov", "cov_se"):
        np.testing.assert_allclose(narrow[name], wide[name], rtol=1e-3)
