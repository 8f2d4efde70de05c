"""Runs that stop, and the cycle that greedy play then reaches."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxrl_fluct as jf
from tests.learners.replay import replay
from tests.learning.test_learning import WinStayLoseShift

DILEMMA = jf.prisoners_dilemma(memory="all")


class DenseQLearning(jf.QLearning):
    def update(self, t, params, experience):
        return super().update(t, params, experience).applied_to(params)


@pytest.mark.parametrize(
    "learners",
    [
        # A step size of one makes ties, breaks them, and often changes nothing.
        [jf.QLearning(1.0, epsilon=0.5)],
        [jf.Sarsa(0.5, epsilon=0.5, discount=0.5), jf.GradientBandit(0.1)],
        [DenseQLearning(0.5, epsilon=0.5, discount=0.9), WinStayLoseShift(2.0, 0.5)],
    ],
)
def test_every_change_of_a_greedy_action_is_noticed(learners):
    model = jf.Learning(jf.rock_paper_scissors(memory="all"), *learners, until=jf.StableGreedy(3))

    def greedy(moment):
        tables = [np.atleast_2d(getattr(own, "H", own)) for own in moment.params]
        return [(table == table.max(1, keepdims=True)).tolist() for table in tables]

    changed_at, stops = 0, set()
    for t, (before, after) in enumerate(itertools.pairwise(replay(model, 200)), 1):
        changed_at = changed_at if greedy(before) == greedy(after) else t
        assert after.state.changed_at == changed_at
        stops.add(t - changed_at >= 3)
        assert model.done(t, after.params, after.state) == (t - changed_at >= 3)
    assert stops == {True, False}


def test_a_users_condition_gives_geometric_stopping_times():
    model = jf.Learning(
        jf.BernoulliBandit([0.1, 0.3]),
        jf.QLearning(0.5, epsilon=1.0),
        until=lambda params, state: params[0].max() > 0,
    )
    result = jf.simulate(model, 200, 20_000, save_at=[200], final=True)
    assert model.n_states == 1
    assert abs(result.stopping_times.mean() - 5) < 4 * np.sqrt(20 / 20_000)
    assert_array_equal(result.final.sum(1), 0.5)


def tables(row, column):
    """Q values whose greedy actions after CC, CD, DC and DD are these letters."""
    return tuple(jnp.eye(2)[np.array(["CD".index(x) for x in own])] for own in (row, column))


@pytest.mark.parametrize(
    ("row", "column", "state", "shares", "rewards"),
    [
        ("CDCD", "CCDD", 0, [1, 0, 0, 0], [3, 3]),  # Tit for tat keeps the peace,
        ("CDCD", "CCDD", 1, [0, 0.5, 0.5, 0], [2.5, 2.5]),  # or echoes one defection for ever.
        ("CDDC", "CDDC", 2, [1, 0, 0, 0], [3, 3]),  # Win-stay, lose-shift recovers.
        ("CDDC", "DCDC", 2, [1 / 4, 1 / 4, 1 / 4, 1 / 4], [2.25, 2.25]),
        ("CDCC", "DDCC", 2, [1 / 3, 1 / 3, 0, 1 / 3], [4 / 3, 3]),
    ],
)
def test_greedy_cycles(row, column, state, shares, rewards):
    observables = jf.Learning(DILEMMA, jf.QLearning(0.1, epsilon=0.1)).observables

    def observe(name):
        return observables[name](tables(row, column), state)

    assert_allclose(list(observe("greedy_outcomes").values()), shares)
    assert list(observe("greedy_outcomes"))[1] == "cooperate/defect"
    assert_allclose(list(observe("greedy_rewards").values()), rewards)
    assert observe("mutual_cooperation") == {"mutual_cooperation": shares[0] == 1}


def test_profit_gain_is_that_of_the_cycle_a_plain_loop_finds():
    game, rng = jf.PricingDuopoly(), np.random.default_rng(0)
    gain = jf.Learning(game, jf.QLearning(0.1, epsilon=0.1)).observables["profit_gain"]
    for start in range(0, 225, 45):
        q, path, state = rng.random((2, 225, 15)), [], start
        while state not in path:
            path.append(state)
            state = 15 * q[0, state].argmax() + q[1, state].argmax()
        profit = np.mean(np.ravel(game.A + game.B)[path[path.index(state) :]]) / 2
        expected = (profit - game.nash_profit) / (game.monopoly_profit - game.nash_profit)
        assert_allclose(gain(tuple(q), start)["profit_gain"], expected)
