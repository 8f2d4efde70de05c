"""One simulation or prediction over time."""

import numpy as np
from matplotlib.axes import Axes

from .. import checks
from ..results import Simulation, Trajectory
from . import series
from .axes import axes_for, colors
from .series import Names, Pairs

# More lines than this hide one another.
_MOST_LINES = 200
_CURVE_POINTS = 2000


def paths(
    simulation: Simulation, names: Names = None, *, count: int | None = None, ax: Axes | None = None
) -> Axes:
    """The first `count` runs that `simulate(..., paths=n)` kept, a colour for each coordinate.

    `names` is one coordinate or several, by name or position.
    """
    checks.instance_of("simulation", simulation, Simulation, "the result of simulate")
    series.require_trajectory("simulation", simulation)
    if simulation.paths is None:
        raise ValueError("the simulation kept no runs: pass paths=10, say, to simulate")
    labels, runs = series.curves(simulation, "paths", names)
    most = max(1, _MOST_LINES // len(labels)) if count is None else count
    runs, ax = runs[: checks.as_count("count", most, least=1)], axes_for(ax)
    faint = {"linewidth": series.line_width(0.6), "alpha": max(0.15, len(runs) ** -0.5)}
    for run in runs:
        series.draw_lines(ax, simulation.steps, run, **(faint if len(runs) > 1 else {}))
    return series.finish(ax, simulation.steps, _faults(simulation), "value", labels)


def mean(
    result: Trajectory, names: Names = None, *, band: float | str = 1.0, ax: Axes | None = None
) -> Axes:
    """The mean of each coordinate, in a band of `band` standard deviations to either side.

    With `band="quantiles"`, it spans the outermost quantiles that a simulation kept.
    """
    series.require_trajectory("result", result)
    labels, centre = series.curves(result, "mean", names)
    low, high, quantity = _band(result, names, centre, band)
    ax = axes_for(ax)
    _draw_bands(ax, result.steps, low, high)
    series.draw_lines(ax, result.steps, centre)
    edges = np.stack([low, high], 1)
    series.fit_height(ax, edges[~_faults(result)], edges)
    return series.finish(ax, result.steps, _faults(result), quantity, labels)


def covariance(result: Trajectory, pairs: Pairs = None, *, ax: Axes | None = None) -> Axes:
    """The covariance of each of the `pairs` of coordinates. By default, every variance."""
    series.require_trajectory("result", result)
    labels, values = series.covariance_curves(result, pairs)
    ax = axes_for(ax)
    series.draw_lines(ax, result.steps, values)
    series.fit_height(ax, values[~_faults(result)], values)
    quantity = "variance" if pairs is None else "covariance"
    return series.finish(ax, result.steps, _faults(result), quantity, labels)


def waiting_times(simulation: Simulation, *, ax: Axes | None = None) -> Axes:
    """The share of runs that have stopped, or met the `first_passage` event, by each step."""
    checks.instance_of("simulation", simulation, Simulation, "the result of simulate")
    kept = {"stopped": simulation.stopping_times, "met the event": simulation.first_passage}
    kept = {label: np.asarray(times) for label, times in kept.items() if times is not None}
    if not kept:
        raise ValueError("the simulation has no times: give the model done, or pass first_passage")
    happened = [np.sort(times[times >= 0]) for times in kept.values()]
    last = max(times.max(initial=0) for times in happened) or np.asarray(simulation.steps)[-1]
    steps = np.unique(np.linspace(0, last, _CURVE_POINTS).round())
    shares = [np.searchsorted(times, steps, "right") / simulation.runs for times in happened]
    ax = axes_for(ax)
    series.draw_lines(ax, steps, np.stack(shares, -1), drawstyle="steps-post")
    ax.set_ylim(-0.02, 1.02)
    faults = np.interp(steps, simulation.steps, _faults(simulation)) > 0
    return series.finish(ax, steps, faults, "share of runs", list(kept))


def _draw_bands(ax: Axes, steps: object, low: np.ndarray, high: np.ndarray) -> None:
    """A band between each pair of columns, or error bars if there is only one step."""
    steps, count = np.asarray(steps), low.shape[-1]
    for below, above, color in zip(low.T, high.T, colors(count), strict=True):
        if len(steps) == 1:
            ax.vlines(steps, below, above, color=color)
        else:
            alpha = min(0.2, 3 / count)
            ax.fill_between(steps, below, above, color=color, alpha=alpha, linewidth=0)


def _band(
    result: Trajectory, names: Names, centre: np.ndarray, band: float | str
) -> tuple[np.ndarray, np.ndarray, str]:
    if band == "quantiles":
        levels = getattr(result, "quantile_levels", ())
        if len(levels) < 2:
            raise ValueError('band="quantiles" needs a simulation with quantiles=[0.05, 0.95], say')
        values = series.curves(result, "quantiles", names).values
        quantity = f"mean, quantiles {min(levels):g} to {max(levels):g}"
        return values[:, np.argmin(levels)], values[:, np.argmax(levels)], quantity
    if isinstance(band, str) or not band >= 0:
        raise ValueError(f'band must be a number of at least 0 or "quantiles", got {band!r}')
    spread = band * np.sqrt(series.curves(result, "var", names).values.clip(0))
    return centre - spread, centre + spread, f"mean ± {band:g} s.d." if band else "mean"


def _faults(result: Trajectory) -> np.ndarray:
    return ~np.asarray(result.ok)
