import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxrl_fluct as jf
from tests.learners.replay import replay

rng = np.random.default_rng(2)
CHAIN = np.array([[[0.5, 0.5], [0.1, 0.9]], [[1.0, 0.0], [0.3, 0.7]]])
PAY = np.array([[1.0, 0.0], [2.0, 0.5]])
DEAD_END = CHAIN * [[[1]], [[0]]]


def test_a_markov_game_moves_and_pays_by_its_tables():
    transitions, rewards = rng.dirichlet(np.ones(4), (4, 2, 3)), rng.random((2, 4, 2, 3))
    game = jf.MarkovGame(transitions, rewards, start="c", state_names=list("abcd"), noise=0.5)
    model = jf.Learning(game, jf.QLearning(1.0, 1.0))
    run = replay(model, 30)
    assert run[0].state == 2
    assert model.names[:3] == ("row.Q[a,0]", "row.Q[a,1]", "row.Q[b,0]")
    for before, after in itertools.pairwise(run):
        s, (a, b, reached, *noise) = before.state, after.outcomes
        assert_allclose(after.offers[2], transitions[s, a, b])
        assert after.state == reached
        paid = after.params[0][s, a], after.params[1][s, b]
        assert_allclose(paid, rewards[:, s, a, b] + 0.5 * np.array(noise))


def test_listing_few_successors_changes_no_run():
    # A ring of six states, in which each action either moves or fails.
    ring = np.stack([0.7 * np.roll(np.eye(6), way, 1) + 0.3 * np.eye(6) for way in (1, -1)], 1)
    process = jf.MDP(ring, rng.random((6, 2, 6)), terminal=[2, 4])
    learner = jf.QLearning(0.5, 1.0, discount=0.9, counterfactual=True)
    unlisted = process.with_fields({"transitions": process.transitions})
    few, every = (replay(jf.Learning(own, learner), 50) for own in (process, unlisted))
    assert (len(few[1].offers[1]), len(every[1].offers[1])) == (2, 6)
    assert [moment.state for moment in few] == [moment.state for moment in every]
    assert_allclose(few[-1].params, every[-1].params)


def test_q_learning_finds_the_values_of_an_episodic_process():
    transitions, rewards = rng.dirichlet(np.ones(4), (4, 2)), rng.random((4, 2, 4))
    optimal = np.zeros((4, 2))
    for _ in range(500):
        optimal[:3] = (transitions * (rewards + 0.9 * optimal.max(1))).sum(-1)[:3]
    learner = jf.QLearning(jf.PowerDecay(1.0, 50.0), epsilon=1.0, discount=0.9)
    model = jf.Learning(jf.MDP(transitions, rewards, terminal=[3]), learner)
    result = jf.simulate(model, 50_000, 64, save_at=[50_000])
    # The maximum of noisy values is biased upward by about one run's spread, not a standard error.
    assert (abs(result.mean[0] - optimal.ravel()) <= result.std[0]).all()
    assert result.std.max() < 0.1


@pytest.mark.parametrize(
    ("transitions", "table"),
    [
        (0.2, 0.1 + 0.7 * np.eye(3)),
        ([[0, 1, 0], [0, 0.5, 0.5], [1, 0, 0]], np.array([[0, 1, 0], [0, 0.5, 0.5], [1, 0, 0]])),
    ],
)
def test_a_switching_bandit_pays_by_its_hidden_state(transitions, table):
    means, stds = rng.random((2, 3, 2))
    model = jf.Learning(jf.SwitchingBandit(means, transitions, stds), jf.QLearning(1.0, 1.0))
    run = replay(model, 30)
    assert_allclose(run[0].offers[0], 1 / 3)
    assert model.names == ("Q[0]", "Q[1]")
    for before, after in itertools.pairwise(run):
        s, (arm, noise, _) = before.state, after.outcomes
        assert_allclose(after.params[0][0, arm], means[s, arm] + stds[s, arm] * noise)
        assert_allclose(after.offers[1], table[s])


def test_a_switching_bandit_can_pay_ones_and_zeros():
    bandit = jf.SwitchingBandit(PAY / 2, 0.5, bernoulli=True, start=1, action_names=["l", "r"])
    model = jf.Learning(bandit, jf.QLearning(1.0, 1.0))
    assert model.names == ("Q[l]", "Q[r]")
    for before, after in itertools.pairwise(replay(model, 20)):
        arm, won, _ = after.outcomes
        assert_allclose(after.offers[1][1], PAY[before.state, arm] / 2)
        assert after.params[0][0, arm] == won


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: jf.MDP(0.9 * CHAIN, PAY), r"transitions\[0, 0\] must sum to 1, got 0.9; divide"),
        (lambda: jf.MDP(DEAD_END, PAY), r"\[1, 0\] must sum to 1, got 0; .* state 1 in terminal"),
        (lambda: jf.MDP(2 * CHAIN - 0.5, PAY), r"transitions must be in \[0, 1\]"),
        (lambda: jf.MDP(CHAIN, PAY[:1]), r"rewards must have shape \(2, 2\) or \(2, 2, 2\)"),
        (lambda: jf.MDP(CHAIN[:1], PAY[:1]), r"transitions must have shape \[states,"),
        (lambda: jf.MDP(CHAIN, PAY, terminal=0), "start must not be terminal, got state '0'"),
        (lambda: jf.MDP(CHAIN, PAY, terminal=1, start=[0.5, 0.5]), "start must not be terminal"),
        (lambda: jf.MDP(CHAIN, PAY, terminal=["end"]), "terminal must be one of '0', '1'"),
        (lambda: jf.MDP(CHAIN, PAY, start=2), "start must be at most 1"),
        (lambda: jf.MDP(CHAIN, PAY, start=[0.5, 0.4]), "start must sum to 1, got 0.9"),
        (lambda: jf.MarkovGame(CHAIN, PAY), "with players on the first axis"),
        (lambda: jf.Bandit([1, 2], [1, 2, 3]), "stds must be one number or match the shape"),
        (lambda: jf.Bandit([1, 2], -1), "stds must be at least 0"),
        (lambda: jf.Bandit([1, 2], 1, action_names=["a"]), "action_names must be 2 different"),
        (lambda: jf.BernoulliBandit([0.5, 1.5]), r"means must be in \[0, 1\], got 1.5"),
        (lambda: jf.SwitchingBandit(PAY, PAY / 2), r"transitions\[0\] must sum to 1, got 0.5"),
        (lambda: jf.SwitchingBandit(PAY, np.eye(3)), "a row and a column for each"),
        (lambda: jf.SwitchingBandit(PAY, 0.1, bernoulli=True), "with bernoulli, got 2"),
    ],
)
def test_bad_tables_get_one_line(build, message):
    with pytest.raises((ValueError, TypeError), match=message) as error:
        jf.Learning(build(), jf.QLearning(0.1, 1.0))
    assert "\n" not in str(error.value)
