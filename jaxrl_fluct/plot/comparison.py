"""Simulation against prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .. import checks
from ..results import Trajectory
from . import series
from .axes import axes_for, foreground
from .series import Curves, Names, Pairs

_QUANTITIES = {"mean": "mean", "var": "variance", "std": "standard deviation", "cov": "covariance"}


def compare(
    simulation: Trajectory,
    prediction: Trajectory,
    statistic: str = "var",
    names: Names | Pairs = None,
    *,
    unreliable: Any = None,
    labels: tuple[str, str] = ("simulation", "prediction"),
    ax: Axes | None = None,
) -> Axes:
    """One `statistic` of two results over time: the first in broad lines, the second dashed.

    Args:
        statistic: "mean", "var", "std" or "cov".
        names: the coordinates to draw, or for "cov" pairs of them.
        unreliable: a flag for each step of `prediction`, to shade besides those that are not `ok`.
        labels: what the legend calls the two results.
    """
    series.require_trajectory("simulation", simulation)
    series.require_trajectory("prediction", prediction)
    checks.one_of("statistic", statistic, _QUANTITIES)
    series.require_alike(simulation, prediction)
    steps, faults = np.asarray(prediction.steps), ~np.asarray(prediction.ok)
    if unreliable is not None and np.shape(unreliable) != steps.shape:
        raise ValueError(f"unreliable must have shape {steps.shape}, got {np.shape(unreliable)}")
    simulated, predicted = (_curves(r, statistic, names) for r in (simulation, prediction))
    faults = faults | (unreliable is not None and np.asarray(unreliable, bool))
    sound = np.asarray(simulation.ok)
    faults |= np.interp(steps, simulation.steps, ~sound) > 0

    ax, scale = axes_for(ax), 1 if len(simulated.labels) <= 12 else 0.5
    broad: dict[str, Any] = {"linewidth": series.line_width(2.4 * scale), "alpha": 0.4}
    dashed: dict[str, Any] = {"linewidth": series.line_width(0.9 * scale), "linestyle": "--"}
    if len(steps) == 1:
        dashed["marker"] = "x"
    series.draw_lines(ax, simulation.steps, simulated.values, **broad)
    series.draw_lines(ax, steps, predicted.values, **dashed)
    trusted = np.concatenate([simulated.values[sound], predicted.values[~faults]])
    series.fit_height(ax, trusted, np.concatenate([simulated.values, predicted.values]))
    keys = [Line2D([], [], color=foreground(), **style) for style in (broad, dashed)]
    styles: series.Entries = list(zip(keys, labels, strict=True))
    return series.finish(ax, steps, faults, _QUANTITIES[statistic], simulated.labels, styles)


def _curves(result: Trajectory, statistic: str, names: Any) -> Curves:
    if statistic == "cov":
        return series.covariance_curves(result, names)
    if statistic == "std":
        labels, variances = series.curves(result, "var", names)
        return Curves(labels, np.sqrt(np.where(variances < 0, np.nan, variances)))
    return series.curves(result, statistic, names)
