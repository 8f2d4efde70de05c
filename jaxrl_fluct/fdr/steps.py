"""What the scheduler learns from single steps: are they unstable, and are they being clipped?"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from .trees import dots, ratio

_SIZE_MEMORY, _JERK_MEMORY, _CLIPPING_MEMORY = 64, 32, 16
# Noise reverses and grows eight times running about once in 10^8 steps, even in one dimension.
_SWINGS_NEEDED = 8
# A quicker rescue needs changes of step this far above their mean square. One outlier makes two.
_OUTSIZED, _ERUPTIONS_NEEDED = 9, 3


class StepLog(NamedTuple):
    """The last step, and running means of recent ones. A jerk is a squared change of step."""

    length: Int[Array, ""]
    since_raise: Int[Array, ""]
    position: Float[Array, " watched"]
    proposal: Float[Array, " watched"]
    change: Float[Array, " watched"]
    factor: Float[Array, ""]  # by which the scale has changed since `proposal`
    typical: Float[Array, ""]  # the mean squared proposal
    typical_jerk: Float[Array, ""]
    proposed: Float[Array, ""]
    applied: Float[Array, ""]
    growth: Float[Array, ""]  # the last change's length over the one before
    swings: Int[Array, ""]  # in a row
    eruptions: Int[Array, ""]


def empty_log(position: Float[Array, " watched"]) -> StepLog:
    """The log before any step."""
    return StepLog(
        length=jnp.zeros((), jnp.int32),
        since_raise=jnp.zeros((), jnp.int32),
        position=jnp.copy(position),
        proposal=jnp.zeros_like(position),
        change=jnp.zeros_like(position),
        factor=jnp.ones((), position.dtype),
        typical=jnp.zeros((), position.dtype),
        typical_jerk=jnp.zeros((), position.dtype),
        proposed=jnp.zeros((), position.dtype),
        applied=jnp.zeros((), position.dtype),
        growth=jnp.zeros((), position.dtype),
        swings=jnp.zeros((), jnp.int32),
        eruptions=jnp.zeros((), jnp.int32),
    )


def record(log: StepLog, position: Array, target: Array) -> StepLog:
    """Note the `position` that the last proposal led to, and the `target` of the next."""
    proposal, last, moved = target - position, log.factor * log.proposal, position - log.position
    change = proposal - last
    energy, last_energy, jerk, last_jerk, distance, overlap, turn, jerk_turn = dots(
        *[(vector, vector) for vector in (proposal, last, change, log.change, moved)],
        *[(moved, last), (proposal, last), (change, log.change)],
    )
    # An oscillation shows in the changes of step long before it outgrows a steady drift.
    erupts = _swings(jerk_turn, jerk, last_jerk) & (jerk > _OUTSIZED * log.typical_jerk)

    # Clipping shortens a step and keeps its direction, which rules out a later change of sign.
    parallel = overlap > 0.75 * jnp.sqrt(last_energy) * jnp.sqrt(distance)
    applied, keep = jnp.where(parallel, overlap, last_energy), 1 - 1 / _CLIPPING_MEMORY

    length = jnp.minimum(log.length + 1, _SIZE_MEMORY)
    since_raise = jnp.minimum(log.since_raise + 1, _JERK_MEMORY)
    return StepLog(
        length=length,
        since_raise=since_raise,
        position=position,
        proposal=proposal,
        change=change,
        factor=jnp.ones_like(log.factor),
        typical=log.typical + (energy - log.typical) / length.astype(energy.dtype),
        typical_jerk=log.typical_jerk + (jerk - log.typical_jerk) / since_raise.astype(jerk.dtype),
        proposed=jnp.where(log.factor == 1, keep * log.proposed + last_energy, 0),
        applied=jnp.where(log.factor == 1, keep * log.applied + applied, 0),
        growth=jnp.sqrt(ratio(jerk, last_jerk)),
        swings=jnp.where(_swings(turn, energy, last_energy), log.swings + 1, 0),
        eruptions=jnp.where(erupts, log.eruptions + 1, 0),
    )


def is_unstable(log: StepLog) -> Bool[Array, ""]:
    """Whether the steps keep reversing and growing, as they do beyond the stable step size."""
    return (log.swings >= _SWINGS_NEEDED) | (log.eruptions >= _ERUPTIONS_NEEDED)


def applied_share(log: StepLog) -> Float[Array, ""]:
    """How much of the recent proposals survived whatever clipping follows the scheduler."""
    return ratio(log.applied, log.proposed, 1)


def rescale(log: StepLog, factor: Array) -> StepLog:
    """The log for proposals multiplied by `factor` from now on."""
    return log._replace(
        factor=factor,
        # An eruption after a raise must be measured against the calm just before it.
        since_raise=jnp.where(factor > 1, 0, log.since_raise),
        typical=factor**2 * log.typical,
        typical_jerk=factor**2 * log.typical_jerk,
        swings=jnp.where(is_unstable(log), 0, log.swings),
        eruptions=jnp.where(is_unstable(log), 0, log.eruptions),
    )


def _swings(product: Array, square: Array, last_square: Array) -> Bool[Array, ""]:
    """Whether a vector is longer than the last, and points back the other way."""
    return (square > last_square) & (product < -0.5 * jnp.sqrt(square) * jnp.sqrt(last_square))
