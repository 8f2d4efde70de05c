from jaxrl_fluct.experiments.ruin_figure import ruin_figure


def test_the_printed_rule_freezes_and_the_corrected_one_finds_the_optimum(float32):
    printed, corrected, printed_steps, _ = ruin_figure(32).axes
    assert printed_steps.lines[0].get_ydata()[-1] < 1e-9
    assert abs(printed.lines[1].get_ydata()[-1] - 0.758669) > 0.1
    assert abs(corrected.lines[1].get_ydata()[-1] - 0.758669) < 0.02
