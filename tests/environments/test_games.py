import itertools

import jax
import nashpy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxrl_fluct as jf
from jaxrl_fluct.model.survey import survey
from tests.learners.replay import replay

A, B = [[2, 1], [0, 1]], [[1, 2], [0, 2]]
LEARNER = jf.QLearning(0.1, temperature=1.0)


@pytest.mark.parametrize(
    ("options", "states", "size"),
    [({}, 1, 4), ({"delayed": True}, 4, 4), ({"delayed": True, "memory": "others"}, 4, 8)],
)
def test_the_papers_games_carry_and_draw_no_more_than_they_need(options, states, size):
    model = jf.Learning(jf.MatrixGame(A, B, **options), LEARNER)
    shapes = survey(model)
    assert (model.n_states, shapes.size, shapes.stops) == (states, size, False)
    assert [(site.kind, site.shape) for site in shapes.step_sites] == [("choice", ())] * 2


@pytest.mark.parametrize("delayed", [False, True])
def test_three_players_are_paid_and_see_the_others(delayed):
    payoffs = np.random.default_rng(0).random((3, 2, 3, 4))
    game = jf.MatrixGame(payoffs=payoffs, delayed=delayed, memory="others", previous=[1, 2, 0])
    # With a step size of one, each entry holds the last reward that it was given.
    run, last = replay(jf.Learning(game, jf.QLearning(1.0, 1.0)), 30), [1, 2, 0]
    for moment in run[1:]:
        for i, action in enumerate(moment.outcomes):
            against = [*(last if delayed else moment.outcomes)]
            against[i] = action
            seen = np.ravel_multi_index(np.delete(last, i), np.delete([2, 3, 4], i))
            assert_allclose(moment.params[i][seen, action], payoffs[i][*against])
        last = moment.outcomes


def test_names_reach_results():
    game = jf.MatrixGame(
        [[1, 2, 3]],
        [[4, 5, 6]],
        memory="others",
        player_names=["buyer", "seller"],
        action_names=[["wait"], ["1/2", "1", "2"]],
    )
    assert jf.Learning(game, LEARNER).names == (
        *("buyer.Q['1/2',wait]", "buyer.Q[1,wait]", "buyer.Q[2,wait]"),
        *("seller.Q[1/2]", "seller.Q[1]", "seller.Q[2]"),
    )


@pytest.mark.parametrize(
    ("game", "equilibria"),
    [
        (jf.prisoners_dilemma, [(0, 0)]),
        (jf.stag_hunt, [(0, 0), (0.75, 0.75), (1, 1)]),
        (jf.hawk_dove, [(0, 1), (0.5, 0.5), (1, 0)]),
        (jf.coordination_game, [(0, 0), (0.5, 0.5), (1, 1)]),
        (jf.battle_of_the_sexes, [(0, 0), (0.6, 0.4), (1, 1)]),
        (jf.matching_pennies, [(0.5, 0.5)]),
        (jf.rock_paper_scissors, [(1 / 3, 1 / 3)]),
    ],
)
def test_classic_games_have_their_known_equilibria(game, equilibria):
    found = nashpy.Game(*map(np.asarray, game().payoffs)).vertex_enumeration()
    assert_allclose(sorted((x[0], y[0]) for x, y in found), equilibria, atol=1e-9)


def test_paper_beats_rock():
    game = jf.rock_paper_scissors(win=2, loss=-1, memory="all")
    assert game.action_names[0][:2] == ("rock", "paper")
    assert game.mean_rewards(0, [1, 0]) == [2, -1]
    assert game.n_states == 9


def test_public_goods():
    game = jf.public_goods_game(4, multiplier=3, cost=2)
    for actions in itertools.product([0, 1], repeat=4):
        pays = 2 * (np.array(actions) == 0)
        assert_allclose(game.mean_rewards(0, actions), 3 * pays.sum() / 4 - pays)


def test_the_arguments_of_a_named_game_have_gradients():
    slope = jax.grad(lambda x: jf.hawk_dove(cost=x).A[0, 0])(4.0)
    assert slope == -0.5


def test_the_duopoly_has_the_published_prices():
    game, nash, monopoly = jf.PricingDuopoly(), 1.472927, 1.924981
    gap = monopoly - nash
    prices = np.linspace(nash - gap / 10, monopoly + gap / 10, 15)

    def profit(own, rival):
        own_appeal, rival_appeal = np.exp((2 - own) / 0.25), np.exp((2 - rival) / 0.25)
        return (own - 1) * own_appeal / (1 + own_appeal + rival_appeal)

    assert_allclose(game.prices, prices, atol=1e-6)
    assert_allclose(game.A, profit(prices[:, None], prices), atol=1e-6)
    assert_array_equal(game.B, game.A.T)
    assert_allclose(game.nash_profit, profit(nash, nash), atol=1e-6)
    assert_allclose(game.monopoly_profit, profit(monopoly, monopoly), atol=1e-6)
    assert game.n_states == 225


@pytest.mark.parametrize("seed", range(5))
def test_any_duopoly_spans_its_nash_and_monopoly_prices(seed):
    quality, cost, outside, mu = np.random.default_rng(seed).uniform([2, 0, -1, 0.05], [9, 1, 1, 1])
    game = jf.PricingDuopoly(
        quality=quality, cost=cost, outside=outside, differentiation=mu, margin=0
    )
    for price, owned in [(game.prices[0], 1), (game.prices[-1], 2)]:
        share = 1 / (2 + np.exp((outside - quality + price) / mu))
        assert_allclose((price - cost) * (1 - owned * share), mu, 1e-8)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: jf.MatrixGame(A, [[1, 2, 3], [4, 5, 6]]), r"B must have the shape \(2, 2\) of A"),
        (lambda: jf.MatrixGame([[1, np.nan], [0, 1]], B), r"A must be finite, got nan at index"),
        (lambda: jf.MatrixGame([[1, 2], [3]], B), "A must be a number or a rectangular array"),
        (lambda: jf.MatrixGame(A, B, A), "A must be a 3-D array"),
        (lambda: jf.MatrixGame(A), "either as A, B, ... or as one list"),
        (lambda: jf.MatrixGame(A, B, payoffs=[A, B]), "either as A, B, ... or as one list"),
        (lambda: jf.MatrixGame(payoffs=[[1, 2]]), "at least 2 players"),
        (lambda: jf.MatrixGame(A, B, memory="own"), "memory must be one of"),
        (lambda: jf.MatrixGame(A, B, noise=-1), "noise must be at least 0"),
        (lambda: jf.MatrixGame(A, B, noise=[1, 2, 3]), "one for each of 2 players"),
        (lambda: jf.MatrixGame(A, B, previous=[0, 2]), "previous must be at most 1"),
        (lambda: jf.MatrixGame(A, B, action_names=[["a", "a"], "bc"]), "2 different names"),
        (lambda: jf.MatrixGame(*np.ones((2, 400, 400)), memory="all"), "at most 100,000 joint"),
        (lambda: jf.prisoners_dilemma(temptation=np.inf), "temptation must be finite"),
        (lambda: jf.public_goods_game(40), "players must be at most 16"),
        (lambda: jf.PricingDuopoly(differentiation=0), "differentiation must be greater than 0"),
        (lambda: jf.PricingDuopoly(cost=9), "monopoly profit over the Nash profit must be above"),
    ],
)
def test_bad_games_get_one_line(build, message):
    with pytest.raises((ValueError, TypeError), match=message) as error:
        build()
    assert "\n" not in str(error.value)
