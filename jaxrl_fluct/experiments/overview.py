"""One figure for all the results of an experiment."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .. import plot
from ..plot.axes import literal, shared_legend
from .agreement import agreement

Panel = tuple[str, Callable[..., Any]]

_COLUMNS = 3
_PANEL_INCHES = (4.0, 3.5)
_MOST_PANELS = 6


def overview(results: dict[str, Any], coordinates: Sequence[str]) -> Figure:
    """A panel for each thing that `results`, as `Plan.run` labels them, can show."""
    over_time, others = list(_over_time(results, coordinates)), list(_others(results, coordinates))
    rows = [over_time, *(others[i : i + _COLUMNS] for i in range(0, len(others), _COLUMNS))]
    rows = [row for row in rows if row]
    columns = max(map(len, rows))
    size = _PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * len(rows)
    figure = Figure(figsize=size, layout="constrained")
    for row, strip in zip(rows, figure.subfigures(len(rows), squeeze=False).flat, strict=True):
        axes = [strip.add_subplot(1, columns, place + 1) for place in range(len(row))]
        for ax, (title, draw) in zip(axes, row, strict=True):
            draw(ax=ax)
            ax.set_title(literal(title))
        if row is over_time:
            shared_legend(strip, axes)
    return figure


def _over_time(results: dict[str, Any], names: Sequence[str]) -> Iterator[Panel]:
    simulation, prediction = results.get("simulation"), results.get("prediction")
    if simulation is not None and simulation.paths is not None:
        yield "Single runs", partial(plot.paths, simulation, names)
    if simulation is not None and prediction is not None:
        *_, mean_is_off, is_off = agreement(simulation, prediction)
        compare = partial(plot.compare, simulation, prediction, names=names)
        yield f"Mean of {simulation.runs:,} runs", partial(compare, "mean", unreliable=mean_is_off)
        yield "Fluctuations", partial(compare, "var", unreliable=is_off)
    elif (result := simulation or prediction) is not None:
        source = "Predicted mean" if simulation is None else f"Mean of {simulation.runs:,} runs"
        band = "quantiles" if len(getattr(result, "quantile_levels", ())) > 1 else 1.0
        yield source, partial(plot.mean, result, names, band=band)
        if len(result.steps) > 1:
            yield "Fluctuations", partial(_variances, result, names)


def _variances(result: Any, names: Sequence[str], ax: Any) -> Any:
    plot.covariance(result, [(name, name) for name in names], ax=ax).set_ylabel("variance")
    return ax


def _others(results: dict[str, Any], names: Sequence[str]) -> Iterator[Panel]:
    simulation = results.get("simulation")
    if simulation is not None and {"stopping_times", "first_passage"} & {*simulation.dimensions()}:
        yield "Waiting times", partial(plot.waiting_times, simulation)
    if "stationary" in results:
        yield "Stationary state", partial(plot.covariance_matrix, results["stationary"], names)
    if "sweep" in results:
        yield from itertools.islice(_of_sweep(results["sweep"]), _MOST_PANELS)
    if "sensitivity" in results:
        for metric in results["sensitivity"].metrics[:_MOST_PANELS]:
            yield "Sensitivity", partial(plot.sensitivity, results["sensitivity"], metric=metric)


def _of_sweep(sweep: Any) -> Iterator[Panel]:
    """Each variable over its first two dimensions, with a panel for each place along the rest."""
    for name, values in sweep.drop_vars(["ok", "reason"]).items():
        rest = values.dims[2:]
        for place in np.ndindex(values.shape[2:]):
            part = sweep.isel(dict(zip(rest, place, strict=True)))
            labels = [sweep[dim].values[i] for dim, i in zip(rest, place, strict=True)]
            title = ", ".join(
                label if isinstance(label, str) else f"{dim} = {label:.4g}"
                for dim, label in zip(rest, labels, strict=True)
            )
            yield title or "Sweep", partial(plot.sweep, part, name)
