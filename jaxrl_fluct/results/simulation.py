"""The result of a simulated ensemble."""

from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .base import Trajectory, data

if TYPE_CHECKING:
    import xarray as xr


class DominatedStatistic(UserWarning):
    """A few runs supply much of a variance, so it and its standard error are not dependable."""


class Simulation(Trajectory):
    """Sample moments over `runs` runs, with standard errors, and whatever else was asked for.

    `largest_share` is the part of each variance that its most extreme run supplies, and
    `dominated` marks where that is too large for the variance to be dependable.
    `stopping_times` and `first_passage` are -1 for a run that never got there.
    """

    runs: int = eqx.field(static=True, kw_only=True)
    mean_se: Float[Array, "S d"] = data("step", "coordinate")
    var_se: Float[Array, "S d"] = data("step", "coordinate")
    cov_se: Float[Array, "S d d"] | None = data("step", "coordinate", "other")
    largest_share: Float[Array, "S d"] = data("step", "coordinate", diagnostic=True)
    dominated: Bool[Array, "S d"] = data("step", "coordinate")
    paths: Float[Array, "kept S d"] | None = data("path", "step", "coordinate", default=None)
    quantiles: Float[Array, "S q d"] | None = data("step", "level", "coordinate", default=None)
    quantile_levels: tuple[float, ...] = eqx.field(static=True, default=())
    quantile_runs: int = eqx.field(static=True, default=0)
    final: Float[Array, "runs p"] | None = data("run", "parameter", default=None)
    final_names: tuple[str, ...] = eqx.field(static=True, default=())
    time_average: Float[Array, "runs d"] | None = data("run", "coordinate", default=None)
    stopping_times: Int[Array, " runs"] | None = data("run", default=None)
    first_passage: Int[Array, " runs"] | None = data("run", default=None)

    @property
    def passage_probability(self) -> Float[Array, " S"]:
        """The share of runs that have met the `first_passage` event by each saved step."""
        if self.first_passage is None:
            raise ValueError("no event was watched: pass first_passage=event to simulate")
        slots = jnp.searchsorted(self.steps, self.first_passage)
        slots = jnp.where(self.first_passage < 0, len(self.steps), slots)
        share = jnp.bincount(slots, length=len(self.steps) + 1)[:-1].cumsum() / self.runs
        # Counts have a derivative of zero, which is wrong. This gives them the diagnostic's NaN.
        return share + 0 * self.largest_share[:, 0]

    @property
    def passage_probability_se(self) -> Float[Array, " S"]:
        probability = self.passage_probability
        return jnp.sqrt(probability * (1 - probability) / self.runs)

    @property
    def dominance(self) -> str:
        """A description of the first sizeable variance that a few runs dominate, if any does."""
        # The last stragglers of a converging coordinate dominate a variance too small to matter.
        var = np.asarray(self.var)
        found = np.argwhere(np.asarray(self.dominated) & (var >= 0.05 * var.max(-1, keepdims=True)))
        if not len(found):
            return ""
        save, coordinate = found[0]
        return (
            f"a few runs dominate the variance of {self.names[coordinate]} at step "
            f"{np.asarray(self.steps)[save]}: one supplies "
            f"{np.asarray(self.largest_share)[save, coordinate]:.0%} of it; "
            "prefer quantiles or a bounded observable wherever `dominated` is true"
        )

    def labels(self) -> dict[str, Any]:
        extra = {"level": list(self.quantile_levels), "parameter": list(self.final_names)}
        return {**super().labels(), **extra}

    def to_xarray(self) -> "xr.Dataset":
        dataset = super().to_xarray()
        if self.first_passage is not None:
            for name in ("passage_probability", "passage_probability_se"):
                dataset[name] = "step", np.asarray(getattr(self, name))
        return dataset

    def _headline(self) -> str:
        return f"Simulation of {self.runs:,} runs, at step {np.asarray(self.steps)[-1]:,}"

    def _notes(self) -> list[str]:
        return list(filter(None, [self.dominance]))
