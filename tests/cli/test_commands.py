import json

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import jaxrl_fluct as jf
from jaxrl_fluct.cli import main
from jaxrl_fluct.cli.tables import with_error
from jaxrl_fluct.experiments import catalogue
from tests.experiments.files import write_walk


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Call the command in an empty folder, and give its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        computes = arguments[0] in ("run", "reproduce")
        status = main([*map(str, arguments), *(["--no-cache"] if computes else [])])
        return status, *capsys.readouterr()

    return call


def test_list_and_show(command):
    listed = [line.split()[0] for line in command("list")[1].splitlines()]
    assert {"delayed-game", "gamblers-ruin"} <= set(listed)
    text = catalogue.locate("delayed-game").read_text(encoding="utf-8")
    assert command("show", "delayed-game") == (0, text, "")


def test_run_prints_draws_and_records_what_it_did(command, tmp_path):
    name, description = "_[bold]$x$[/]:smile:", "[red]$1 and $2"
    changes = [f"model.label='{name}'", f"description='{description}'", "predict.method=Taylor"]
    options = [part for change in changes for part in ("--set", change)]
    status, output, errors = command("run", write_walk(tmp_path), "--seed", 7, *options)
    assert (status, errors) == (0, "")
    assert description in output
    row = next(line for line in output.splitlines() if line.startswith(name))
    assert row.split()[2::2] == ["5.0000", "6.3246"]

    folder = tmp_path / "results" / "walk"
    assert sorted(path.name for path in folder.iterdir()) == ["figure.png", "results.nc"]
    attributes = xr.load_dataset(folder / "results.nc").attrs
    assert (attributes["format_version"], attributes["seed"]) == (1, 7)
    assert json.loads(attributes["settings"])["predict"] == {"method": "Taylor"}
    assert "jax" in json.loads(attributes["versions"])
    simulation = jf.load(folder / "results.nc")["simulation"]
    assert (simulation.runs, simulation.names) == (4001, (name,))
    assert abs(simulation.mean[-1, 0] - 5) < 4 * simulation.mean_se[-1, 0]


def test_a_refusal_to_overwrite_comes_before_the_work(command, tmp_path, monkeypatch):
    path, earlier = write_walk(tmp_path), tmp_path / "results.nc"
    earlier.write_text("precious")
    with monkeypatch.context() as patch:
        patch.setattr("jaxrl_fluct.cli.running.Plan", pytest.fail)
        status, _, errors = command("run", path, "--out", ".")
    assert status == 1 and "--overwrite" in errors
    assert earlier.read_text() == "precious"
    assert command("run", path, "--out", ".", "--overwrite")[0] == 0
    assert jf.load(earlier)["simulation"].runs == 4001


@pytest.mark.parametrize(
    ("temperature", "cause"), [(0.1, "negative"), (0.5, "more than 10% off the simulation")]
)
def test_an_unreliable_prediction_is_marked_and_the_simulation_kept(command, temperature, cause):
    arguments = "--set", f"temperature={temperature}", "--runs", 20_000, "--out", "out"
    status, output, _ = command("run", "delayed-game", "--set", "method=Taylor", *arguments)
    assert status == 3
    assert cause in output.partition("UNRELIABLE prediction: ")[2]
    assert jf.load("out/results.nc")["simulation"].ok.all()


def test_a_sweep_and_a_sensitivity_from_the_command_line(command, tmp_path):
    status, output, errors = command(
        *("run", write_walk(tmp_path), "--out", "out", "--unset", "simulate"),
        *("--set", "predict.method=Taylor", "--set", "model.label=a/b"),
        *("--sweep", "drift=1,2", "--sweep", "spread=1:100:3:log", "--sensitivity", "std"),
    )
    assert (status, errors) == (0, "")
    assert ["2", "10", "1000", "20"] in [line.split() for line in output.splitlines()]
    results = jf.load("out/results.nc")
    sweep, table = results["sweep"], results["sensitivity"]
    np.testing.assert_allclose(sweep["total_variance"], [[10, 1e3, 1e5]] * 2, rtol=1e-5)
    np.testing.assert_allclose(sweep["mean"].sel(coordinate="a/b", spread=1), [10, 20], rtol=1e-5)
    slopes = table["derivative"].sel(metric="std(a/b)", parameter=["drift", "spread"])
    np.testing.assert_allclose(slopes, [0, 10**0.5], rtol=1e-5, atol=1e-5)


def test_failed_cells_are_marked_and_the_rest_survive(command, tmp_path):
    path = write_walk(tmp_path, "[sweep]\nsolver = 'stationary'\ngrid.model.pull = [0, 0.5]\n")
    status, output, _ = command("run", path, "--out", "out", "--set", "sweep.method=Taylor")
    assert status == 3 and "1 of 2 cells failed" in output
    variances = jf.load("out/results.nc")["sweep"]["total_variance"]
    np.testing.assert_allclose(variances, [np.nan, 4 / (1 - 0.5**2)], rtol=1e-5)


def test_a_late_failure_keeps_the_simulation(command, tmp_path):
    path = write_walk(tmp_path, "[sensitivity]\nmetric = { function = 'walks.py:broken' }\n")
    status, _, errors = command("run", path, "--out", "out")
    assert status == 1 and errors.startswith("error: KeyError: 'missing' (walks.py")
    assert list(jf.load("out/results.nc")) == ["simulation"]


def test_an_interrupted_write_leaves_no_half_file(command, tmp_path, monkeypatch):
    def half_written(figure, path, **options):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Figure, "savefig", half_written)
    status, _, errors = command("run", write_walk(tmp_path), "--out", "out")
    assert (status, errors.strip()) == (130, "interrupted")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["results.nc"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run delayed-gane", "did you mean 'delayed-game'"),
        ("show absent.toml", "absent.toml is not a file"),
        ("run delayed-game --set temperature=-1", "temperature must be greater than 0"),
        ("run delayed-game --set temperatur=1", "did you mean 'temperature'"),
        ("run delayed-game --set temperature", "--set must be NAME=VALUE"),
        ("run delayed-game --sweep temperature=1:2", "--sweep must be"),
        ("run delayed-game --sweep temperature=0,1", "temperature must be greater than 0"),
        ("run delayed-game --sensitivity varaince", "did you mean 'variance'"),
        ("run delayed-game --runs many", "runs must be a whole number"),
        ("run delayed-game --unset simulate --unset predict", "nothing to do"),
        ("run delayed-game --out walks.py/inside", "walks.py is a file"),
        ("run delayed-game --sett 1", "--sett"),
        ("run delayed-game --processes 2", "a cluster needs all of"),
        ("run delayed-game --processes 2 --process-id 2 --coordinator 127.0.0.1:1", "below"),
        ("run delayed-game --processes 2 --process-id 0 --coordinator 127.0.0.1", "HOST:PORT"),
        ("run walk.toml --set model={type='walks.py:broken',result=1}", "(walks.py, line 32)"),
        ("reproduce 7", "unknown figure '7'"),
    ],
)
def test_errors_take_one_line_and_write_nothing(command, tmp_path, arguments, cause):
    write_walk(tmp_path)
    status, output, errors = command(*arguments.split())
    assert status in (1, 2) and output == ""
    assert errors.startswith("error: ") and errors.count("\n") == 1 and cause in errors
    assert {path.name for path in tmp_path.iterdir()} <= {"walk.toml", "walks.py", "__pycache__"}


def test_reproduce_writes_the_figures_asked_for(command, tmp_path):
    assert command("reproduce", "1b", "--format", "pdf")[0] == 0
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["figure-1b.pdf"]
    assert (tmp_path / "figures" / "figure-1b.pdf").read_bytes().startswith(b"%PDF")
    assert "already exists" in command("reproduce", "--format", "pdf")[2]


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (1.19312, 0.00048, "1.1931(5)"),
        (0.5, 0.0096, "0.50(1)"),
        (-1234.5, 26, "-1.23(3)e+03"),
        (1.153e-7, 4e-9, "1.15(4)e-07"),
        (2.0, 0.0, "2.0000"),
        (np.nan, np.nan, "nan"),
    ],
)
def test_standard_errors_are_in_units_of_the_last_digit(value, error, text):
    assert with_error(value, error) == text
