"""An experiment, built and checked in full before any of its work starts."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

import jaxrl_fluct as jf

from .. import checks
from ..model import Model
from ..model.coordinates import Coordinates
from ..model.survey import survey
from ..model.timeline import saved_steps
from .building import Builder
from .metrics import LastStep
from .schema import Experiment, Sensitivity, SolverName, Study, Sweep
from .settings import Tables, with_setting
from .spelling import unknown

# The command decides these, and the top of the file the rest, alike for every solver.
_OF_THE_COMMAND = ("model", "throw", "progress", "checkpoint", "checkpoint_seconds", "devices")
_SHARED = {"steps": "steps", "save_at": "save_at", "observable": "observable", "seed": "key"}
_PER_RUN = ("paths", "final", "quantiles", "average_from", "first_passage")
# The solvers that can refuse a model go first, so that a refusal wastes no simulation.
_LABELS: dict[SolverName, str] = {
    "predict": "prediction",
    "stationary": "stationary",
    "simulate": "simulation",
}


class Plan:
    """The work that `experiment` asks for. The files it names are found in `folder`.

    Attributes:
        coordinates: the names of the coordinates to report.
        tasks: a function that gives each result, under that result's label.
    """

    def __init__(
        self,
        experiment: Experiment,
        folder: Path,
        checkpoint: Path | None = None,
        checkpoint_seconds: float = 60.0,
        progress: bool | None = None,
    ) -> None:
        self.experiment, self._builder = experiment, Builder(folder)
        self._checkpoint, self._checkpoint_seconds = checkpoint, checkpoint_seconds
        self._progress = progress
        with self._precision():
            self.model = self._model(experiment.model)
            self._observable = self._checked_observable()
            self.coordinates = self._checked_coordinates()
            if experiment.steps is not None:
                saved_steps(experiment.steps, experiment.save_at)
            tasks = {
                _LABELS[name]: self._solve(name) for name in _LABELS if name in experiment.solvers
            }
            if experiment.sweep:
                tasks["sweep"] = self._sweep(experiment.sweep)
            if experiment.sensitivity:
                tasks["sensitivity"] = self._sensitivity(experiment.sensitivity)
        self.tasks = {label: self._precision()(task) for label, task in tasks.items()}

    def run(self) -> dict[str, Any]:
        """Every result, by its label. Unreliable ones are returned too, with `ok` false."""
        return {label: task() for label, task in self.tasks.items()}

    def _precision(self) -> Any:
        return jax.enable_x64(self.experiment.precision == "float64")

    def _model(self, table: Tables) -> Model:
        model = self._builder.object(table, "model")
        if not isinstance(model, Model):
            raise TypeError(
                f"[model] must be a Model, such as Learning, got {type(model).__name__}"
            )
        return model

    def _checked_observable(self) -> Any:
        observable = self._builder.value(self.experiment.observable, "observable")
        if isinstance(observable, str) and observable not in self.model.observables:
            raise unknown("observable", observable, self.model.observables, "the model")
        return observable

    def _checked_coordinates(self) -> tuple[str, ...]:
        names = Coordinates(self.model, survey(self.model), self._observable).names
        for name in self.experiment.coordinates or ():
            if name not in names:
                raise unknown("coordinate", name, names)
        return tuple(dict.fromkeys(self.experiment.coordinates or names))

    def _solve(self, name: SolverName) -> Callable[[], Any]:
        options = self._options(name, getattr(self.experiment, name), name)
        if name == "simulate":
            options |= self._long_work("simulation")
        return functools.partial(getattr(jf, name), self.model, throw=False, **options)

    def _sweep(self, sweep: Sweep) -> Callable[[], Any]:
        def build(**values: Any) -> Model:
            tables = {"model": self.experiment.model}
            for name, value in values.items():
                tables = with_setting(tables, name, value)
            return self._model(tables["model"])

        for name in sweep.grid:
            if name in (*_SHARED, "runs") and name not in self.experiment.model:
                raise ValueError(f"a sweep can vary only the model's settings, got {name!r}")
        # The sweep traces its values, which the model's own checks cannot see.
        for pick in (min, max):
            build(**{name: pick(values) for name, values in sweep.grid.items()})
        metric, options = self._study(sweep, "sweep")
        options |= self._long_work("sweep")
        task = functools.partial(jf.sweep, build, sweep.grid, metric=metric, **options)
        return (lambda: metric.labelled(task())) if isinstance(metric, LastStep) else task

    def _sensitivity(self, study: Sensitivity) -> Callable[[], Any]:
        metric, options = self._study(study, "sensitivity")
        options |= {"parameters": study.parameters, "progress": self._progress}
        named = metric.by_name if isinstance(metric, LastStep) else metric
        return functools.partial(jf.sensitivity, self.model, named, **options)

    def _study(self, study: Study, place: str) -> tuple[Any, dict[str, Any]]:
        """The metric, and the solver with its options. Those of its own section are inherited."""
        name, own = self.experiment.solver_of(study), study.model_extra or {}
        table = {**(getattr(self.experiment, name) or {}), **own}
        options = self._options(name, table, place, also_valid=list(type(study).model_fields))
        metric = self._builder.value(study.metric, f"{place}.metric")
        if not callable(metric):
            statistics = metric if isinstance(metric, list) else [metric]
            metric = LastStep(tuple(statistics), self.coordinates)
            options = {key: value for key, value in options.items() if key not in _PER_RUN}
            if "save_at" in options:
                options["save_at"] = [max(options["save_at"] or [options["steps"]])]
        return metric, {"solver": getattr(jf, name), **options}

    def _options(
        self, name: SolverName, table: Tables, place: str, also_valid: list[str] | None = None
    ) -> dict[str, Any]:
        """The arguments of a solver: those in `table`, and those from the top of the file."""
        solver, supplied = getattr(jf, name), (*_OF_THE_COMMAND, *_SHARED.values())
        parameters = inspect.signature(solver).parameters
        valid = [*(key for key in parameters if key not in supplied), *(also_valid or ())]
        for key in table:
            if key in Experiment.model_fields:
                raise ValueError(f"{key} belongs at the top of the file, not in [{place}]")
            if key not in valid:
                raise unknown("key", key, valid, f"[{place}]")
        if isinstance(table.get("method"), str):
            table = {**table, "method": {"type": table["method"]}}
        options = self._builder.arguments(solver, table, place, supplied=supplied)
        if "runs" in options:
            checks.as_count("runs", options["runs"], least=1)
        shared = {option: getattr(self.experiment, key) for key, option in _SHARED.items()}
        shared["observable"] = self._observable
        return options | {key: value for key, value in shared.items() if key in parameters}

    def _long_work(self, label: str) -> dict[str, Any]:
        file = self._checkpoint and self._checkpoint / f"{label}.npz"
        return {
            "checkpoint": file,
            "checkpoint_seconds": self._checkpoint_seconds,
            "progress": self._progress,
        }
