"""Each learner follows its textbook rule, which is written out here again in plain NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxrl_fluct as jf
from tests.learners.replay import replay

STEPS = 60
rng = np.random.default_rng(5)
A, B = rng.random((2, 2, 3))
GAME = jf.MatrixGame(A, B, memory="all")
# State 2 is terminal, and has no successors.
TRANSITIONS = rng.dirichlet(np.ones(3), (3, 2)) * [[[1]], [[1]], [[0]]]
REWARDS = rng.random((3, 2, 3))
EPISODES = jf.MDP(TRANSITIONS, REWARDS, terminal=2, start=[0.3, 0.7, 0])


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def steps_of(model, steps=STEPS):
    """`(t, before, after)` for each step of one run."""
    return [(t, *pair) for t, pair in enumerate(itertools.pairwise(replay(model, steps)))]


def test_q_learning_follows_every_schedule():
    first = jf.QLearning(
        jf.PowerDecay(0.9, 10.0),
        temperature=jf.ExponentialDecay(2.0, 0.1, 0.3),
        discount=jf.PiecewiseLinear([0, 20], [0.1, 0.9]),
        initial=[1.0, 0.5],
    )
    second = jf.QLearning(0.3, epsilon=lambda t: 1 / (1 + 0.1 * t), discount=0.5)
    q, p = np.tile([1.0, 0.5], (6, 1)), np.zeros((6, 3))
    for t, before, after in steps_of(jf.Learning(GAME, first, second)):
        s, (a, b) = before.state, after.outcomes
        assert_allclose(after.offers[0], softmax(q[s] / (0.3 + 1.7 * np.exp(-0.1 * t))), 1e-6)
        epsilon, best = 1 / (1 + 0.1 * t), p[s] == p[s].max()
        assert_allclose(after.offers[1], epsilon / 3 + (1 - epsilon) * best / best.sum(), 1e-6)
        discount = min(0.1 + 0.04 * t, 0.9)
        q[s, a] += 0.9 / (1 + t / 10) * (A[a, b] + discount * q[3 * a + b].max() - q[s, a])
        p[s, b] += 0.3 * (B[a, b] + 0.5 * p[3 * a + b].max() - p[s, b])
        assert after.state == 3 * a + b
        assert_allclose(after.params[0], q, 1e-6)
        assert_allclose(after.params[1], p)


def test_ties_break_at_random_unless_the_first_is_asked_for():
    tied = {"step_size": 0.1, "epsilon": 0.3, "initial": [0.0, 1.0, 1.0]}
    game = jf.rock_paper_scissors()
    model = jf.Learning(game, jf.QLearning(**tied), jf.QLearning(**tied, ties="first"))
    assert_allclose(replay(model, 1)[1].offers, [[0.1, 0.45, 0.45], [0.1, 0.8, 0.1]])


@pytest.mark.parametrize("columns", [3, 9])
def test_counterfactual_updates_look_at_the_state_each_action_would_have_reached(columns):
    A, B = np.random.default_rng(1).random((2, 2, columns))
    learner = jf.QLearning(0.4, temperature=1.0, discount=0.8, counterfactual=True)
    q, p = np.zeros((2 * columns, 2)), np.zeros((2 * columns, columns))
    for _, before, after in steps_of(jf.Learning(jf.MatrixGame(A, B, memory="all"), learner)):
        s, (a, b) = before.state, after.outcomes
        q[s] += 0.4 * (A[:, b] + 0.8 * q.max(1).reshape(2, -1)[:, b] - q[s])
        p[s] += 0.4 * (B[a] + 0.8 * p.max(1).reshape(2, -1)[a] - p[s])
        assert_allclose(after.params[0], q)
        assert_allclose(after.params[1], p)


@pytest.mark.parametrize("counterfactual", [False, True])
def test_nothing_is_carried_over_the_end_of_an_episode(counterfactual):
    learner = jf.QLearning(0.4, 1.0, discount=0.9, initial=2.0, counterfactual=counterfactual)
    q, endings = np.full((3, 2), 2.0), 0
    for _, before, after in steps_of(jf.Learning(EPISODES, learner)):
        s, (a, reached, fresh) = before.state, after.outcomes
        worth = 0.9 * q.max(1) * [1, 1, 0]
        targets = (TRANSITIONS[s] * (REWARDS[s] + worth)).sum(1) if counterfactual else q[s].copy()
        targets[a] = REWARDS[s, a, reached] + worth[reached]
        q[s] += 0.4 * (targets - q[s])
        endings += reached == 2
        assert after.state == (fresh if reached == 2 else reached)
        assert_allclose(after.params[0], q)
    assert endings > 3


def test_sarsa_plays_the_action_it_learned_from():
    model = jf.Learning(EPISODES, jf.Sarsa(0.4, jf.PowerDecay(2.0, 10.0), discount=0.9, initial=1))
    assert model.n_states == 3 * 2
    run, q = replay(model, STEPS), np.ones((3, 2))
    s, a = run[0].outcomes
    for t, after in enumerate(run[1:]):
        reached, fresh, next_action = after.outcomes
        following = fresh if reached == 2 else reached
        assert_allclose(after.offers[2], softmax(q[following] * (1 + (t + 1) / 10) / 2), 1e-6)
        ahead = 0 if reached == 2 else q[reached, next_action]
        q[s, a] += 0.4 * (REWARDS[s, a, reached] + 0.9 * ahead - q[s, a])
        s, a = following, next_action
        assert_allclose(after.params[0], q)
    context = model.context(run[-1].state)
    assert (context.environment, context.committed[0]) == (s, a)
    frequencies = model.action_frequencies(STEPS, run[-1].params, run[-1].state)
    assert frequencies == {f"p[{a}]": 1, f"p[{1 - a}]": 0}


def test_frequency_adjusted_q_learning_against_cross_learning():
    first = jf.FrequencyAdjustedQLearning(0.5, 0.2, discount=0.3, beta=0.4)
    second = jf.CrossLearning(0.2, worst=-1, best=3, initial=[0.2, 0.3, 0.5])
    q, x, capped = np.zeros((6, 2)), np.tile([0.2, 0.3, 0.5], (6, 1)), set()
    for _, before, after in steps_of(jf.Learning(GAME, first, second)):
        s, (a, b) = before.state, after.outcomes
        assert_allclose(after.offers[1], x[s])
        scale = min(0.4 / softmax(q[s] / 0.2)[a], 1)
        q[s, a] += scale * 0.5 * (A[a, b] + 0.3 * q[3 * a + b].max() - q[s, a])
        x[s] *= 1 - 0.2 * (B[a, b] + 1) / 4
        x[s, b] += 0.2 * (B[a, b] + 1) / 4
        capped.add(scale == 1)
        assert_allclose(after.params[0], q)
        assert_allclose(after.params[1], x)
    assert capped == {True, False}


def test_experience_weighted_attraction_in_a_delayed_noisy_game():
    learner = jf.ExperienceWeightedAttraction(0.5, 0.9, 0.7, 0.3, initial=1, initial_experience=2)
    game = jf.MatrixGame(A, B, delayed=True, memory="others", noise=[0.1, 0.2])
    attraction, weight = np.ones((2, 3)), np.full(2, 2.0)
    for _, before, after in steps_of(jf.Learning(game, learner)):
        s, (_, b, _, noise) = before.state // 3, after.outcomes
        assert_allclose(after.offers[1], softmax(attraction[s] / 0.5))
        gains = 0.3 * B[s]
        gains[b] = B[s, b] + 0.2 * noise
        attraction[s] = (0.9 * weight[s] * attraction[s] + gains) / (0.7 * weight[s] + 1)
        weight[s] = 0.7 * weight[s] + 1
        assert_allclose(after.params[1].A, attraction)
        assert_allclose(after.params[1].N, weight)


@pytest.mark.parametrize(
    ("options", "baseline"),
    [
        ({}, np.mean),
        ({"baseline": False}, lambda rewards: 0),
        ({"baseline_step_size": 0.2}, lambda r: 0.2 * np.polyval(r, 0.8)),
    ],
)
def test_gradient_bandit(options, baseline):
    means, stds = np.array([4.0, 5.0, 3.0]), np.array([1.0, 0.5, 2.0])
    model = jf.Learning(jf.Bandit(means, stds), jf.GradientBandit(0.1, **options))
    preferences, rewards = np.zeros(3), []
    for _, _, after in steps_of(model):
        arm, noise = after.outcomes
        rewards.append(means[arm] + stds[arm] * noise)
        advantage = rewards[-1] - baseline(rewards)
        preferences += 0.1 * advantage * (np.eye(3)[arm] - softmax(preferences))
        assert_allclose(after.params[0].H[0], preferences, atol=1e-12)


def test_natural_policy_gradient():
    model = jf.Learning(jf.BernoulliBandit([0.9, 0.4]), jf.NaturalPolicyGradient(0.02))
    q = np.zeros(2)
    for _, _, after in steps_of(model):
        arm, reward = after.outcomes
        assert_allclose(after.offers[1][1], [0.9, 0.4][arm])
        q[arm] += 0.02 * reward / softmax(q)[arm]
        assert_allclose(after.params[0][0], q)


def test_a_warm_start_values_each_action_against_a_random_rival():
    learner = jf.QLearning(0.1, epsilon=0.1, discount=0.75, warm_start=True, initial=1.0)
    row, column = replay(jf.Learning(GAME, learner), 1)[0].params
    assert_allclose(row, np.tile(1 + 4 * A.mean(1), (6, 1)))
    assert_allclose(column, np.tile(1 + 4 * B.mean(0), (6, 1)))


def test_spread_initial_values_are_uniform_and_independent():
    learner = jf.QLearning(
        0.1, 1.0, discount=0.5, initial=[0.5, 2.5], initial_spread=1.5, initial_per_step=True
    )
    result = jf.simulate(jf.Learning(jf.stag_hunt(), learner), 0, 20_000)
    assert (abs(result.mean[0] - np.array([1, 5, 1, 5])) < 4 * result.mean_se[0]).all()
    assert (abs(result.cov[0] - 3 * np.eye(4)) < 4 * result.cov_se[0]).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: jf.QLearning(0.1, temperature=0.0), "temperature must be greater than 0, got 0"),
        (lambda: jf.QLearning(0.1, temperature=-1), "temperature must be greater than 0, got -1"),
        (lambda: jf.QLearning(0.1), "exactly one of temperature and epsilon, got neither"),
        (lambda: jf.Sarsa(0.1, 1.0, 0.1), "exactly one of temperature and epsilon, got both"),
        (lambda: jf.QLearning(1.5, 1.0), r"step_size must be in \[0, 1\]"),
        (lambda: jf.QLearning(0.1, epsilon=jf.PowerDecay(2.0)), "the epsilon schedule must be in"),
        (lambda: jf.QLearning(0.1, 1.0, initial=[0, np.nan]), "initial must be finite"),
        (lambda: jf.QLearning(0.1, 1.0, ties="last"), "ties must be one of 'random', 'first'"),
        (lambda: jf.QLearning(0.1, 1.0, counterfactual="no"), "counterfactual must be True or"),
        (lambda: jf.QLearning(0.1, 1.0, discount=1, warm_start=True), "below 1 with warm_start"),
        (lambda: jf.FrequencyAdjustedQLearning(0.1, 1.0, beta=0), r"beta must be in \(0, 1\]"),
        (lambda: jf.CrossLearning(0.1, worst=2), "best - worst must be greater than 0"),
        (lambda: jf.CrossLearning(0.1, initial=[0.5, 0.6]), "the sum of initial must be 1"),
        (lambda: jf.GradientBandit(0.1, False, 0.1), "baseline_step_size needs baseline=True"),
        (lambda: jf.GradientBandit(0.1, 4.0), "baseline must be True or False"),
    ],
)
def test_bad_settings_get_one_line(build, message):
    with pytest.raises((ValueError, TypeError), match=message) as error:
        build()
    assert "\n" not in str(error.value)
