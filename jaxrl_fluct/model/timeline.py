"""Which steps are saved, and a differentiable loop that records them."""

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Int, PyTree

from .. import checks
from .base import Step

Carry = TypeVar("Carry")

MAX_STEPS = 2**31 - 2
_DEFAULT_SAVES = 100
# What starting a block and recording it cost, in steps.
_BLOCK_OVERHEAD = 4


def saved_steps(steps: Any, save_at: Any) -> tuple[int, Int[np.ndarray, " saves"]]:
    """The checked number of steps, and the steps to save in increasing order."""
    steps = checks.as_count("steps", steps, most=MAX_STEPS)
    if save_at is None:
        stride = max(1, math.ceil(steps / _DEFAULT_SAVES))
        return steps, np.array([*range(0, steps, stride), steps], np.int32)
    if checks.is_traced(save_at):
        raise TypeError(
            "save_at fixes array shapes, so it must be a list or NumPy array, not traced"
        )
    wanted = [checks.as_count("save_at", step, most=steps) for step in np.ravel(save_at).tolist()]
    if not wanted:
        raise ValueError("save_at must name at least one step, got none")
    return steps, np.unique(np.array(wanted, np.int32))


def scan_saving(
    step: Callable[[Step, Carry], Carry],
    record: Callable[[Step, Carry], PyTree],
    carry: Carry,
    steps: int,
    saves: Int[np.ndarray, " saves"],
    unroll: int = 1,
) -> tuple[Carry, PyTree]:
    """Apply `step` `steps` times. Returns the last carry and the records stacked over `saves`.

    Steps run in checkpointed blocks, so a gradient needs memory for about `sqrt(steps)` of them.
    """
    stops = np.unique([0, *saves, steps])
    length = _block_length(np.diff(stops))
    starts = np.array(
        [t for begin, end in itertools.pairwise(stops) for t in range(begin, end, length)], np.int32
    )
    ends = np.concatenate([starts[1:], [steps]]).astype(np.int32)[: len(starts)]
    ragged = bool((ends - starts < length).any())

    def run_block(carry: Carry, bounds: tuple[Step, Step]) -> tuple[Carry, PyTree]:
        begin, end = bounds

        def body(carry: Carry, t: Step) -> tuple[Carry, None]:
            if ragged:
                return lax.cond(t < end, step, lambda _, carry: carry, t, carry), None
            return step(t, carry), None

        after, _ = lax.scan(body, carry, begin + jnp.arange(length, dtype=jnp.int32), unroll=unroll)
        return after, record(begin, carry) if (saves < steps).any() else None

    carry, at_starts = lax.scan(jax.checkpoint(run_block, prevent_cse=False), carry, (starts, ends))
    rows = np.searchsorted(starts, saves[saves < steps])
    parts = [jax.tree.map(lambda stacked: stacked[rows], at_starts)] if len(rows) else []
    if steps in saves:
        parts.append(jax.tree.map(lambda last: last[None], record(jnp.int32(steps), carry)))
    return carry, jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *parts) if parts else None


def _block_length(gaps: Int[np.ndarray, " gaps"]) -> int:
    sizes, counts = np.unique(gaps, return_counts=True)
    lengths = np.arange(1, 2 * math.isqrt(int(gaps.sum())) + 2)
    blocks = -(-sizes // lengths[:, None]) @ counts
    # Blocks that end early test every step, so lengths that divide all gaps are preferred.
    penalty = np.where((sizes % lengths[:, None]).any(1), 1.3, 1.0)
    return int(lengths[np.argmin(blocks * (lengths + _BLOCK_OVERHEAD) * penalty)])
