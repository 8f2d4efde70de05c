"""What every result has: named moments, a verdict, and ways to print and export them."""

import csv
import dataclasses
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .. import checks
from .files import writing
from .reliability import Reason

if TYPE_CHECKING:
    import xarray as xr

# Past this many coordinates, solvers keep variances and leave `cov` as None.
MAX_COVARIANCE_SIZE = 64
_PRINTED_ROWS = 12
_CSV_DIMENSIONS = {"coordinate", "other", "level"}


def data(*dims: str, diagnostic: bool = False, **options: Any) -> Any:
    """An array field with these dimensions. A diagnostic keeps its values when `ok` is false."""
    return eqx.field(metadata={"dims": dims, "diagnostic": diagnostic}, kw_only=True, **options)


class Result(eqx.Module):
    """Moments of the coordinates `names`. Subclasses declare their arrays with `data`."""

    names: tuple[str, ...] = eqx.field(static=True)
    mean: eqx.AbstractVar[Float[Array, "... d"]]
    var: eqx.AbstractVar[Float[Array, "... d"]]
    cov: eqx.AbstractVar[Float[Array, "... d d"] | None]
    reason: eqx.AbstractVar[Int[Array, "..."]]

    @property
    def ok(self) -> Bool[Array, "..."]:
        """Whether the values can be trusted. `reason` and `problem` say why not."""
        return self.reason == int(Reason.OK)

    @property
    def std(self) -> Float[Array, "... d"]:
        return jnp.sqrt(jnp.maximum(self.var, 0))

    @property
    def problem(self) -> str:
        """The first fault and its remedy, or an empty string."""
        faults = np.argwhere(np.atleast_1d(self.reason))
        if not len(faults):
            return ""
        first, steps = tuple(faults[0]), getattr(self, "steps", None)
        step = None if steps is None else int(np.asarray(steps)[first])
        reason = Reason(int(np.atleast_1d(self.reason)[first]))
        if reason != Reason.INACCURATE:
            return reason.explain(step)
        worst = np.max(getattr(self, "error", np.nan))
        return f"{reason.explain(step)} (the best closure is up to {worst:.1%} off)"

    def index(self, name: str) -> int:
        """The position of the coordinate called `name`."""
        checks.one_of("name", name, self.names)
        return self.names.index(name)

    def dimensions(self) -> dict[str, tuple[str, ...]]:
        """The dimension names of each array that this result holds."""
        return {
            field.name: field.metadata["dims"]
            for field in dataclasses.fields(self)
            if "dims" in field.metadata and getattr(self, field.name) is not None
        }

    def is_diagnostic(self, name: str) -> bool:
        return self.__dataclass_fields__[name].metadata["diagnostic"]

    def labels(self) -> dict[str, Any]:
        """The labels along each dimension that has any."""
        return {"coordinate": list(self.names), "other": list(self.names)}

    def to_xarray(self) -> "xr.Dataset":
        """A labelled dataset of every array."""
        import xarray as xr

        dimensions = self.dimensions()
        arrays = {
            name: (dims, np.asarray(getattr(self, name))) for name, dims in dimensions.items()
        }
        arrays["ok"] = dimensions["reason"], np.asarray(self.ok)
        used = set(itertools.chain(*dimensions.values()))
        return xr.Dataset(arrays, {dim: row for dim, row in self.labels().items() if dim in used})

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a netCDF file, which `jaxrl_fluct.load` and xarray read."""
        from .storage import save

        save(path, self, overwrite=overwrite)

    def to_csv(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the statistics with a row for each saved step, in columns such as `mean(x)`."""
        dataset = self.to_xarray().drop_vars("steps", errors="ignore")
        dataset = dataset if "step" in dataset.dims else dataset.expand_dims("step")
        columns = {"step": dataset.step.values} if "step" in dataset.coords else {}
        for name, array in dataset.items():
            if array.dims[:1] == ("step",) and set(array.dims[1:]) <= _CSV_DIMENSIONS:
                labels = [dataset[dim].values.astype(str) for dim in array.dims[1:]]
                entries = itertools.product(*labels)
                # No header starts with a user's text, which a spreadsheet could run as a formula.
                headers = [f"{name}({'; '.join(entry)})" if entry else name for entry in entries]
                values = array.values.reshape(len(array), -1).T
                columns.update(zip(map(str, headers), values, strict=True))
        with (
            writing(path, overwrite) as draft,
            draft.open("w", newline="", encoding="utf-8") as file,
        ):
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])

    def __repr__(self) -> str:
        dims = self.dimensions()
        shapes = ", ".join(f"{name}{list(np.shape(getattr(self, name)))}" for name in dims)
        plain = isinstance(self.mean, np.ndarray | Array) and not checks.is_traced(self)
        if not plain or self.mean.ndim != len(dims["mean"]):
            return f"{type(self).__name__}({shapes})"
        verdict = [f"NOT OK: {self.problem}"] if self.problem else []
        lines = [self._headline(), *self._table(), *verdict, *self._notes(), f"arrays: {shapes}"]
        return "\n  ".join(lines)

    def _headline(self) -> str:
        return type(self).__name__

    def _notes(self) -> list[str]:
        return []

    def _table(self) -> list[str]:
        mean, std = (np.atleast_2d(values)[-1] for values in (self.mean, self.std))
        shown = self.names[:_PRINTED_ROWS]
        width = max(map(len, shown))
        rows = [f"{name:{width}} {mean[i]:12.6g} {std[i]:12.6g}" for i, name in enumerate(shown)]
        hidden = len(self.names) - len(shown)
        return [f"{'':{width}} {'mean':>12} {'std':>12}", *rows, *[f"and {hidden} more"][:hidden]]


class Trajectory(Result):
    """Moments at the saved `steps`. `cov` is None past 64 coordinates; `var` is always there."""

    steps: Int[Array, " S"] = data("step")
    mean: Float[Array, "S d"] = data("step", "coordinate")
    var: Float[Array, "S d"] = data("step", "coordinate")
    cov: Float[Array, "S d d"] | None = data("step", "coordinate", "other")
    reason: Int[Array, " S"] = data("step")

    def labels(self) -> dict[str, Any]:
        return {**super().labels(), "step": np.asarray(self.steps)}
