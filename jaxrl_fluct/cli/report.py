"""The tables and verdicts that `run` prints."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..experiments.agreement import TOLERANCE, agreement
from ..results import Prediction, Reason, Result, Simulation, Stationary
from .tables import number, print_table, with_error

if TYPE_CHECKING:
    import xarray as xr

_MOST_METRICS = 5


def print_report(
    name: str, description: str, results: dict[str, Any], coordinates: Sequence[str]
) -> bool:
    """Print `results`, as `Plan.run` labels them. Returns whether they can all be trusted."""
    print(f"{name}: {description}" if description else name)
    simulation, prediction = results.get("simulation"), results.get("prediction")
    faults = {label: part.problem for label, part in results.items() if isinstance(part, Result)}
    if simulation is not None or prediction is not None:
        _print_last_step(simulation, prediction, coordinates)
    if simulation is not None and prediction is not None:
        disagreement = _print_agreement(simulation, prediction)
        faults["prediction"] = faults["prediction"] or disagreement
    if simulation is not None:
        _print_runs(simulation, coordinates)
    if "stationary" in results:
        _print_stationary(results["stationary"], coordinates)
    if "sweep" in results:
        faults["sweep"] = _print_sweep(results["sweep"])
    if "sensitivity" in results:
        print(f"\n{results['sensitivity']}")
    for label, fault in faults.items():
        if fault:
            print(f"\nUNRELIABLE {label}: {fault}")
    if any("float64" in fault for fault in faults.values()):
        print("To run in float64, pass --set precision=float64.")
    return not any(faults.values())


def _print_last_step(
    simulation: Simulation | None, prediction: Prediction | None, coordinates: Sequence[str]
) -> None:
    either = simulation or prediction
    assert either is not None
    chosen = [either.index(name) for name in coordinates]
    means, stds, quantiles = {}, {}, {}
    if simulation is not None:
        mean, mean_se, var, var_se = (
            np.asarray(getattr(simulation, field))[-1, chosen]
            for field in ("mean", "mean_se", "var", "var_se")
        )
        std_se = np.divide(var_se, 2 * _std(var), out=np.zeros_like(var), where=var > 0)
        source = _marked("simulated", np.asarray(simulation.ok)[-1])
        means[f"mean\n{source}"] = list(map(with_error, mean, mean_se))
        stds[f"s.d.\n{source}"] = list(map(with_error, _std(var), std_se))
        for place, level in enumerate(simulation.quantile_levels):
            values = np.asarray(simulation.quantiles)[-1, place, chosen]
            quantiles[f"quantile\n{level:g}"] = list(map(number, values))
    if prediction is not None:
        is_sound = bool(np.asarray(prediction.ok)[-1])
        is_sound &= simulation is None or not agreement(simulation, prediction).disagrees[-1]
        source = _marked("predicted", is_sound)
        means[f"mean\n{source}"] = list(map(number, np.asarray(prediction.mean)[-1, chosen]))
        stds[f"s.d.\n{source}"] = list(map(number, _std(np.asarray(prediction.var)[-1, chosen])))
    runs = ""
    if simulation is not None and simulation.runs > 1:
        runs = f", over {simulation.runs:,} runs (standard errors in brackets)"
    title = f"At step {np.asarray(either.steps)[-1]:,}{runs}"
    print_table(title, {"": coordinates, **means, **stds, **quantiles})


def _print_agreement(simulation: Simulation, prediction: Prediction) -> str:
    """Print the prediction's error. Returns the fault if that is too large."""
    error, noise, _, disagrees = agreement(simulation, prediction)
    steps = np.asarray(simulation.steps)
    if np.isfinite(error[-1]) and simulation.runs > 1:
        worst = np.nanargmax(error)
        print(
            f"The covariance by {prediction.method} is {_percent(error[-1])} off the simulation.\n"
            f"Its largest error is {_percent(error[worst])}, at step {steps[worst]:,}, where "
            f"the sampling noise is {_percent(noise[worst])}."
        )
    if not disagrees.any():
        return ""
    return (
        f"it is more than {TOLERANCE:.0%} off the simulation at {disagrees.sum()} of {len(steps)} "
        f"saved steps (first at step {steps[disagrees][0]:,}); trust the simulation there"
    )


def _print_runs(simulation: Simulation, coordinates: Sequence[str]) -> None:
    kept = {"stopped": simulation.stopping_times, "met the event": simulation.first_passage}
    for verb, times in kept.items():
        if times is not None:
            times = np.asarray(times)[np.asarray(times) >= 0]
            after = f", after {times.mean():,.0f} steps on average" if len(times) else ""
            print(f"{len(times):,} of {simulation.runs:,} runs {verb}{after}.")
    shown = np.isin(simulation.names, coordinates)
    narrowed = dataclasses.replace(
        simulation,
        var=np.where(shown, simulation.var, 0),
        dominated=shown & np.asarray(simulation.dominated),
    )
    if narrowed.dominance:
        print(f"Note: {narrowed.dominance}.")


def _print_stationary(state: Stationary, coordinates: Sequence[str]) -> None:
    chosen = [state.index(name) for name in coordinates]
    columns = {
        "": coordinates,
        "mean": list(map(number, np.asarray(state.mean)[chosen])),
        "s.d.": list(map(number, _std(np.asarray(state.var)[chosen]))),
    }
    mark = "" if state.ok else " (UNRELIABLE)"
    print_table(f"Stationary state by {state.method}{mark}", columns)
    if state.stable:
        print(f"Relaxation time: {number(float(state.relaxation_time))} steps.")


def _print_sweep(sweep: "xr.Dataset") -> str:
    """Print a row for each cell. Returns the fault if any failed."""
    ok = sweep["ok"]
    places = np.indices(ok.shape).reshape(ok.ndim, -1)
    columns = {str(dim): sweep[dim].values[row] for dim, row in zip(ok.dims, places, strict=True)}
    for name, values in sweep.drop_vars(["ok", "reason"]).items():
        labels = itertools.product(*(sweep[dim].values for dim in values.dims[ok.ndim :]))
        for label, column in zip(labels, values.values.reshape(ok.size, -1).T, strict=True):
            columns["\n".join(map(str, [name, *label]))] = column
    shown = list(columns)[: ok.ndim + _MOST_METRICS]
    hidden = len(columns) - len(shown)
    title = f"Sweep of {ok.size:,} cells" + (
        f" ({hidden:,} more columns are saved)" if hidden else ""
    )
    print_table(title, {name: [f"{value:.5g}" for value in columns[name]] for name in shown})
    reasons = sweep["reason"].values[~ok.values]
    if not len(reasons):
        return ""
    return f"{len(reasons):,} of {ok.size:,} cells failed: {Reason(int(reasons[0])).explain()}"


def _marked(heading: str, is_sound: Any) -> str:
    return heading if is_sound else f"{heading}\nUNRELIABLE"


def _std(var: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(var < 0, np.nan, var))


def _percent(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction < 100 else f"{100 * fraction:.1e}%"
