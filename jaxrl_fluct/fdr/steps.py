"""What the scheduler learns from single steps: are they unstable, and are they being clipped?"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from .trees import ratio

_SIZE_MEMORY, _CLIPPING_MEMORY = 64, 16
# Noise reverses and grows eight times running about once in 10^8 steps, even in one dimension.
_EVIDENCE_NEEDED = 8
# A reversal this much above the typical squared step counts three times, for a quicker rescue.
_OUTSIZED = 9


class StepLog(NamedTuple):
    """The last step, and running means of recent ones."""

    length: Int[Array, ""]
    position: Float[Array, " watched"]
    proposal: Float[Array, " watched"]
    typical: Float[Array, ""]  # the mean squared proposal
    proposed: Float[Array, ""]
    applied: Float[Array, ""]
    growth: Float[Array, ""]  # the last proposal's length over the one before
    evidence: Int[Array, ""]  # of instability


def empty_log(position: Float[Array, " watched"]) -> StepLog:
    """The log before any step."""
    return StepLog(
        length=jnp.zeros((), jnp.int32),
        position=jnp.copy(position),
        proposal=jnp.zeros_like(position),
        typical=jnp.zeros((), position.dtype),
        proposed=jnp.zeros((), position.dtype),
        applied=jnp.zeros((), position.dtype),
        growth=jnp.zeros((), position.dtype),
        evidence=jnp.zeros((), jnp.int32),
    )


def record(log: StepLog, position: Array, proposal: Array) -> StepLog:
    """Note where the last proposal led, and the next one."""
    energy, last_energy = jnp.sum(proposal**2), jnp.sum(log.proposal**2)
    last_length, moved = jnp.sqrt(last_energy), position - log.position

    # Clipping shortens a step and keeps its direction. Rounding or a change of sign does not.
    overlap = jnp.sum(moved * log.proposal)
    parallel = overlap > 0.75 * last_length * jnp.sqrt(jnp.sum(moved**2))
    keep = 1 - 1 / _CLIPPING_MEMORY

    reverses = jnp.sum(proposal * log.proposal) < -0.5 * last_length * jnp.sqrt(energy)
    weight = jnp.where(energy > _OUTSIZED * log.typical, 3, 1).astype(jnp.int32)
    length = jnp.minimum(log.length + 1, _SIZE_MEMORY)
    return StepLog(
        length=length,
        position=position,
        proposal=proposal,
        typical=log.typical + (energy - log.typical) / length.astype(energy.dtype),
        proposed=keep * log.proposed + last_energy,
        applied=keep * log.applied + jnp.where(parallel, overlap, last_energy),
        growth=ratio(jnp.sqrt(energy), last_length),
        evidence=jnp.where(reverses & (energy > last_energy), log.evidence + weight, 0),
    )


def is_unstable(log: StepLog) -> Bool[Array, ""]:
    """Whether the steps keep reversing and growing, as they do beyond the stable step size."""
    return log.evidence >= _EVIDENCE_NEEDED


def applied_share(log: StepLog) -> Float[Array, ""]:
    """How much of the recent proposals survived whatever clipping follows the scheduler."""
    return ratio(log.applied, log.proposed, 1)


def rescale(log: StepLog, factor: Array) -> StepLog:
    """The log for proposals multiplied by `factor` from now on."""
    same = factor == 1
    return log._replace(
        proposal=factor * log.proposal,
        typical=factor**2 * log.typical,
        proposed=jnp.where(same, log.proposed, 0),
        applied=jnp.where(same, log.applied, 0),
        evidence=jnp.where(is_unstable(log), 0, log.evidence),
    )
