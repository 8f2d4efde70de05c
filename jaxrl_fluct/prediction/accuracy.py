"""Judging a closure against a small simulation, and trying better closures until one will do."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ..model.coordinates import Coordinates
from ..results import Reason
from ..simulation.devices import is_tracing
from .dynamics import Dynamics, either, first_fault

Answer = TypeVar("Answer")
Carry = TypeVar("Carry")

# Users tend to pass small keys, and the check should not repeat their runs.
SEED = 1_732_050_807
# As shares of the tolerance: the noise aimed for, the most noise that still allows a verdict,
# and the error at which a better closure is tried.
WANTED_NOISE = 0.2
MOST_NOISE = 0.4
_GOOD_ENOUGH = 0.7
# An event is judged against at least this variance: a tenth of the most that it can have.
_EVENT_VARIANCE = 0.025


class Reference(NamedTuple):
    """Simulated moments with their squared standard errors, and the scale that errors are over.

    `spread` is the flattened covariance, or the variances when it is not kept.
    """

    mean: Float[Array, "... d"]
    mean_noise: Float[Array, "... d"]
    spread: Float[Array, "... k"]
    spread_noise: Float[Array, "... k"]
    trace: Float[Array, "..."]
    floor: Float[Array, "..."]
    fault: Int[Array, "..."]

    @property
    def scale(self) -> Float[Array, "..."]:
        info = jnp.finfo(self.mean.dtype)
        rounding = ((1000 * info.eps * self.mean) ** 2).sum(-1) + info.tiny**0.5
        return jnp.maximum(jnp.maximum(norm(self.spread), self.floor), rounding)

    @property
    def rank(self) -> Float[Array, "..."]:
        """How many directions share the variance."""
        return jnp.maximum((self.trace / self.scale) ** 2, 1)

    @property
    def uncertainty(self) -> Float[Array, "..."]:
        """The standard error of `error`. Noise in many directions is steady, and is subtracted."""
        noise = jnp.maximum(self.spread_noise.sum(-1) / self.rank, self.spread_noise.max(-1))
        return jnp.sqrt(noise) / self.scale

    def error(self, result: Any) -> Float[Array, "..."]:
        """The relative error of the covariance, or if larger, of the mean over the spread."""

        def beyond_noise(gap: Array, noise: Array) -> Array:
            return jnp.sqrt(jnp.maximum((gap**2).sum(-1) - noise.sum(-1), 0))

        scale = self.scale[..., None]
        width = jnp.sqrt(jnp.maximum(self.trace[..., None], scale))
        gap = (spread_of(result.var, result.cov) - self.spread) / scale
        error = jnp.maximum(
            beyond_noise(gap, self.spread_noise / scale / scale),
            beyond_noise((result.mean - self.mean) / width, self.mean_noise / width**2),
        )
        return jnp.where(jnp.isnan(error), jnp.inf, error)


class Verdict(NamedTuple):
    """The estimated error, the `Reason` that follows from it, and how much is left to gain."""

    error: Float[Array, "..."]
    reason: Int[Array, "..."]
    shortfall: Float[Array, ""]


@eqx.filter_jit
def judged(result: Any, reference: Reference, rtol: float) -> Verdict:
    """The verdict on a `Prediction` or a `Stationary`."""
    error, noise = lax.stop_gradient(reference.error(result)), reference.uncertainty
    # The simulation sees whatever jumps the closure cannot.
    fault = either(reference.fault, jnp.where(result.reason == Reason.NOT_SMOOTH, 0, result.reason))
    decisive = (noise <= MOST_NOISE * rtol) & (reference.fault == 0)
    faults = {
        Reason.INACCURATE: error > rtol + jnp.where(decisive, 0, 3 * noise),
        Reason.UNCHECKED: ~decisive,
    }
    reason = first_fault(faults, fault)
    excess = jnp.where(decisive, jnp.clip(error / rtol - _GOOD_ENOUGH, 0, 1), 0).max()
    return Verdict(error, reason, (decisive & (reason != 0)).sum() + excess / 2)


def best_of(
    attempts: Sequence[Callable[[], Answer]], reference: Reference, rtol: float
) -> tuple[Answer, Verdict, Int[Array, ""]]:
    """The first answer that is good enough, or else the best, with its verdict and position."""

    def attempted(position: int) -> tuple:
        answer = attempts[position]()
        return answer, judged(answer, reference, rtol), jnp.int32(position)

    def improved(best: tuple, position: int) -> tuple:
        new = attempted(position)
        better = new[1].shortfall < best[1].shortfall
        if not is_tracing():
            return new if better else best
        return jax.tree.map(lambda a, b: jnp.where(better, a, b), new, best)

    best = attempted(0)
    for position in range(1, len(attempts)):
        wanted = best[1].shortfall > 0
        if is_tracing():
            best = lax.cond(
                anywhere(wanted), lambda b, p=position: improved(b, p), lambda b: b, best
            )
        elif wanted:
            best = improved(best, position)
    return best


def repeat(
    unfinished: Callable[[Carry], Any], body: Callable[[Carry], Carry], carry: Carry
) -> Carry:
    """A while loop that stays in Python outside a trace, so that `body` may run on all cores."""
    if is_tracing():
        return lax.while_loop(unfinished, body, carry)
    while unfinished(carry):
        carry = body(carry)
    return carry


@jax.custom_batching.custom_vmap
def anywhere(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """`flag`, or under `vmap` whether it holds for any member. A `cond` on it can skip work."""
    return flag


@anywhere.def_vmap
def _any_member(size: int, batched: Any, flags: Bool[Array, " members"]) -> tuple[Array, bool]:
    return anywhere(flags.any()), False


def spread_of(var: Float[Array, "... d"], cov: Float[Array, "... d d"] | None) -> Array:
    return var if cov is None else cov.reshape(*var.shape[:-1], -1)


def norm(values: Float[Array, "... k"]) -> Float[Array, "..."]:
    return jnp.sqrt((values**2).sum(-1))


def least_scale(dynamics: Dynamics, coordinates: Coordinates) -> float:
    """What errors are measured against at the least: zero, unless all coordinates are events."""
    if coordinates.observable is None:
        return 0.0
    shapes = dynamics.shapes
    seen = eqx.filter_eval_shape(coordinates.observable, jnp.int32(0), shapes.params, shapes.state)
    are_events = all(jnp.issubdtype(jnp.result_type(leaf), bool) for leaf in jax.tree.leaves(seen))
    return _EVENT_VARIANCE if are_events else 0.0
