import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxrl_fluct as jf
from tests.learners.replay import replay

BANDIT = jf.Bandit([4.0, 5.0], [1.0, 1.0])
CHAIN = jf.MDP(np.full((3, 2, 3), 1 / 3), np.zeros((3, 2)), terminal=2)


def test_instances_have_the_distribution_asked_for():
    varied = jf.RandomInstance(BANDIT, normal={"means": [1.0, 2.0]}, uniform={"stds": 0.6})
    result = jf.simulate(
        jf.Learning(varied, jf.GradientBandit(0.1)),
        steps=3,
        runs=20_000,
        observable=lambda params, state: [state.fields["means"], state.fields["stds"]],
    )
    assert_array_equal(result.mean[0], result.mean[-1])
    assert (abs(result.mean[0] - np.array([4, 5, 1, 1])) < 4 * result.mean_se[0]).all()
    assert (abs(result.cov[0] - np.diag([1, 4, 0.12, 0.12])) < 4 * result.cov_se[0]).all()


def test_a_run_keeps_its_sampled_process_from_episode_to_episode():
    def sample(draw):
        weights = -jnp.log(draw.uniform((3, 2, 3)))
        return {"transitions": weights / weights.sum(-1, keepdims=True)}

    varied = jf.RandomInstance(CHAIN, sample=sample, uniform={"rewards": 1.0})
    run = replay(jf.Learning(varied, jf.QLearning(1.0, 1.0)), 40)
    own, s = run[0].state.fields, 0
    assert sum(moment.outcomes[1] == 2 for moment in run[1:]) > 3
    for moment in run[1:]:
        assert_allclose(moment.offers[1], own["transitions"][s, moment.outcomes[0]])
        assert_allclose(
            moment.params[0][s, moment.outcomes[0]], own["rewards"][0, s, moment.outcomes[0]]
        )
        s = moment.state.state


def test_a_warm_start_knows_its_own_random_game():
    varied = jf.RandomInstance(jf.prisoners_dilemma(memory="all"), normal={"payoffs": 1.0})
    model = jf.Learning(varied, jf.QLearning(0.1, epsilon=0.1, warm_start=True))
    first = replay(model, 1)[0]
    A, B = first.state.fields["payoffs"]
    assert not np.allclose(A, B.T)
    assert_allclose([table[0] for table in first.params], [A.mean(1), B.mean(0)])
    measured = model.observables["greedy_rewards"](first.params, first.state)
    outcome = A.mean(1).argmax(), B.mean(0).argmax()
    assert_allclose(list(measured.values()), [A[outcome], B[outcome]])


@pytest.mark.parametrize(
    ("environment", "options", "message"),
    [
        (BANDIT, {}, "at least one of normal, uniform and sample"),
        (BANDIT, {"normal": {"mean": 1}}, "must be one of 'means', 'stds', got 'mean'"),
        (BANDIT, {"normal": 1.0}, "normal must be a dict"),
        (BANDIT, {"normal": {"means": [1, 2, 3]}}, r"one number or have shape \(2,\)"),
        (BANDIT, {"normal": {"stds": 0.1}}, "stds must stay at least 0, .* use uniform or sample"),
        (BANDIT, {"uniform": {"stds": 2}}, "narrow the noise or use sample: stds must be at least"),
        (CHAIN, {"uniform": {"transitions": 0.1}}, "use sample: transitions.* must sum to 1"),
        (BANDIT, {"sample": lambda draw: {"means": draw.normal(3)}}, r"means the shape \(2,\)"),
    ],
)
def test_impossible_instances_are_refused(environment, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jf.Learning(jf.RandomInstance(environment, **options), jf.QLearning(0.1, 1.0))
