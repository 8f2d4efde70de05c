"""Choosing which curves of a result to draw, and saying which is which."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D

from .. import checks
from ..results import Result, Trajectory
from .axes import colors, cycle_colors, legend, literal, shade

Name = str | int
Names = Name | Sequence[Name] | None
Pairs = Sequence[tuple[Name, Name]] | None
Entries = list[tuple[Artist, str]]

_COLORBAR_TICKS = 6


class Curves(NamedTuple):
    """A column of `values` for each of the `labels`."""

    labels: list[str]
    values: np.ndarray


def require_trajectory(argument: str, result: Any) -> None:
    checks.instance_of(argument, result, Trajectory, "a simulation or a prediction")
    if np.ndim(result.mean) != 2:
        raise ValueError(
            f"{argument} must be one result, got a batch with means of shape {result.mean.shape}"
        )


def require_alike(first: Result, second: Result) -> None:
    if first.names != second.names:
        raise ValueError(
            "all that is drawn must have the same coordinates, so use one observable throughout; "
            f"got {list(first.names[:3])} and {list(second.names[:3])} first"
        )


def row_at(result: Trajectory, step: int | None) -> int:
    """The position of `step` among the saved steps. None means the last."""
    steps = np.asarray(result.steps)
    row = len(steps) - 1 if step is None else int(np.abs(steps - step).argmin())
    if step is not None and steps[row] != step:
        raise ValueError(f"step must be a saved step, got {step}; the nearest is {steps[row]}")
    return row


def positions(result: Result, names: Names) -> list[int]:
    """Where the coordinates `names` are. Each is a name or a position, and None means all."""
    if names is None:
        return list(range(len(result.names)))
    listed = [names] if isinstance(names, str | int | np.integer) else list(names)
    if not listed:
        raise ValueError("names must hold at least one coordinate, got none")
    last = len(result.names) - 1
    return [
        result.index(name) if isinstance(name, str) else checks.as_count("names", name, most=last)
        for name in listed
    ]


def curves(result: Trajectory, field: str, names: Names) -> Curves:
    """The chosen coordinates of an array such as `mean`, whose last axis is the coordinate."""
    chosen = positions(result, names)
    values = np.asarray(getattr(result, field))[..., chosen]
    return Curves([result.names[i] for i in chosen], values)


def covariance_curves(result: Trajectory, pairs: Pairs) -> Curves:
    """The covariance of each pair of coordinates over time. By default, every variance."""
    if pairs is None:
        return curves(result, "var", None)
    if not len(pairs) or any(isinstance(p, str) or np.shape(p) != (2,) for p in pairs):
        raise ValueError(f"pairs must be a list of pairs of coordinates, got {pairs!r:.60}")
    labels, columns = [], []
    for pair in pairs:
        i, j = positions(result, pair)
        labels.append(result.names[i] if i == j else f"{result.names[i]}, {result.names[j]}")
        columns.append(np.asarray(result.var)[:, i] if i == j else full_cov(result)[:, i, j])
    return Curves(labels, np.stack(columns, -1))


def full_cov(result: Result) -> np.ndarray:
    if result.cov is None:
        raise ValueError(
            f"a result with {len(result.names)} coordinates keeps only variances; "
            "use an observable with fewer to get covariances"
        )
    return np.asarray(result.cov)


def draw_lines(ax: Axes, steps: Any, values: np.ndarray, **style: Any) -> list[Line2D]:
    """A line for each column of `values`, in that column's colour."""
    style = {"marker": "o", **style} if len(steps) == 1 else style
    return [
        ax.plot(np.asarray(steps), column, **{"color": color, **style})[0]
        for column, color in zip(values.T, colors(values.shape[-1]), strict=True)
    ]


def fit_height(ax: Axes, trusted: np.ndarray, drawn: np.ndarray) -> None:
    """Keep the `trusted` values readable where others that are `drawn` have run away."""
    trusted, drawn = trusted[np.isfinite(trusted)], drawn[np.isfinite(drawn)]
    if ax.get_yscale() != "linear" or not trusted.size or not np.ptp(trusted):
        return
    low, high, room = trusted.min(), trusted.max(), 0.5 * np.ptp(trusted)
    if drawn.min() < low - room or drawn.max() > high + room:
        ax.set_ylim(
            max(low - room, drawn.min() - room / 10), min(high + room, drawn.max() + room / 10)
        )


def finish(
    ax: Axes,
    steps: Any,
    unreliable: Any,
    quantity: str,
    labels: list[str],
    styles: Entries | None = None,
) -> Axes:
    """Label the axes, shade the `unreliable` steps, and add a key to the colours and `styles`."""
    shading = shade(ax, steps, unreliable)
    ax.set(xlabel="step", ylabel=quantity)
    ax.margins(x=0)
    if ax.get_xscale() == "linear":
        ax.locator_params("x", integer=True)
    entries = [*_color_key(ax, labels), *(styles or [])]
    legend(ax, entries + ([(shading, "unreliable")] if shading else []))
    return ax


def _color_key(ax: Axes, labels: list[str]) -> Entries:
    """Legend entries for a few curves. Many get a colour bar, as a legend would hide them."""
    palette = colors(len(labels))
    if len(labels) <= len(cycle_colors()):
        return [(Line2D([], [], color=c), label) for c, label in zip(palette, labels, strict=True)]
    tag = f"colours of {id(ax)}"
    if any(other.get_gid() == tag for other in ax.figure.axes):
        return []
    ramp = ScalarMappable(Normalize(-0.5, len(labels) - 0.5), ListedColormap(palette))
    ticks = np.unique(np.linspace(0, len(labels) - 1, _COLORBAR_TICKS).round().astype(int))
    bar = ax.figure.colorbar(ramp, ax=ax)
    bar.ax.set_gid(tag)
    bar.set_ticks(ticks.tolist(), labels=[literal(labels[i]) for i in ticks])
    return []


def line_width(scale: float) -> float:
    """`scale` times the style's line width."""
    return scale * mpl.rcParams["lines.linewidth"]
