"""Derivatives that sampling cannot see: no run takes an option whose probability is zero."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import eval_jaxpr
from jaxtyping import Array, ArrayLike, Float, Int

from ..model.smoothness import zero_with_derivative
from ..model.timeline import scan_saving
from .kernel import Job
from .sampling import SamplingDraw

_PROBED_RUNS = 64
# A probability that has merely rounded to zero moves far more slowly than this.
_NEGLIGIBLE_SLOPE = 1e-3


class _UnseenDraw(SamplingDraw):
    """Totals the probabilities that are zero, in place of the score."""

    def _choose(self, options: Float[Array, "... n"], logits: bool) -> Int[Array, "..."]:
        if not logits:
            self.log_probability += jnp.where(options <= 0, options, 0).sum().astype(self.dtype)
        return super()._choose(options, logits)

    def _score(self, log_probabilities: Array) -> None:
        pass


def unseen_guard(job: Job, steps: int) -> Float[Array, ""]:
    """Zero, with a NaN derivative for each number that would open an option no run can take."""
    probe = dataclasses.replace(job, sampler=_UnseenDraw)

    def zero_probabilities() -> Float[Array, ""]:
        tile = job.layout.over_runs(probe.begin)(jnp.arange(_PROBED_RUNS, dtype=jnp.uint32))
        last = np.array([steps], np.int32)
        tile, _ = scan_saving(probe.tile_mover(), lambda t, tile: None, tile, steps, last)
        return jnp.mean(jnp.asarray(tile.log_probability))

    # Traced numbers become the constants, even those that a user's closure holds.
    closed = jax.make_jaxpr(zero_probabilities)()

    def derivative(numbers: Sequence[Array], tangents: dict[int, Array]) -> ArrayLike:
        gradient = jax.grad(lambda *numbers: eval_jaxpr(closed.jaxpr, numbers)[0], list(tangents))
        slopes = gradient(*jax.lax.stop_gradient(numbers))
        return sum(
            (tangent * jnp.where(abs(slope) > _NEGLIGIBLE_SLOPE, jnp.nan, 0)).sum()
            for tangent, slope in zip(tangents.values(), slopes, strict=True)
        )

    return zero_with_derivative(derivative, closed.consts, job.dtype)
