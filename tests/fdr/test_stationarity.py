import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl_fluct import fdr
from jaxrl_fluct.fdr.averaging import include, start_average
from jaxrl_fluct.fdr.trees import WATCHED, watched
from jaxrl_fluct.fdr.window import describe, empty_window, extend

RUNS, STEPS = 100, 2048


def paths(dimensions, pull=0.0, momentum=0.0, nesterov=False, drift=0.0, rate=1.0, runs=RUNS):
    """Gradient descent with unit noise, present at `rate` of the steps: [step, run, dimension]."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(STEPS, runs, dimensions)) * (rng.random((STEPS, runs, 1)) < rate)
    x, velocity, out = np.zeros_like(noise[0]), 0.0, np.empty_like(noise)
    for t, kick in enumerate(noise):
        force = kick + drift - pull * x
        velocity = momentum * velocity + force
        out[t] = x = x + (momentum * velocity + force if nesterov else velocity)
    return out


@jax.jit
def verdicts(test, paths):
    def watch(path):
        def step(state, x):
            return test.update(x, state)[::-1]

        return jax.lax.scan(step, test.init(path[0]), path)[1]

    return jax.vmap(watch, 1, 1)(paths)


@jax.jit
def motion(path):
    window, _ = jax.lax.scan(lambda w, x: (extend(w, x), None), empty_window(path[0]), path)
    return describe(window)


@pytest.mark.parametrize(
    ("settings", "inertia"),
    [
        ({}, 1),
        ({"momentum": 0.9}, 19),
        ({"momentum": 0.9, "drift": 0.5}, 19),
        ({"momentum": 0.9, "pull": 0.1}, 19),
        ({"momentum": 0.9, "nesterov": True}, 100 / (1.9**2 + 0.9**4 / 0.19)),
    ],
)
def test_momentum_is_measured_without_being_told(settings, inertia):
    assert np.isclose(motion(paths(200, runs=1, **settings)[:, 0]).inertia, inertia, rtol=0.06)


def test_a_window_describes_a_random_walk():
    path = paths(200, runs=1)[:, 0] + 1e6
    found = motion(path)
    assert np.isclose(found.variance, path.var(axis=0).sum())
    # The spread of one coordinate has standard deviation sqrt(0.8).
    assert abs(6 * found.variance / found.free - 1) < 4 * (0.8 / 200) ** 0.5
    assert np.isclose(1 / found.narrowness, 200, rtol=0.15)


@pytest.mark.parametrize("dimensions", [1, 20])
@pytest.mark.parametrize("settings", [{}, {"momentum": 0.9}, {"rate": 0.02}])
def test_pure_noise_is_rarely_called_stationary(dimensions, settings):
    found = verdicts(fdr.SpreadTest(), paths(dimensions, **settings))
    assert found.stationary.any(axis=0).mean() <= 0.03


@pytest.mark.parametrize("dimensions", [1, 20])
@pytest.mark.parametrize("settings", [{"pull": 0.2}, {"pull": 0.05, "momentum": 0.9}])
def test_equilibrium_is_found(dimensions, settings):
    found = verdicts(fdr.SpreadTest(), paths(dimensions, **settings))
    assert found.stationary.any(axis=0).all()
    assert not found.drifting[256:].any()


def test_equilibrium_is_found_beside_flat_noisy_directions():
    found = verdicts(fdr.SpreadTest(), paths(20, pull=0.5 * (np.arange(20) % 2)))
    assert found.stationary.any(axis=0).mean() > 0.9


@pytest.mark.parametrize("dimensions", [1, 20])
def test_drift_is_found_and_is_not_stationary(dimensions):
    found = verdicts(fdr.SpreadTest(), paths(dimensions, drift=0.5))
    assert found.drifting.any(axis=0).all()
    assert not found.stationary.any()


def test_the_spread_ignores_origin_and_units():
    path = paths(20, pull=0.2)
    here, there = (verdicts(fdr.SpreadTest(), x) for x in (path, 1e-3 * path + 1000))
    np.testing.assert_array_equal(here.stationary, there.stationary)
    np.testing.assert_allclose(here.statistic, there.statistic, rtol=1e-6)


@pytest.mark.parametrize("momentum", [0.0, 0.9])
def test_the_ratio_test_compares_the_sides_of_the_first_relation(momentum):
    x = paths(20, pull=0.05, momentum=momentum, runs=1)[:, 0]
    found = verdicts(fdr.RatioTest(1e-12, momentum=momentum), x[:, None])
    velocity = np.diff(x, axis=0)
    grads = momentum * velocity[:-1] - velocity[1:]
    # At a power of two the window is the latter half. Summing by parts leaves small end terms.
    left = np.sum(x[1:-1] * grads, axis=1)[-1024:].sum()
    right = (1 + momentum) / 2 * np.sum(velocity[-1024:] ** 2)
    assert np.isclose(found.statistic[-1, 0], abs(left / right - 1), atol=2e-3 * momentum + 1e-12)


def test_the_ratio_test_fires_on_schedule_in_equilibrium_only():
    test = fdr.RatioTest()
    settled = verdicts(test, paths(20, pull=0.5)).stationary
    assert np.flatnonzero(settled.any(axis=1)).tolist() == [999, 1999]
    assert settled[999].all()
    assert not verdicts(test, paths(20, drift=0.5)).stationary.any()


def test_a_large_tree_is_watched_through_a_fair_sample():
    rng = np.random.default_rng(0)
    tree = {"w": rng.normal(size=(512, 256)) * (np.arange(256) % 2), "b": np.full(3, 100.0)}
    sample = watched(tree)
    assert sample.shape == (WATCHED,)
    exact = sum(np.sum(leaf**2) for leaf in tree.values())
    assert np.isclose(np.sum(sample**2), exact, rtol=4 * (5 / WATCHED) ** 0.5)


def test_a_long_average_keeps_moving_in_float32(float32):
    values = jnp.where(jnp.arange(300_000) < 100_000, 1.0, 1.001)
    average, _ = jax.lax.scan(lambda mean, x: (include(mean, x), None), start_average(1.0), values)
    # With weights growing linearly, the first third of the run holds a ninth of the weight.
    assert np.isclose(average.value - 1, 0.001 * 8 / 9, rtol=0.03)
