"""The mean-field phase portrait, with the fluctuations about it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from .. import checks
from ..model import Model
from ..model.coordinates import Observable
from ..results import Simulation, Trajectory
from . import series
from .axes import axes_for, colors, foreground, legend, literal
from .series import Names

_STARTS_PER_SIDE = 5
_INNER_STARTS = [(0.15, 0.8), (0.75, 0.3), (0.35, 0.6), (0.55, 0.42)]
_MOST_DOTS = 1000
_PROBABILITIES = ("policies", "action_frequencies")


def phase_portrait(
    model: Model,
    steps: int,
    names: Names = None,
    *,
    observable: Observable = None,
    simulation: Simulation | None = None,
    prediction: Trajectory | None = None,
    at: Sequence[int] | None = None,
    spread: float = 2.0,
    limits: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Mean-field paths of `steps` steps, projected on two coordinates.

    The bold path is the model's own, and the faint ones start all over the plot.

    Args:
        names: the two coordinates. By default the first of each half: of each of two players.
        observable: as for the solvers. `simulation` and `prediction` must have used it too.
        simulation: drawn as its kept runs and its covariance ellipses.
        prediction: drawn as dashed ellipses, which are dotted where it is not `ok`.
        at: the saved steps at which to draw those. By default, the last.
        spread: the ellipses' radius, in standard deviations.
        limits: `((left, right), (bottom, top))`.
    """
    from ..prediction.mean_field import mean_field
    from .flow import paths_from, saved_along

    steps = checks.as_count("steps", steps, least=1)
    checks.require("spread", spread, lambda radius: radius > 0, "greater than 0")
    own = mean_field(model, steps, save_at=saved_along(steps), observable=observable, throw=False)
    pair = series.positions(own, [0, len(own.names) // 2] if names is None else names)
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(
            f"names must be two different coordinates, got {[own.names[i] for i in pair]}"
        )
    results = {"simulation": simulation, "prediction": prediction}
    results = {label: result for label, result in results.items() if result is not None}
    for label, result in results.items():
        series.require_trajectory(label, result)
        series.require_alike(own, result)
    if at is None:
        at = [min(np.asarray(result.steps)[-1] for result in results.values())] if results else []
    rows = {
        label: [series.row_at(r, step) for step in np.ravel(at).tolist()]
        for label, r in results.items()
    }
    path = np.where(np.asarray(own.ok)[:, None], np.asarray(own.mean)[:, pair], np.nan)
    if limits is None:
        limits = (
            [(0, 1)] * 2 if observable in _PROBABILITIES else _around(path, results, pair, spread)
        )
    limits = np.asarray(checks.as_floats("limits", limits), float)
    if limits.shape != (2, 2):
        raise ValueError(f"limits must be ((left, right), (bottom, top)), got shape {limits.shape}")
    flow = paths_from(model, steps, observable, pair, _starts(limits))

    ax = axes_for(ax)
    ax.set(xlim=limits[0], ylim=limits[1])
    ax.set(xlabel=literal(own.names[pair[0]]), ylabel=literal(own.names[pair[1]]))
    for each in flow:
        _draw_path(ax, each, alpha=0.35, linewidth=series.line_width(0.5))
    bold = _draw_path(ax, path, linewidth=series.line_width(1))
    ax.plot(*path[-1], "o", color=foreground(), markersize=4, zorder=4)
    entries: series.Entries = [(bold, "mean field")]
    for place, (step, color) in enumerate(zip(np.ravel(at), colors(np.size(at)), strict=True)):
        for label, result in results.items():
            ellipse = _draw_spread(ax, result, rows[label][place], pair, spread, color)
            fault = "" if np.asarray(result.ok)[rows[label][place]] else ", unreliable"
            entries.append((ellipse, f"{label}, step {step:,}{fault}"))
    legend(ax, entries)
    return ax


def _around(
    path: np.ndarray, results: dict[str, Any], pair: list[int], spread: float
) -> np.ndarray:
    """Limits that hold the path and the results' ellipses."""
    points = [path]
    for result in results.values():
        ok = np.asarray(result.ok)
        mean, var = (np.asarray(values)[ok][:, pair] for values in (result.mean, result.var))
        points += [mean + sign * spread * np.sqrt(var.clip(0)) for sign in (-1, 1)]
    low, high = (edge(np.concatenate(points), axis=0) for edge in (np.nanmin, np.nanmax))
    room = np.where(high > low, high - low, 1) / 4
    return np.stack([low - room, high + room], -1)


def _starts(limits: np.ndarray) -> np.ndarray:
    """Points just inside the edge of the plot, and a few within for orbits that never reach it."""
    along = (np.arange(_STARTS_PER_SIDE) + 0.5) / _STARTS_PER_SIDE
    side = np.array([(share, across) for across in (0.02, 0.98) for share in along])
    return limits[:, 0] + np.concatenate([side, side[:, ::-1], _INNER_STARTS]) * np.diff(limits).T


def _draw_path(ax: Axes, path: np.ndarray, **style: Any) -> Any:
    """A line, with an arrowhead a third of the way along."""
    style = {"color": foreground(), **style}
    [line] = ax.plot(*path.T, **style)
    travelled = np.nancumsum(
        np.linalg.norm(np.diff(ax.transLimits.transform(path), axis=0), axis=1)
    )
    if travelled[-1] > 0.02:
        place = np.searchsorted(travelled, travelled[-1] / 3)
        tip = path[place + 1]
        arrow = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0, **style}
        ax.annotate("", tuple(tip), tuple(0.99 * tip + 0.01 * path[place]), arrowprops=arrow)
    return line


def _draw_spread(
    ax: Axes, result: Trajectory, row: int, pair: list[int], spread: float, color: Any
) -> Ellipse:
    """The covariance ellipse at one saved step, over the runs that a simulation kept."""
    is_simulated = isinstance(result, Simulation)
    if is_simulated and result.paths is not None:
        dots = np.asarray(result.paths)[:_MOST_DOTS, row][:, pair]
        ax.scatter(*dots.T, s=5, color=color, alpha=0.35, linewidths=0, zorder=2)
    cov = np.nan_to_num(series.full_cov(result)[row][np.ix_(pair, pair)], posinf=0, neginf=0)
    variances, directions = np.linalg.eigh(cov)
    short, long = 2 * spread * np.sqrt(variances.clip(0))
    dashes = ":" if not np.asarray(result.ok)[row] else "-" if is_simulated else "--"
    ellipse = Ellipse(
        tuple(np.asarray(result.mean)[row, pair]),
        long,
        short,
        angle=np.degrees(np.arctan2(directions[1, 1], directions[0, 1])),
        fill=False,
        color=color,
        alpha=0.5 if is_simulated else 1,
        linestyle=dashes,
        linewidth=series.line_width(1.8 if is_simulated else 0.9),
        zorder=3,
    )
    ax.add_patch(ellipse)
    return ellipse
