import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxrl_fluct as jf
from tests.plot.results import simulation

PENNIES = jf.MatrixGame([[1, 0], [0, 1]], [[0, 1], [1, 0]])
MODEL = jf.Learning(PENNIES, jf.CrossLearning(0.002, initial=[0.7, 0.3]))
NAMES = ["row.p[0]", "row.p[1]", "column.p[0]", "column.p[1]"]


@pytest.fixture(scope="module")
def ax():
    return jf.plot.phase_portrait(
        MODEL,
        500,
        observable="policies",
        simulation=simulation(NAMES),
        prediction=simulation(NAMES, bad=[40]),
        at=[40],
        ax=Figure().add_subplot(),
    )


def test_the_paths_follow_the_closed_orbits_of_the_replicator_equation(ax):
    paths = np.array([line.get_xydata() for line in ax.lines[:-1]])
    conserved = np.log(paths * (1 - paths)).sum(-1)
    assert np.ptp(conserved, axis=1).max() < 0.01
    assert np.linalg.norm(paths[:, -1] - paths[:, 0], axis=-1).min() > 0.01
    np.testing.assert_allclose(paths[-1, 0], [0.7, 0.7])
    np.testing.assert_allclose([paths[:, 0].min(0), paths[:, 0].max(0)], [[0.02] * 2, [0.98] * 2])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("row.p[0]", "column.p[0]")


def test_the_ellipses_lie_two_standard_deviations_from_the_mean(ax):
    precision = np.linalg.inv(40 * np.array([[1, 1.5], [1.5, 9]]))
    angles = np.linspace(0, 6, 7)
    assert len(ax.patches) == 2
    for ellipse in ax.patches:
        edge = ellipse.get_patch_transform().transform(
            np.stack([np.cos(angles), np.sin(angles)], 1)
        )
        offsets = edge - [40, 120]
        np.testing.assert_allclose(((offsets @ precision) * offsets).sum(1), 4)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [[39, 119], [40, 120], [41, 121]])
    assert ax.get_legend().get_texts()[-1].get_text() == "prediction, step 40, unreliable"


def test_results_of_another_observable_are_refused():
    with pytest.raises(ValueError, match="one observable throughout"):
        jf.plot.phase_portrait(MODEL, 500, observable="policies", simulation=simulation())
