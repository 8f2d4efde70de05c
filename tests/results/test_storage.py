import csv
import json
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
import xarray as xr

import jaxrl_fluct as jf
from tests.simulation.models import paper_game


def everything_kept():
    model = paper_game(player_names=["=SUM(A1)", "Zoë"], action_names=[["a,b", 'c"'], ["x", "y"]])
    event = lambda params, state: params[0][0, 0] > 0.3  # noqa: E731
    options = {"paths": 2, "final": True, "quantiles": [0.5], "average_from": 0}
    return jf.simulate(model, 3, 20, first_passage=event, **options)


result = pytest.fixture(everything_kept, scope="module", name="result")


def test_a_result_comes_back_whole(result, tmp_path):
    result.save(tmp_path / "new" / "a.nc")
    loaded = jf.load(tmp_path / "new" / "a.nc")
    assert eqx.tree_equal(loaded, jax.device_get(result)) and repr(loaded) == repr(result)


def test_several_results_share_a_file_whatever_their_steps(result, tmp_path):
    shorter = jf.simulate(paper_game(), 2, 30, final=True)
    grid = xr.Dataset({"mean": ("T", [1.0, 2.0])}, {"T": [0.5, 1.0]}, {"note": "kept"})
    jf.save(tmp_path / "a.nc", {"a": result, "b": shorter, "c": grid}, attributes={"seed": 3})
    loaded, plain = jf.load(tmp_path / "a.nc"), xr.load_dataset(tmp_path / "a.nc")
    assert eqx.tree_equal([loaded["a"], loaded["b"]], jax.device_get([result, shorter]))
    xr.testing.assert_identical(loaded["c"], grid)
    assert plain["a.mean"].dims == ("step", "coordinate") and plain.attrs["seed"] == 3
    assert json.loads(plain.attrs["versions"])["jax"] == jax.__version__


def test_a_file_of_format_one_opens_whole(result):
    stored = jf.load(Path(__file__).with_name("format-1.nc"))
    xr.testing.assert_allclose(stored.to_xarray(), result.to_xarray())
    assert (stored.runs, stored.quantile_runs, stored.final_names) == (20, 20, result.final_names)


def test_csv_has_a_row_for_each_step_and_starts_no_cell_with_a_name(result, tmp_path):
    result.to_csv(tmp_path / "a.csv")
    with open(tmp_path / "a.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["step"] for row in rows] == ["0", "1", "2", "3"]
    assert float(rows[-1]["cov(=SUM(A1).Q[a,b]; Zoë.Q[y])"]) == result.cov[-1, 0, 3]
    assert float(rows[-1]["quantiles(0.5; Zoë.Q[y])"]) == result.quantiles[-1, 0, 3]
    assert float(rows[-1]["passage_probability"]) == np.mean(result.first_passage >= 0) > 0
    assert all(header[0].isalpha() for header in rows[0])


@pytest.mark.parametrize("method", ["save", "to_csv"])
def test_nothing_is_overwritten_unasked(result, method, tmp_path):
    (path := tmp_path / "taken").write_text("mine")
    with pytest.raises(FileExistsError, match="taken already exists"):
        getattr(result, method)(path)
    assert path.read_text() == "mine"
    getattr(result, method)(path, overwrite=True)
    assert path.read_bytes() != b"mine"


def test_an_interrupted_write_leaves_no_half_file(result, tmp_path, monkeypatch):
    def die(dataset, path, **options):
        Path(path).write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(xr.Dataset, "to_netcdf", die)
    with pytest.raises(KeyboardInterrupt):
        result.save(tmp_path / "a.nc")
    assert not list(tmp_path.iterdir())


def test_foreign_and_newer_files_are_refused(tmp_path):
    (tmp_path / "text.nc").write_text("no netCDF")
    xr.Dataset(attrs={"format_version": 99, "contents": "{}"}).to_netcdf(tmp_path / "newer.nc")
    with pytest.raises(ValueError, match=r"text\.nc is damaged, or is not"):
        jf.load(tmp_path / "text.nc")
    with pytest.raises(ValueError, match="format version 99"):
        jf.load(tmp_path / "newer.nc")


def test_results_are_labelled(result):
    labelled = result.to_xarray()["cov"].sel(step=2, coordinate="Zoë.Q[x]", other="Zoë.Q[y]")
    assert labelled == result.cov[2, 2, result.index("Zoë.Q[y]")]
    np.testing.assert_allclose(result.std**2, result.var)
