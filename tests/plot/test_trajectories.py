import io

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxrl_fluct import plot
from tests.plot.results import STEPS, simulation

OVER_TIME = {
    "paths": plot.paths,
    "mean": plot.mean,
    "covariance": plot.covariance,
    "compare": lambda result, **options: plot.compare(result, result, **options),
}


@pytest.fixture
def ax():
    return Figure().add_subplot()


def heights(ax):
    return np.array([line.get_ydata() for line in ax.lines])


def shaded(ax):
    return [(patch.get_x(), patch.get_x() + patch.get_width()) for patch in ax.patches]


def drawn_text(ax):
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue()


def test_paths_draws_the_kept_runs(ax):
    assert plot.paths(simulation(), "b", count=2, ax=ax) is ax
    np.testing.assert_allclose(heights(ax), [2 * STEPS - 1, 2 * STEPS])


def test_the_band_spans_standard_deviations_or_quantiles(ax):
    result = simulation(
        quantiles=np.stack([np.full((10, 2), 7.0), np.full((10, 2), -3.0)], 1),
        quantile_levels=(0.9, 0.1),
    )
    plot.mean(result, "b", band=3, ax=ax)
    plot.mean(result, 0, band="quantiles", ax=ax)
    first, second = (band.get_paths()[0].vertices for band in ax.collections)
    np.testing.assert_allclose(heights(ax), [2 * STEPS, STEPS])
    np.testing.assert_allclose(
        np.unique(first[first[:, 0] == 90, 1]), 180 + np.array([-6, 6]) * 90**0.5
    )
    assert set(second[:, 1]) == {-3, 7}


def test_covariance_draws_the_chosen_pairs(ax):
    plot.covariance(simulation(), [("a", "b"), (1, 1)], ax=ax)
    np.testing.assert_allclose(heights(ax), [STEPS, 4 * STEPS])


def test_a_runaway_prediction_is_shaded_and_leaves_the_simulation_readable(ax):
    var = np.where(STEPS[:, None] >= 70, 1e30, simulation().var)
    runaway = simulation(bad=[70, 80, 90], var=var)
    plot.compare(simulation(), runaway, names="a", unreliable=STEPS == 20, ax=ax)
    assert [line.get_linestyle() for line in ax.lines] == ["-", "--"]
    np.testing.assert_allclose(heights(ax), [STEPS, var[:, 0]])
    assert shaded(ax) == [(15, 25), (65, 90)]
    assert 90 < ax.get_ylim()[1] < 200


def test_the_matrix_is_that_of_the_chosen_step(ax):
    plot.covariance_matrix(simulation(), step=30, ax=ax)
    plot.covariance_matrix(simulation(bad=[90]), correlation=True, ax=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), [[30, 30], [30, 120]])
    np.testing.assert_allclose(ax.images[1].get_array(), [[1, 0.5], [0.5, 1]])
    assert "unreliable" in ax.get_title()


def test_waiting_times_count_the_runs_that_never_stop(ax):
    plot.waiting_times(simulation(stopping_times=np.repeat([2, 4, 4, -1], 2500)), ax=ax)
    np.testing.assert_allclose(heights(ax), [[0, 0, 0.25, 0.25, 0.75]])


@pytest.mark.parametrize("draw", OVER_TIME.values(), ids=OVER_TIME)
def test_bad_steps_are_shaded_and_names_survive(draw, ax):
    names = ["_hidden", r"$5 or $\bad"]
    draw(simulation(names, bad=[40, 50]), ax=ax)
    assert shaded(ax) == [(35, 55)]
    svg = drawn_text(ax)
    assert all(f">{name}</text>" in svg for name in [*names, "unreliable"])


@pytest.mark.parametrize("draw", OVER_TIME.values(), ids=OVER_TIME)
def test_the_style_is_followed_and_left_alone(draw):
    style = {"axes.prop_cycle": mpl.cycler(color=["teal", "gold"]), "figure.figsize": [3, 2]}
    with mpl.rc_context(style):
        before = dict(mpl.rcParams)
        ax = draw(simulation())
        assert dict(mpl.rcParams) == before
    assert {line.get_color() for line in ax.lines} == {"teal", "gold"}
    assert ax.figure.get_size_inches().tolist() == [3, 2]
    plt.close(ax.figure)


def test_fifty_coordinates_get_one_colour_bar_and_a_short_legend(ax):
    result = simulation([f"${i}$" for i in range(50)])
    plot.compare(result, result, ax=plot.mean(result, ax=ax))
    assert len(ax.figure.axes) == 2
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["simulation", "prediction"]
    assert len({tuple(line.get_color()) for line in ax.lines}) == 50
    assert ">$49$</text>" in drawn_text(ax)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.paths(simulation(paths=None)), "pass paths="),
        (lambda: plot.mean(simulation(), "c"), "one of 'a', 'b'"),
        (lambda: plot.mean(simulation(), band="quantiles"), "needs a simulation with quantiles"),
        (lambda: plot.mean(np.zeros(3)), "a simulation or a prediction"),
        (lambda: plot.mean(simulation(), ax=[1, 2]), "one Matplotlib Axes"),
        (lambda: plot.covariance(simulation(), ("a", "b")), "list of pairs"),
        (lambda: plot.covariance(simulation(cov=None), [(0, 1)]), "keeps only variances"),
        (lambda: plot.compare(simulation(), simulation("xy")), "same coordinates"),
        (lambda: plot.covariance_matrix(simulation(), step=33), "the nearest is 30"),
    ],
)
def test_mistakes_are_explained_before_a_figure_opens(draw, message):
    figures = plt.get_fignums()
    with pytest.raises((ValueError, TypeError), match=message):
        draw()
    assert plt.get_fignums() == figures
