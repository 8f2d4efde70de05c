"""Lines and heat maps of a sweep."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import LogLocator, NullFormatter

from .. import checks
from .axes import axes_for, colors, foreground, legend, literal, shade

if TYPE_CHECKING:
    import xarray as xr

_MOST_LINES = 6


def sweep(
    dataset: "xr.Dataset",
    variable: str,
    ax: Axes | None = None,
    *,
    kind: str | None = None,
    log: bool = False,
    **selection: Any,
) -> Axes:
    """`variable` over the grid, with failed cells marked.

    Args:
        kind: "lines" or "heatmap". By default lines, unless there would be more than six.
        log: show the values on a logarithmic scale.
        selection: a label for each dimension to fix, such as `coordinate="row.Q[0]"`. Numbers
            pick the nearest, and `step` defaults to the last.
    """
    checks.one_of("variable", variable, list(dataset.data_vars))
    checks.one_of("kind", kind, [None, "lines", "heatmap"])
    if "step" in dataset[variable].dims:
        selection = {"step": dataset["step"].values[-1], **selection}
    for name, label in selection.items():
        checks.one_of("a selected dimension", name, list(dataset.dims))
        if isinstance(label, str):
            checks.one_of(name, label, dataset[name].values.tolist())
        is_measured = name in dataset.coords and not isinstance(label, str)
        dataset = dataset.sel({name: label}, method="nearest" if is_measured else None)
    values = dataset[variable]
    values = values.squeeze([dim for dim in values.dims[1:] if values.sizes[dim] == 1])
    if values.ndim not in (1, 2) or (kind == "heatmap" and values.ndim != 2):
        raise ValueError(
            f"{variable} must be left with {'two' if kind == 'heatmap' else 'one or two'} "
            f"dimensions, got {list(values.dims)}; select a label for the others"
        )
    values = values.sortby([dim for dim in values.dims if _is_numeric(values[dim])])
    ok = dataset["ok"].all([dim for dim in dataset["ok"].dims if dim not in values.dims])
    failed = (
        ~ok.broadcast_like(values)
        .sel({dim: values[dim] for dim in ok.dims})
        .transpose(*values.dims)
        .values
    )
    is_map = (
        values.ndim == 2 and _is_numeric(values[values.dims[1]]) and values.shape[1] > _MOST_LINES
    )
    draw = _heatmap if kind == "heatmap" or (kind is None and is_map) else _lines
    return draw(axes_for(ax), values, failed, log)


def _lines(ax: Axes, values: "xr.DataArray", failed: np.ndarray, log: bool) -> Axes:
    across, *series = values.dims
    x, columns = values[across].values, values.values.reshape(len(values), -1).T
    labels = [_label(series[0], value) for value in values[series[0]].values] if series else []
    lines = [
        ax.plot(x, column, marker="o" if len(x) <= 30 else None, color=color)[0]
        for column, color in zip(columns, colors(len(columns)), strict=True)
    ]
    ax.set(xlabel=literal(across), ylabel=literal(values.name), xscale=_scale(x))
    ax.set_yscale("log" if log else "linear")
    _label_plainly(ax.xaxis, x)
    shading = shade(ax, x, failed.reshape(len(x), -1).any(1))
    legend(ax, [*zip(lines, labels, strict=False), *([(shading, "failed")] if shading else [])])
    return ax


def _heatmap(ax: Axes, values: "xr.DataArray", failed: np.ndarray, log: bool) -> Axes:
    x, y = (values[dim].values for dim in values.dims)
    ax.set(xscale=_scale(x), yscale=_scale(y))
    corners = _edges(x), _edges(y)
    shown = np.ma.masked_where(failed.T, values.values.T)
    mesh = ax.pcolormesh(*corners, shown, norm="log" if log else None, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=literal(values.name))
    ax.set(xlabel=literal(values.dims[0]), ylabel=literal(values.dims[1]))
    _label_plainly(ax.xaxis, x)
    _label_plainly(ax.yaxis, y)
    if failed.any():
        style = {"facecolor": "none", "edgecolor": foreground(), "hatch": "///", "linewidth": 0}
        ax.add_patch(Rectangle((0, 0), 1, 1, transform=ax.transAxes, zorder=0, **style))
        legend(ax, [(Patch(**style), "failed")], loc="upper right", framealpha=1)
    return ax


def _label_plainly(axis: Axis, points: np.ndarray) -> None:
    """On a short logarithmic axis, Matplotlib's powers of ten overprint each other."""
    if axis.get_scale() == "log" and points.max() < 100 * points.min():
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def _is_numeric(axis: "xr.DataArray") -> bool:
    return np.issubdtype(axis.dtype, np.number)


def _label(dimension: Any, value: Any) -> str:
    return value if isinstance(value, str) else f"{dimension} = {value:g}"


def _scale(points: np.ndarray) -> str:
    """Logarithmic for a grid with a constant ratio."""
    is_geometric = len(points) > 2 and points.min() > 0
    return "log" if is_geometric and np.ptp(np.diff(np.log(points))) < 1e-4 else "linear"


def _edges(points: np.ndarray) -> np.ndarray:
    is_log = _scale(points) == "log"
    centres = np.log(points) if is_log else points.astype(float)
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if is_log else edges
