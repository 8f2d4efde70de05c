"""The shading of the papers' figures, against where the closure is known to fail."""

from jaxrl_fluct.experiments import closure_figures


def first_shaded(ax):
    return min((patch.get_x() for patch in ax.patches), default=None)


def test_the_closure_holds_throughout_figure_2():
    assert [first_shaded(ax) for ax in closure_figures.figure_2(20_000).axes] == [None, None]


def test_figure_4_is_shaded_from_where_the_simulation_disagrees():
    q, _, _, variance_of_x = closure_figures.figure_4(20_000).axes
    # The mean of q is exact. The variance of x is 10% off from step 134, and negative from 271.
    assert first_shaded(q) is None
    assert 120 < first_shaded(variance_of_x) < 200
    closure = variance_of_x.lines[1].get_xydata()
    assert closure[closure[:, 1] < 0][0, 0] == 272


def test_figure_3_lies_near_the_diagonal_and_its_inset_is_linear():
    [ax] = closure_figures.figure_3(4000).axes
    simulated, solved = ax.containers[0].lines[0].get_data()
    assert len(simulated) == 10 and abs(simulated - solved).max() < 0.15 * solved.max()
    step_sizes, variances = ax.child_axes[0].lines[0].get_data()
    # Eq. 16 gives the first variance as 0.082 times the step size.
    assert abs(variances / step_sizes / 0.082 - 1).max() < 0.15
