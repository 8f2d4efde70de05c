"""A whole covariance matrix at one step."""

import math

import numpy as np
from matplotlib.axes import Axes

from .. import checks
from ..results import Result, Trajectory
from . import series
from .axes import axes_for, literal
from .series import Names

_MOST_TICKS = 12


def covariance_matrix(
    result: Result,
    names: Names = None,
    *,
    step: int | None = None,
    correlation: bool = False,
    cmap: str = "RdBu_r",
    ax: Axes | None = None,
) -> Axes:
    """A heat map of the covariance at a saved `step`, by default the last, or when stationary.

    With `correlation`, entries are scaled to lie in [-1, 1], and constants are left blank.
    """
    checks.instance_of("result", result, Result, "the result of a solver")
    chosen, cov, ok = (
        series.positions(result, names),
        series.full_cov(result),
        np.asarray(result.ok),
    )
    title = "Stationary state"
    if isinstance(result, Trajectory):
        series.require_trajectory("result", result)
        row = series.row_at(result, step)
        cov, ok, title = cov[row], ok[row], f"Step {np.asarray(result.steps)[row]:,}"
    elif step is not None:
        raise ValueError(f"step must be left out for a stationary result, got {step}")
    matrix = cov[np.ix_(chosen, chosen)]
    if correlation:
        std = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), np.nan))
        matrix = matrix / np.outer(std, std)
    limit = 1.0 if correlation else np.abs(matrix[np.isfinite(matrix)]).max(initial=0) or 1.0

    ax = axes_for(ax)
    image = ax.imshow(matrix, cmap=cmap, vmin=-limit, vmax=limit, origin="upper")
    ax.figure.colorbar(image, ax=ax, label="correlation" if correlation else "covariance")
    ticks = range(0, len(chosen), math.ceil(len(chosen) / _MOST_TICKS))
    labels = [literal(result.names[chosen[tick]]) for tick in ticks]
    ax.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(ticks, labels)
    ax.grid(False)
    ax.set_title(title if ok else f"{title} (unreliable)")
    return ax
