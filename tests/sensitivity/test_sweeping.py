import jax
import numpy as np
import pytest
import xarray as xr

import jaxrl_fluct as jf
from tests.simulation.models import StoppedWalk, Walk, assert_within, paper_game

GRID = {"p": [0.2, 0.5, 1.5], "size": np.linspace(1, 2, 7)}


@pytest.fixture(scope="module")
def predicted():
    return jf.sweep(Walk, GRID, jf.predict, steps=4, method=jf.Taylor(), save_at=[2, 4])


def test_cells_are_labelled_and_a_failed_one_spares_the_rest(predicted, tmp_path):
    assert predicted["cov"].dims == ("p", "size", "step", "coordinate", "other")
    truth = predicted.p * (1 - predicted.p) * predicted["size"] ** 2 * predicted.step
    xr.testing.assert_allclose(predicted["var"].squeeze(drop=True), truth.where(predicted.p < 1))
    assert (predicted.ok == (predicted.p < 1)).all()
    assert (predicted.reason.sel(p=1.5) == jf.Reason.INVALID_SETTING).all()
    jf.save(tmp_path / "sweep.nc", predicted)
    xr.testing.assert_identical(jf.load(tmp_path / "sweep.nc"), predicted)


@pytest.mark.parametrize("kind", [Walk, StoppedWalk])
def test_a_simulated_cell_is_the_plain_simulation(kind):
    def metric(result):
        return {"mean": result.mean[:, 0], "error": result.mean_se[-1, 0]}

    options = {"steps": 3, "runs": 2000, "key": 4, "save_at": np.array([1, 3])}
    swept = jf.sweep(kind, {"p": [0.2, -1, 0.6]}, metric=metric, **options)
    plain = jf.simulate(kind(0.6), **options)
    np.testing.assert_allclose(swept["mean"].sel(p=0.6), plain.mean[:, 0])
    assert_within(swept["mean"][0, -1], 0.6, swept.error[0])
    assert list(swept.ok) == [True, False, True] and swept.error[1].isnull()


def test_a_grid_of_many_blocks_compiles_once(caplog):
    grid = {"step_size": np.linspace(0.01, 0.3, 30), "temperature": np.linspace(0.8, 2, 31)}
    with jax.log_compiles():
        swept = jf.sweep(paper_game, grid, jf.stationary, lambda r: r.cov, method=jf.Lyapunov())
    assert caplog.text.count("Compiling jit(on_one)") == 1 and swept.ok.all()
    alone = jf.stationary(paper_game(0.3, 2.0), method=jf.Lyapunov())
    np.testing.assert_allclose(swept.metric[-1, -1], alone.cov, atol=1e-10)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({}, "at least one name"),
        ({"p": 0.5}, r"grid\['p'\] must be a 1-D array"),
        ({"p": [0.5, 0.5]}, "must not repeat"),
        ({"p": range(4000), "size": range(4000)}, "number of cells must be at most 10,000,000"),
    ],
)
def test_bad_grids_are_named(grid, message):
    with pytest.raises(ValueError, match=message):
        jf.sweep(Walk, grid, steps=1, runs=1)


def test_plots_show_the_values_and_mark_failures(predicted):
    (mesh,) = jf.plot.sweep(predicted, "mean").collections
    np.testing.assert_allclose(mesh.get_array()[:, :2], 4 * np.outer(GRID["size"], [0.2, 0.5]))
    assert mesh.get_array().mask[:, 2].all()
    ax = jf.plot.sweep(predicted, "mean", size=2, step=2)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0.8, 2, np.nan])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["failed"]
    with pytest.raises(ValueError, match="coordinate must be one of 'params"):
        jf.plot.sweep(predicted, "mean", coordinate="x")
