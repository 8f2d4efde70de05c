import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxrl_fluct import fdr, plot


def test_a_relation_is_drawn_as_running_means_on_the_given_axes():
    ax = Figure().add_subplot()
    assert plot.relation(fdr.Sides(np.arange(1.0, 7.0), np.ones(6)), ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [1, 2, 2.5, 3.5, 4, 5])
    with pytest.raises(ValueError, match="one number for each step"):
        plot.relation(fdr.Sides(np.ones((3, 2)), np.ones((3, 2))), ax)


def test_the_harmonic_plot_shows_the_measurement_and_both_references():
    sizes = np.array([0.1, 0.2])
    test = fdr.HarmonicTest(sizes, 3 * sizes, sizes / 10, 2 * sizes, 4 * sizes, sizes, sizes)
    ax = plot.harmonic(test, Figure().add_subplot())
    np.testing.assert_allclose([line.get_ydata()[-1] for line in ax.lines], [0.6, 0.8, 0.4])
