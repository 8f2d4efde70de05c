"""Users' own learners and environments, observables, and pairs that do not fit."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxrl_fluct as jf

A, B = np.array([[2, 1], [0, 1]]), np.array([[1, 2], [0, 2]])
Q = jf.QLearning(0.1, temperature=1.0)


class WinStayLoseShift(jf.Learner):
    aspiration: float
    step_size: float

    def init(self, player, draw):
        return jnp.zeros(player.shape)

    def policy(self, t, params, observation):
        return jax.nn.softmax(params[observation])

    def update(self, t, params, experience):
        change = self.step_size * (experience.reward - self.aspiration)
        return params.at[experience.observation, experience.action].add(change)


class Depleting(jf.Environment):
    """A patch pays one, unless it was visited last."""

    n_states = 2
    players = (jf.Player("forager", ["left", "right"], ["after left", "after right"]),)

    def observe(self, state):
        return [state]

    def mean_rewards(self, state, actions):
        return [1.0 * (actions[0] != state)]

    def step(self, t, state, actions, draw):
        return actions[0], self.mean_rewards(state, actions)


def enumerated(steps):
    """The mean and covariance for `WinStayLoseShift(1.0, 0.2)` against `Q`, over every history."""
    ends, chances = [], []
    for history in itertools.product(np.ndindex(2, 2), repeat=steps):
        x, chance = np.zeros((2, 2)), 1.0
        for a, b in history:
            policies = np.exp(x) / np.exp(x).sum(1, keepdims=True)
            chance *= policies[0, a] * policies[1, b]
            x[0, a] += 0.2 * (A[a, b] - 1)
            x[1, b] += 0.1 * (B[a, b] - x[1, b])
        ends.append(x.ravel())
        chances.append(chance)
    return np.average(ends, 0, chances), np.cov(np.transpose(ends), aweights=chances, bias=True)


def test_a_users_learner_plays_q_learning_in_both_solvers():
    model = jf.Learning(jf.MatrixGame(A, B), WinStayLoseShift(1.0, 0.2), Q)
    mean, cov = enumerated(5)
    simulated = jf.simulate(model, 5, 100_000, save_at=[5])
    assert simulated.names == ("row.params[0]", "row.params[1]", "column.Q[0]", "column.Q[1]")
    assert (abs(simulated.mean[0] - mean) < 4 * simulated.mean_se[0]).all()
    assert (abs(simulated.cov[0] - cov) < 4.5 * simulated.cov_se[0]).all()
    predicted = jf.predict(model, 5, save_at=[5])
    assert np.linalg.norm(predicted.mean[0] - mean) < 0.01 * np.linalg.norm(mean)
    assert np.linalg.norm(predicted.cov[0] - cov) < 0.05 * np.linalg.norm(cov)


def test_a_users_environment_is_learned():
    model = jf.Learning(Depleting(), jf.QLearning(0.5, epsilon=0.5, discount=0.5))
    result = jf.simulate(model, 2000, 16, save_at=[2000])
    assert result.names[1] == "Q[after left,right]"
    assert_allclose(result.mean[0], [1, 2, 2, 1], 1e-6)


def test_the_observables_of_a_game():
    model = jf.Learning(jf.MatrixGame(A, B, memory="others"), Q)
    x, y = np.array([[0.1, 0.9], [0.6, 0.4]]), np.array([[0.3, 0.7], [0.8, 0.2]])
    # After the joint action (0, 1), the row player has seen 1 and the column player 0.
    seen = {
        name: model.observables[name](0, (np.log(x), np.log(y)), 1)
        for name in ["policies", "action_frequencies", "rewards"]
    }
    assert_allclose(list(seen["policies"].values()), np.ravel([x, y]))
    assert_allclose(list(seen["action_frequencies"].values()), [*x[1], *y[0]])
    assert_allclose(list(seen["rewards"].values()), [x[1] @ A @ y[0], x[1] @ B @ y[0]])
    assert list(seen["rewards"]) == ["row.reward", "column.reward"]
    assert not {"optimal_action", "mutual_cooperation"} & set(model.observables)


def test_the_observables_of_a_bandit_follow_its_hidden_state():
    model = jf.Learning(jf.SwitchingBandit([[1, 0, 1], [0, 3, 1]], 0.1), Q)
    params = (np.log([[0.5, 0.3, 0.2]]),)
    for state, optimal, regret in [(0, 0.7, 0.3), (1, 0.3, 1.9)]:
        assert_allclose(model.optimal_action(0, params, state)["optimal_action"], optimal)
        assert_allclose(model.regret(0, params, state)["regret"], regret)


class Tableless(WinStayLoseShift):
    def init(self, player, draw):
        return {"logits": jnp.zeros(player.n_actions), "age": 0.0}

    def policy(self, t, params, observation):
        return jf.Softmax(params["logits"])

    def update(self, t, params, experience):
        return params


class Indecisive(WinStayLoseShift):
    def policy(self, t, params, observation):
        return jnp.ones(5) / 5


class Stingy(Depleting):
    def mean_rewards(self, state, actions):
        return 1.0


GAME, CROSS = jf.MatrixGame(A, B), jf.CrossLearning(0.1)
COINS = jf.BernoulliBandit([0.4, 0.6])
FAR_SIGHTED = jf.QLearning(0.1, 1.0, discount=0.9, counterfactual=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GAME, Q, Q, Q), "one for each of the 2 players, got 3"),
        ((Q, GAME), "environment must be an Environment"),
        ((GAME, jf.QLearning), "each learner must be a Learner"),
        ((GAME, jf.QLearning(0.1, 1.0, initial=[1, 2, 3])), r"initial .* for player 'row'"),
        ((GAME, CROSS), "needs rewards between worst=0 and best=1, .* use worst=0, best=2"),
        ((jf.MatrixGame(A / 2, B / 2, noise=[0, 0.1]), CROSS), "bounded rewards, .* 'column'"),
        ((jf.Bandit([0.4, 0.6], 0.1), CROSS), "bounded rewards, .* or GradientBandit"),
        ((jf.RandomInstance(jf.Bandit([0.5], 0), normal={"means": 0.1}), CROSS), "bounded rewards"),
        ((jf.RandomInstance(jf.Bandit([0.5], 0), uniform={"means": 1}), CROSS), "worst=-0.5, best"),
        ((COINS, jf.QLearning(0.1, 1.0, warm_start=True)), "warm_start needs a repeated game"),
        ((Depleting(), FAR_SIGHTED), "where unplayed actions lead.* only the chosen action"),
        ((GAME, Indecisive(1.0, 0.1)), "Indecisive.policy must give 2 probabilities"),
        ((Stingy(), Q), "Stingy must give a list of 1 rewards"),
    ],
)
def test_what_does_not_fit_is_refused_at_construction(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message) as error:
        jf.Learning(*arguments)
    assert "\n" not in str(error.value)


def test_stopping_rules_are_checked_at_construction():
    with pytest.raises(ValueError, match=r"give it a table\(params\) method"):
        jf.Learning(GAME, Tableless(1.0, 0.1), until=jf.StableGreedy(10))
    with pytest.raises(TypeError, match="until must be a function"):
        jf.Learning(GAME, Q, until=10)


def test_cross_learning_is_checked_under_jit_and_ignores_rewards_that_never_come():
    with pytest.raises(ValueError, match="needs rewards between"):
        jax.jit(lambda: jf.Learning(GAME, CROSS).environment.A)()
    # Only a move from state 0 to state 1 can happen.
    process = jf.MDP([[[0, 1]], [[0, 0]]], [[[9, 1]], [[9, 9]]], terminal=1)
    assert process.reward_range(0) == (1, 1)
