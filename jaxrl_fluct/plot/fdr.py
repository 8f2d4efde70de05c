"""Pictures of the fluctuation-dissipation monitors."""

import numpy as np
from matplotlib.axes import Axes

from .. import checks
from ..fdr import HarmonicTest, Sides, running_mean
from .axes import axes_for, colors, foreground, legend

_MOST_POINTS = 1000


def relation(
    sides: Sides,
    ax: Axes | None = None,
    *,
    labels: tuple[str, str] = ("left side", "right side"),
    average: bool = True,
) -> Axes:
    """Both sides of a relation against the step. They meet once the run is stationary.

    Args:
        sides: one value of each side for every step, such as `fdr.monitor(...).first`.
        labels: of the two lines.
        average: show the mean over the latter half of the steps so far, rather than each step.
    """
    checks.instance_of("sides", sides, Sides, "an fdr.Sides, such as monitor(...).first")
    shapes = [np.shape(side) for side in sides]
    if len(shapes[0]) != 1 or shapes[0] != shapes[1]:
        raise ValueError(f"sides must hold one number for each step, got shapes {shapes}")
    series = np.asarray(running_mean(sides) if average else sides)
    steps = np.arange(1, series.shape[1] + 1)
    if average:
        steps = np.unique(np.geomspace(1, len(steps), _MOST_POINTS).round().astype(int))
    ax = axes_for(ax)
    lines = [
        ax.plot(steps, values[steps - 1], color=color, linestyle=style)[0]
        for values, color, style in zip(series, colors(2), ["-", "--"], strict=True)
    ]
    # A transient can be orders of magnitude above the stationary level, and of either sign.
    level = np.abs(series[1, len(series[1]) // 2 :]).mean()
    if np.nanmax(np.abs(series[:, steps - 1])) > 30 * level > 0:
        ax.set_yscale("symlog", linthresh=2 * 10 ** np.round(np.log10(level)))
    ax.set(xscale="log" if average else "linear", xlabel="step")
    ax.set_ylabel("mean over the latter half" if average else "value")
    legend(ax, list(zip(lines, labels, strict=True)))
    return ax


def harmonic(test: HarmonicTest, ax: Axes | None = None) -> Axes:
    """The mean squared gradient against the step size, with bars of two standard errors.

    Points off the straight line show an anharmonic loss or noise that depends on the parameters.
    Points off FDR2's right side can only be the first.
    """
    checks.instance_of("test", test, HarmonicTest, "the result of fdr.harmonic_test")
    ax, (first, second) = axes_for(ax), colors(2)
    sizes, errors = np.asarray(test.step_sizes), 2 * np.asarray(test.gradient_square_se)
    points = ax.errorbar(sizes, test.gradient_square, errors, fmt="o", color=first, zorder=3)
    (right,) = ax.plot(sizes, test.harmonic, color=second)
    from_origin = np.pad(sizes, (1, 0)), np.pad(test.linear, (1, 0))
    (line,) = ax.plot(*from_origin, color=foreground(), linestyle=":")
    ax.set(xlabel="step size", ylabel="mean squared gradient")
    legend(ax, [(points[0], "measured"), (right, "FDR2's right side"), (line, "proportional")])
    return ax
