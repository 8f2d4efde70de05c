"""What `sensitivity` and `tune` return."""

from typing import TYPE_CHECKING

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float

from ..model import Model

if TYPE_CHECKING:
    import xarray as xr

# An estimate within this many standard errors of zero is drowned in its own noise. At two, a
# table of fifty parameters without effect would be expected to show two or three with one.
_RESOLVING_ERRORS = 3
_PRINTED_ROWS = 20


class Sensitivity(eqx.Module):
    """The derivative of each metric with respect to each parameter, at the values `at`.

    `table["temperature"]` gives the derivatives for the one parameter whose name ends so.
    """

    metrics: tuple[str, ...] = eqx.field(static=True)
    parameters: tuple[str, ...] = eqx.field(static=True)
    value: Float[np.ndarray, " m"]
    at: Float[np.ndarray, " p"]
    derivative: Float[np.ndarray, "m p"]
    derivative_se: Float[np.ndarray, "m p"] | None
    by_differences: Bool[np.ndarray, " p"]

    @property
    def elasticity(self) -> Float[np.ndarray, "m p"]:
        """The percentage change of a metric for one percent of a parameter."""
        return self.derivative * self._relative

    @property
    def elasticity_se(self) -> Float[np.ndarray, "m p"] | None:
        return None if self.derivative_se is None else self.derivative_se * abs(self._relative)

    @property
    def resolved(self) -> Bool[np.ndarray, "m p"]:
        """False where an estimate failed, or is within three standard errors of zero."""
        noise = 0 if self.derivative_se is None else _RESOLVING_ERRORS * self.derivative_se
        return abs(self.derivative) >= noise

    def ranking(self, metric: int = 0) -> list[int]:
        """The parameters' positions, by falling size of elasticity and then of derivative."""
        sizes = np.nan_to_num(
            abs(np.stack([self.derivative, self.elasticity])[:, metric]), posinf=0
        )
        return np.lexsort(-sizes).tolist()

    def __getitem__(self, name: str) -> Float[np.ndarray, " m"]:
        found = [i for i, full in enumerate(self.parameters) if f".{full}".endswith(f".{name}")]
        if len(found) != 1:
            raise KeyError(f"{name!r} must end exactly one of {', '.join(self.parameters)}")
        return self.derivative[:, found[0]]

    def to_xarray(self) -> "xr.Dataset":
        """A labelled dataset, which `jaxrl_fluct.save` can store."""
        import xarray as xr

        tables = "derivative", "derivative_se", "elasticity", "elasticity_se", "resolved"
        dims = dict.fromkeys(tables, ("metric", "parameter"))
        dims |= {"value": ("metric",), "at": ("parameter",), "by_differences": ("parameter",)}
        arrays = {name: (own, getattr(self, name)) for name, own in dims.items()}
        return xr.Dataset(
            {name: array for name, array in arrays.items() if array[1] is not None},
            {"metric": list(self.metrics), "parameter": list(self.parameters)},
        )

    def __repr__(self) -> str:
        if not isinstance(self.derivative, np.ndarray):
            return super().__repr__()
        return "\n".join(line for m in range(len(self.metrics)) for line in self._lines(m))

    @property
    def _relative(self) -> Float[np.ndarray, "m p"]:
        return self.at / np.where(self.value == 0, np.nan, self.value)[:, None]

    def _lines(self, metric: int) -> list[str]:
        shown = self.ranking(metric)[:_PRINTED_ROWS]
        width = max(len(self.parameters[i]) for i in shown)
        lines = [
            f"Sensitivity of {self.metrics[metric]} = {self.value[metric]:.6g}",
            f"  {'':{width}} {'at':>10} {'derivative':>12} {'':11} {'elasticity':>10}",
        ]
        for i in shown:
            slope, errors = self.derivative[metric, i], self.derivative_se
            error = "" if errors is None else f"+- {errors[metric, i]:.2g}"
            doubt = "drowned in noise" if np.isfinite(slope) else "the solver failed"
            notes = ["by differences"] * bool(self.by_differences[i])
            notes += [doubt] * (not self.resolved[metric, i])
            lines.append(
                f"  {self.parameters[i]:{width}} {self.at[i]:10.4g} {slope:12.4g} {error:11} "
                f"{self.elasticity[metric, i] + 0:10.3g}  {', '.join(notes)}".rstrip()
            )
        hidden = len(self.parameters) - len(shown)
        return lines + [f"  and {hidden} smaller"][:hidden]


class Tuning(eqx.Module):
    """The tuned `model`, from iteration `chosen`, and the metric and values at every iteration.

    `history` is NaN where the solver failed.
    """

    model: Model
    parameters: tuple[str, ...] = eqx.field(static=True)
    history: Float[np.ndarray, " iterations"]
    values: Float[np.ndarray, "iterations p"]
    chosen: int = eqx.field(static=True)

    def to_xarray(self) -> "xr.Dataset":
        """The history as a labelled dataset."""
        import xarray as xr

        values = ("iteration", "parameter"), self.values
        arrays = {"history": ("iteration", self.history), "value": values}
        labels = {"iteration": np.arange(len(self.history)), "parameter": list(self.parameters)}
        return xr.Dataset(arrays, labels, {"chosen": self.chosen})

    def __repr__(self) -> str:
        changes = zip(self.parameters, self.values[0], self.values[self.chosen], strict=True)
        lines = [
            f"Tuning of the metric from {self.history[0]:.6g} to {self.history[self.chosen]:.6g}"
        ]
        return "\n  ".join(
            lines + [f"{name}: {old:.4g} -> {new:.4g}" for name, old, new in changes]
        )
