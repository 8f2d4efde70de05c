import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

import jaxrl_fluct as jf
from jaxrl_fluct.simulation.exponential import exp
from jaxrl_fluct.simulation.generator import ROUNDS, threefry, to_uniform
from tests.simulation.models import assert_within


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ((0, 0), (0, 0), (0x9D1C5EC6, 0x8BD50731)),
        ((0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0xFD36D048, 0x2D17272C)),
        ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xBA3E4725, 0xF27D669E)),
    ],
)
def test_threefry_gives_the_known_answers_of_random123_and_of_jax(counter, key, expected):
    counter, key = jnp.array(counter, jnp.uint32), jnp.array(key, jnp.uint32)
    assert tuple(map(int, threefry(tuple(key), tuple(counter), ROUNDS))) == expected
    np.testing.assert_array_equal(
        threefry(tuple(key), tuple(counter), 20), threefry_2x32(key, counter)
    )


@pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")])
def test_uniforms_are_symmetric_and_never_zero_or_one(dtype):
    low, high = to_uniform(jnp.array([0, 2**32 - 1], jnp.uint32), dtype)
    assert 0 < low == 1 - high < 1e-7


class Noise(jf.Model):
    n_states = None

    def init(self, draw):
        return self.step(0, None, None, draw)

    def step(self, t, params, state, draw):
        keyed = jax.vmap(jax.random.uniform)(jnp.stack([draw.key(), draw.key()]))
        normal = jax.scipy.stats.norm.cdf(draw.normal((2,)))
        return jnp.concatenate([draw.uniform(3), draw.uniform()[None], normal, keyed]), None


def test_streams_are_independent_across_runs_steps_draws_and_keys():
    runs = 20_000
    paths = np.array(
        [jf.simulate(Noise(), 3, 2 * runs, key, paths=2 * runs).paths for key in (0, 1)]
    )
    # A column for each key, step and draw, of both runs in each neighbouring pair.
    columns = paths.reshape(2, runs, -1).transpose(1, 0, 2).reshape(runs, -1)
    for values in (columns, (columns - 0.5) ** 2):
        assert_within(np.corrcoef(values.T), np.eye(columns.shape[1]), runs**-0.5, sigmas=5)
    assert stats.kstest(columns.ravel(), "uniform").pvalue > 1e-4


def test_counters_past_32_bits_repeat_nothing():
    runs, steps = np.meshgrid(
        *[np.array([0, 1, 2**16, 2**16 + 1, 2**30, 2**31 - 2], np.uint32)] * 2
    )
    left, right = threefry(
        tuple(jnp.array([3, 4], jnp.uint32)), (runs.ravel(), steps.ravel()), ROUNDS
    )
    assert len(set(left.tolist()) | set(right.tolist())) == 72


class Choices(jf.Model):
    weights: jax.Array

    def init(self, draw):
        count = len(self.weights)
        p = self.weights / self.weights.sum()
        picks = [draw.choice(p), draw.categorical(jnp.log(p) + 500), draw.greedy(p, 0.3)]
        return jax.nn.one_hot(jnp.stack([*picks, *draw.choice(p, 2)]), count), 0

    def step(self, t, params, state, draw):
        return params, state


@pytest.mark.parametrize("count", [2, 5, 130])
def test_choices_have_their_probabilities_and_never_take_a_zero(count, float32):
    weights = np.resize([0.0, 3, 1, 3, 0], count)
    result = jf.simulate(Choices(weights), 0, 40_000, throw=False)
    p, best = weights / weights.sum(), weights == 3
    truth = np.concatenate([p, p, 0.3 / count + 0.7 * best / best.sum(), p, p])
    assert result.ok.all()
    assert_within(result.mean[0], truth, np.sqrt(truth * (1 - truth) / 40_000))


def test_the_lane_exponential_is_as_good_as_float32_allows():
    x = np.linspace(-87, 88.3, 1_000_001, dtype=np.float32)
    np.testing.assert_allclose(jax.jit(exp)(x), np.exp(x.astype(float)), rtol=3 * 2.0**-23)
    special = np.array([0, -np.inf, -1e9, 1e9, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(jax.jit(exp)(special), [1, 0, 0, np.inf, np.inf, np.nan])
