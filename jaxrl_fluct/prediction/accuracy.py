"""Judging a closure against a small simulation, and trying better closures until one will do."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ..model.coordinates import Coordinates, named_leaves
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
# A coordinate is judged alone where the simulation knows its variance to this share.
_RESOLVED = 0.05


class Reference(NamedTuple):
    """Simulated moments with their squared standard errors, and the scale that errors are over.

    `spread` is the flattened covariance, or the variances when it is not kept. `floor` is the
    least scale of the whole, and `floors` that of each variance.
    """

    mean: Float[Array, "... d"]
    mean_noise: Float[Array, "... d"]
    spread: Float[Array, "... k"]
    spread_noise: Float[Array, "... k"]
    floor: Float[Array, "..."]
    floors: Float[Array, "... d"]
    fault: Int[Array, "..."]

    @property
    def var(self) -> Float[Array, "... d"]:
        return self._diagonal(self.spread)

    @property
    def trace(self) -> Float[Array, "..."]:
        return self.var.sum(-1)

    @property
    def scale(self) -> Float[Array, "..."]:
        return jnp.maximum(jnp.maximum(norm(self.spread), self.floor), self._rounding.sum(-1))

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
        """The largest relative error: of the covariance, the mean, or one coordinate alone."""

        def beyond_noise(gap: Array, noise: Array) -> Array:
            return jnp.sqrt(jnp.maximum((gap**2).sum(-1) - noise.sum(-1), 0))

        scale = self.scale[..., None]
        width = jnp.sqrt(jnp.maximum(self.trace[..., None], scale))
        gap = (spread_of(result.var, result.cov) - self.spread) / scale
        errors = [
            beyond_noise(gap, self.spread_noise / scale / scale),
            beyond_noise((result.mean - self.mean) / width, self.mean_noise / width**2),
            self._worst_coordinate(result),
        ]
        error = jnp.stack(errors).max(0)
        return jnp.where(jnp.isnan(error), jnp.inf, error)

    def _worst_coordinate(self, result: Any) -> Float[Array, "..."]:
        """Half the largest error of one variance or mean, which a wide coordinate cannot hide."""
        scales = jnp.maximum(jnp.maximum(self.var, self.floors), self._rounding)
        var_se = jnp.sqrt(self._diagonal(self.spread_noise))
        of_var = (abs(result.var - self.var) - 3 * var_se) / scales
        of_mean = (abs(result.mean - self.mean) - 3 * jnp.sqrt(self.mean_noise)) / jnp.sqrt(scales)
        # A variance of zero may only mean that no run has yet met a rare event.
        is_known = (var_se <= _RESOLVED * scales) & (self.var > self._rounding)
        return jnp.where(is_known, jnp.maximum(of_var, of_mean), 0).max(-1) / 2

    @property
    def _rounding(self) -> Float[Array, "... d"]:
        info = jnp.finfo(self.mean.dtype)
        return (1000 * info.eps * self.mean) ** 2 + info.tiny**0.5

    def _diagonal(self, spread: Float[Array, "... k"]) -> Float[Array, "... d"]:
        size = self.mean.shape[-1]
        return spread if spread.shape[-1] == size else spread[..., :: size + 1]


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


def least_scales(dynamics: Dynamics, coordinates: Coordinates) -> Float[np.ndarray, " d"]:
    """What each variance's error is measured against at the least: zero, unless it is an event."""
    if (observable := coordinates.observable) is None:
        return np.zeros(len(coordinates.names), coordinates.dtype)
    seen = eqx.filter_eval_shape(
        lambda *run: [leaf for _, leaf in named_leaves(observable(jnp.int32(0), *run))],
        dynamics.shapes.params,
        dynamics.shapes.state,
    )
    is_event = np.repeat([leaf.dtype == bool for leaf in seen], [leaf.size for leaf in seen])
    return (_EVENT_VARIANCE * is_event).astype(coordinates.dtype)
