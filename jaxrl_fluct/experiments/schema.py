"""The layout of an experiment file. Keys that belong to a class or a solver are checked later."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import BeforeValidator, ConfigDict, Field

from . import catalogue
from .settings import Tables, with_setting, without_setting
from .spelling import unknown

SolverName = Literal["simulate", "predict", "stationary"]
SOLVERS: tuple[SolverName, ...] = ("simulate", "predict", "stationary")
MAX_GRID_VALUES = 100_000


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Count = Annotated[int, BeforeValidator(_whole), Field(ge=0)]
Number = Annotated[float, Field(allow_inf_nan=False)]


class _Table(pydantic.BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(table, dict) and cls.model_config.get("extra") == "forbid":
            for key in table:
                if key not in valid:
                    raise unknown("key", key, valid)
        return table


class Range(_Table):
    """`count` values, evenly spaced, or with `log` in even ratios. Both ends are included."""

    start: Number = Field(alias="from")
    stop: Number = Field(alias="to")
    count: Annotated[Count, Field(ge=1, le=MAX_GRID_VALUES)]
    log: bool = False

    def values(self) -> list[float]:
        if self.log and min(self.start, self.stop) <= 0:
            raise ValueError(f"a log range must be positive, got {self.start:g} to {self.stop:g}")
        return (np.geomspace if self.log else np.linspace)(
            self.start, self.stop, self.count
        ).tolist()


def _axis_values(axis: Any) -> Any:
    return Range.model_validate(axis).values() if isinstance(axis, dict) else axis


def _dotted(grid: Any) -> Any:
    """`grid` with TOML's nested reading of `learners.step_size = [...]` undone."""

    def entries(table: dict, prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            if isinstance(value, dict) and not {"from", "to", "count"} & set(value):
                yield from entries(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    return dict(entries(grid, "")) if isinstance(grid, dict) else grid


Axis = Annotated[list[Number], Field(min_length=1), BeforeValidator(_axis_values)]


class Study(_Table):
    """A metric of one solver's result. Further keys are options of that solver."""

    model_config = ConfigDict(extra="allow")

    solver: SolverName | None = None
    metric: Any = "total_variance"


class Sensitivity(Study):
    parameters: Annotated[list[str], BeforeValidator(_listed)] | None = None


class Sweep(Study):
    metric: Any = Field(default_factory=lambda: ["total_variance", "mean"])
    grid: Annotated[dict[str, Axis], Field(min_length=1), BeforeValidator(_dotted)]


class Experiment(_Table):
    """A model, and a section for each thing to do with it."""

    description: str = ""
    seed: Annotated[Count, Field(lt=2**63)] = 0
    precision: Literal["float32", "float64"] = "float32"
    steps: Count | None = None
    save_at: Annotated[list[Count], BeforeValidator(_listed)] | None = None
    observable: Any = None
    coordinates: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)] | None = None
    model: Tables
    simulate: Tables | None = None
    predict: Tables | None = None
    stationary: Tables | None = None
    sweep: Sweep | None = None
    sensitivity: Sensitivity | None = None

    @pydantic.model_validator(mode="after")
    def _check_work(self) -> Self:
        studies = [study for study in (self.sweep, self.sensitivity) if study]
        solvers = {*self.solvers, *map(self.solver_of, studies)}
        if not solvers:
            raise ValueError(
                "there is nothing to do: add [simulate], [predict], [stationary], [sweep] or "
                "[sensitivity]"
            )
        if self.steps is None and solvers != {"stationary"}:
            raise ValueError("steps is missing: give it at the top of the file, above any table")
        return self

    @property
    def solvers(self) -> list[SolverName]:
        """The solvers that have sections of their own."""
        return [name for name in SOLVERS if getattr(self, name) is not None]

    def solver_of(self, study: Study) -> SolverName:
        return study.solver or (self.solvers or SOLVERS)[0]


def read_experiment(
    path: Path, changes: Iterable[tuple[str, Any]] = (), removals: Iterable[str] = ()
) -> Experiment:
    """The experiment in `path`, less the settings in `removals`, with `(name, value)` changes."""
    tables = catalogue.read_tables(path)
    for name in removals:
        tables = without_setting(tables, name)
    for name, value in changes:
        tables = with_setting(tables, name, value, roots=Experiment.model_fields)
    try:
        return Experiment.model_validate(tables)
    except pydantic.ValidationError as error:
        raise ValueError(f"{path.name}: {_first_fault(error)}") from error


def _first_fault(error: pydantic.ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    if fault["type"] == "missing":
        return f"{place} is missing"
    if fault["type"] == "value_error":
        return f"{place and f'{place}: '}{fault.get('ctx', {})['error']}"
    is_table = fault["type"] in ("dict_type", "model_type")
    expected = "should be a table" if is_table else fault["msg"].partition(" ")[2]
    return f"{place} {expected}, got {fault['input']!r:.60}"
