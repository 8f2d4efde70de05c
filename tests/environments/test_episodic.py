import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fluct as jf
from jaxrl_fluct.environments.rollout import play

BEST_P, BEST_RETURN = 0.758669056479, -6.827753453


@eqx.filter_jit
def returns(environment, probabilities):
    return jax.vmap(lambda p: environment.expected_return(p))(jnp.asarray(probabilities))


@eqx.filter_jit
def optimum(environment):
    best = environment.best_probability()
    return best, environment.best_return(), jax.grad(lambda p: environment.expected_return(p))(best)


def test_the_flipped_ruin_matches_its_closed_form():
    p = np.array([0.1, 0.5, 0.9, 0.99])
    top = np.polyval([11, -45, 59, -36, 6, 5, 3, -10, 7, -2], p)
    bottom = p * (p - 1) * np.polyval([1, -3, -2, 9, -10, 5, -1], p)
    np.testing.assert_allclose(returns(jf.GamblersRuin(), p), top / bottom, rtol=1e-9)
    np.testing.assert_allclose(optimum(jf.GamblersRuin()), [BEST_P, BEST_RETURN, 0], atol=1e-5)
    assert abs(optimum(jf.GamblersRuin())[0] - BEST_P) < 1e-6
    assert np.isnan(returns(jf.GamblersRuin(), np.array([0.0, 1.0, 0.0, 1.0]))).all()


def test_the_unflipped_ruin_is_best_walked_straight():
    found = returns(jf.GamblersRuin(flipped=False), np.array([0.5, 0.9, 0.99, 1]))
    np.testing.assert_allclose(found, [-19.5, 4.7500254022, 5.89795918359, 6])


def test_the_short_corridor_matches_the_book():
    found = optimum(jf.ShortCorridor())
    np.testing.assert_allclose(found[:2], [2 - 2**0.5, -6 - 4 * 2**0.5], rtol=0, atol=1e-6)


def random_process(observations=None):
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(size=(5, 3, 5))
    return jf.EpisodicMDP(transitions, rewards, [4], [0.5, 0.2, 0, 0.3, 0], observations)


def backed_up(process, choose, discount):
    """The start's value, by repeating Bellman's equation."""
    transitions, rewards = np.asarray(process.transitions), np.asarray(process.rewards)
    values = np.zeros(5)
    for _ in range(500):
        values[:4] = choose(np.sum(transitions * (rewards + discount * values), axis=-1))[:4]
    return np.asarray(process.initial) @ values


def test_any_process_matches_bellmans_equation():
    seen = [0, 1, 2, 1, 0]
    process, policy = random_process(seen), np.random.default_rng(1).dirichlet(np.ones(3), 3)
    exact = backed_up(process, lambda q: np.sum(policy[seen] * q, axis=-1), 0.9)
    assert np.isclose(eqx.filter_jit(process.expected_return)(policy, 0.9), exact)
    best = backed_up(process, lambda q: q.max(axis=-1), 1.0)
    assert np.isclose(eqx.filter_jit(random_process().best_return)(), best)


def test_truncated_episodes_are_counted_and_keep_their_return():
    policy, keys = jnp.array([[0.01, 0.99]]), jax.random.split(jax.random.key(0), 1000)
    batches = jax.jit(jax.vmap(lambda key: play(jf.GamblersRuin(), policy, key, 16, 256)))(keys)
    for sample, exact in [(batches.truncated / 16, 0.285595), (batches.mean_return, -139.8273)]:
        assert abs(np.mean(sample) - exact) < 4 * np.std(sample) / 1000**0.5


HALVES = np.full((2, 2, 2), 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jf.GamblersRuin(start=10), "start must be at most 9"),
        (lambda: jf.EpisodicMDP(HALVES / 2, 0, [1]), "sum of transitions must be 1, got 0.5"),
        (lambda: jf.EpisodicMDP(HALVES, np.ones((3, 2)), [1]), "rewards must have the shape"),
        (lambda: jf.EpisodicMDP(HALVES, 0, [2]), "terminal must be at most 1"),
        (lambda: jf.EpisodicMDP(HALVES, 0, [0]), "start must be 0 if terminal"),
        (lambda: jf.EpisodicMDP(HALVES, 0, [1], observations=[0]), "one entry for each"),
        (lambda: jf.ShortCorridor().expected_return(np.ones(2)), "policy must have the shape"),
        (lambda: jf.ShortCorridor().expected_return(1.5), r"policy must be in \[0, 1\]"),
        (lambda: random_process([0, 1, 2, 1, 0]).best_return(), "best_return needs"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
