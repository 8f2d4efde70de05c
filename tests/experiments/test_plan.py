import equinox as eqx
import numpy as np
import optax
import pytest

import jaxrl_fluct as jf
from jaxrl_fluct.experiments import catalogue
from jaxrl_fluct.experiments.building import Builder
from jaxrl_fluct.experiments.plan import Plan
from jaxrl_fluct.experiments.schema import read_experiment
from tests.experiments.files import write_walk

GAME = catalogue.locate("delayed-game")


def plan(path, changes=None, removals=()):
    return Plan(read_experiment(path, (changes or {}).items(), removals), path.parent)


@pytest.mark.parametrize("name", catalogue.shipped())
def test_every_shipped_experiment_builds_from_a_copy(name, tmp_path):
    copy = tmp_path / "mine.toml"
    copy.write_text(catalogue.read_text(catalogue.locate(name)), encoding="utf-8")
    built = plan(copy)
    assert built.experiment.description and built.tasks and built.coordinates


def test_nested_tables_give_the_model_that_python_would():
    schedule = {"type": "ExponentialDecay", "start": 2, "decay": 0.01}
    first = {"type": "QLearning", "step_size": 0.1, "temperature": schedule}
    second = {"type": "QLearning", "step_size": 0.2, "epsilon": 0.1}
    expected = jf.Learning(
        jf.MatrixGame([[2, 1], [0, 1]], [[1, 2], [0, 2]], delayed=True),
        jf.QLearning(0.1, temperature=jf.ExponentialDecay(2, 0.01)),
        jf.QLearning(0.2, epsilon=0.1),
    )
    assert eqx.tree_equal(
        plan(GAME, {"learners": [first, second], "precision": "float64"}).model, expected
    )


def test_optimisers_are_called_or_passed_and_an_empty_table_is_none(tmp_path):
    builder = Builder(tmp_path)
    finished = builder.value({"type": "optax.sgd", "learning_rate": 0.5}, "optimizer")
    unfinished = builder.value({"function": "optax.sgd", "momentum": 0.5}, "optimizer")(2.0)
    assert finished.update(1.0, finished.init(0.0))[0] == -0.5
    state = unfinished.update(1.0, unfinished.init(0.0))[1]
    assert unfinished.update(1.0, state)[0] == -3.0
    assert builder.value({"function": "optax.adam"}, "optimizer") is optax.adam
    assert builder.value({"type": "Reinforce", "clip": {}}, "model").clip is None


def test_a_gambit_file_is_found_beside_the_experiment(tmp_path):
    pytest.importorskip("pygambit")
    (tmp_path / "game.nfg").write_text('NFG 1 R "g" { "a" "b" } { 2 2 }\n1 5 3 7 2 6 4 8\n')
    path = tmp_path / "mine.toml"
    path.write_text(catalogue.read_text(GAME), encoding="utf-8")
    game = plan(path, {"environment": {"type": "read_nfg", "path": "game.nfg"}}).model.environment
    np.testing.assert_array_equal(game.payoffs, [[[1, 2], [3, 4]], [[5, 6], [7, 8]]])


def test_a_users_model_and_observable_reach_both_solvers(tmp_path):
    changes = {"observable": {"function": "walks.py:doubled"}, "predict.method": "Taylor"}
    results = plan(write_walk(tmp_path), {**changes, "precision": "float64"}).run()
    simulation, prediction = results["simulation"], results["prediction"]
    assert simulation.names == prediction.names == ("twice",)
    np.testing.assert_allclose([prediction.mean[-1], prediction.var[-1]], [[10], [160]], rtol=1e-12)
    assert abs(simulation.var[-1, 0] - 160) < 4 * simulation.var_se[-1, 0]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "windows.toml"
    path.write_text(catalogue.read_text(GAME), encoding="utf-8-sig", newline="\r\n")
    assert read_experiment(path) == read_experiment(GAME)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed = 0", "sead = 0", "unknown key 'sead'; did you mean 'seed'"),
        ("[simulate]", "[simulation]", "did you mean 'simulate'"),
        ("temperature =", "temprature =", r"in \[model.learners\]; did you mean 'temperature'"),
        ("paths =", "path =", r"in \[simulate\]; did you mean 'paths'"),
        ("paths =", "steps =", "steps belongs at the top"),
        ('"QLearning"', '"qlearning"', "did you mean 'QLearning'"),
        ('method = "Auto"', 'method = "Tailor"', "did you mean 'Taylor'"),
        ('type = "MatrixGame"', "", r"\[model.environment\] needs a type"),
        ('type = "Learning"', 'type = "absent.py:Mine"', "absent.py is not a Python file"),
        ("step_size = 0.1", "", "lacks the key 'step_size'"),
        ("runs = 100_000", "", "lacks the key 'runs'"),
        ("runs = 100_000", "runs = 0", "runs must be at least 1"),
        ("steps = 200", "", "steps is missing"),
        ("steps = 200", "steps = 2.5", "steps should be a valid integer, got 2.5"),
        ("steps = 200", "steps = true", "steps should be a valid integer"),
        ("steps = 200", "steps = 200\nsave_at = [201]", "save_at must be at most 200"),
        ("seed = 0", 'observable = "policy"', "did you mean 'policies'"),
        ("seed = 0", 'coordinates = "row.Q0"', r"did you mean 'row.Q\[0\]'"),
        ("seed = 0", "seed = ", "not valid TOML.*line 2"),
        ("temperature = 1.0", "temperature = 0", "temperature must be greater than 0"),
        ("A = [[2, 1], [0, 1]]", "A = [[2, nan], [0, 1]]", "A must be finite"),
        ("A = [[2, 1], [0, 1]]", "A = [[2, 1, 3], [0, 1, 3]]", "B must have the shape"),
    ],
)
def test_mistakes_get_one_line_that_names_the_cause(old, new, message, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(catalogue.read_text(GAME).replace(old, new), encoding="utf-8")
    with pytest.raises((ValueError, FileNotFoundError), match=message) as caught:
        plan(path)
    assert "\n" not in str(caught.value)
