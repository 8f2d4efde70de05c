import sys
from pathlib import Path

import nashpy
import numpy as np
import pyspiel
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxrl_fluct as jf

DATA = Path(__file__).with_name("data")
A, B = np.random.default_rng(0).integers(-9, 9, (2, 2, 3)).astype(float)


def test_nashpy_games():
    assert_array_equal(jf.from_nashpy(nashpy.Game(A, B)).payoffs, [A, B])
    zero_sum = jf.from_nashpy(nashpy.Game(A), memory="all")
    assert_array_equal(zero_sum.payoffs, [A, -A])
    assert zero_sum.n_states == 6


def test_openspiel_matrix_games_keep_their_names():
    game = jf.from_openspiel(pyspiel.create_matrix_game("g", "G", ["up", "up"], list("lmr"), A, B))
    assert_array_equal(game.payoffs, [A, B])
    assert game.action_names == (("0 up", "1 up"), ("l", "m", "r"))


def test_an_openspiel_game_by_name():
    model = jf.Learning(jf.from_openspiel("matrix_pd", memory="all"), jf.QLearning(0.1, 1.0))
    assert model.names[0] == "row.Q[Cooperate/Cooperate,Cooperate]"
    assert "mutual_cooperation" in model.observables


def test_three_players_survive_both_tools(tmp_path):
    payoffs = np.random.default_rng(1).integers(-9, 9, (3, 2, 3, 4)).astype(float)
    game = pyspiel.create_tensor_game(list(payoffs))
    (tmp_path / "three.nfg").write_text(pyspiel.game_to_nfg_string(game))
    assert_array_equal(jf.from_openspiel(game).payoffs, payoffs)
    assert_array_equal(jf.read_nfg(tmp_path / "three.nfg").payoffs, payoffs)


def test_the_payoff_form_runs_through_the_first_players_actions_first():
    game = jf.read_nfg(DATA / "payoffs.nfg")
    assert_allclose(game.A, [[1, 7], [2 / 3, -4.5], [0.25, 100]])
    assert_allclose(game.B, [[-1, 0.125], [4, 10], [6, 12]])
    assert game.player_names == ("Buyer", "Seller")


@pytest.mark.parametrize("as_saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_the_outcome_form_keeps_its_names(tmp_path, as_saved):
    text = (DATA / "outcomes.nfg").read_text(encoding="utf-8")
    (tmp_path / "game.nfg").write_text(text, **{"encoding": "utf-8"} | as_saved)
    game = jf.read_nfg(tmp_path / "game.nfg")
    assert_allclose(game.A, [[1 / 3, -1.5], [0, 1 / 3], [-1.5, 0]])
    assert_allclose(game.B, [[2, -1.75], [0, 2], [-1.75, 0]])
    assert jf.Learning(game, jf.QLearning(0.1, 1.0)).names == (
        *("Zoë.Q[low]", "Zoë.Q[1/2]", "Zoë.Q[high bid]"),
        *("The bank.Q[accept]", 'The bank.Q[say "no"]'),
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'NFG 1 R "" { "a" "b" } { 2 2 }\n1 2 3', "line 2.*Expected numerical payoff"),
        (b'NFG 1 R "" { "a" "b" } { 1 1 }\n1 2 3', "Expected end-of-file"),
        (b'NFG 1 R "" { "a" } { 2 }\n1 2', "at least 2 players, got 1"),
        (b'NFG 1 R "" { "Zo\xeb" "b" } { 1 1 }\n1 2', "'utf-8' codec can't decode"),
        (b"", "bad.nfg"),
    ],
)
def test_bad_files_get_one_line(tmp_path, content, message):
    (tmp_path / "bad.nfg").write_bytes(content)
    with pytest.raises(ValueError, match=message) as error:
        jf.read_nfg(tmp_path / "bad.nfg")
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("game", "message"),
    [
        ("kuhn_poker", "one simultaneous move.*extensive_to_tensor_game"),
        ("oshi_zumo(coins=4)", "one simultaneous move"),
        ("matrix_dp", "an OpenSpiel game such as"),
        (A, "a pyspiel.Game or its name, got ndarray"),
    ],
)
def test_other_openspiel_games_are_refused(game, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jf.from_openspiel(game)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygambit", None)
    with pytest.raises(ImportError, match=r"jaxrl_fluct\[gambit\]"):
        jf.read_nfg(DATA / "payoffs.nfg")
