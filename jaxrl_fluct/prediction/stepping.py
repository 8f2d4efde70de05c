"""Stepping a closure so that its gradient is cheap in both time and memory."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Int, PyTree

from ..model import Step
from ..model.timeline import scan_saving

Carry = TypeVar("Carry")

# The name of an intermediate value that costs more to repeat than to store.
KEPT = "kept"
# A gradient may store the carry of every step while they hold this many numbers in all.
_MOST_STORED = 2**22


def recorded(
    step: Callable[[Step, Carry], Carry],
    record: Callable[[Step, Carry], PyTree],
    carry: Carry,
    saves: Int[np.ndarray, " S"],
) -> PyTree:
    """`record` at each of `saves`, stacked. A gradient repeats each step once, or if long twice."""
    policy = jax.checkpoint_policies.save_only_these_names(KEPT)
    step, steps = jax.checkpoint(step, prevent_cse=False, policy=policy), int(saves[-1])
    if steps * sum(leaf.size for leaf in jax.tree.leaves(carry)) > _MOST_STORED:
        return scan_saving(step, record, carry, steps, saves)[1]

    def advance(state: tuple[Carry, Carry], now: tuple[Step, Step]) -> tuple[tuple, None]:
        after = step(now[0], state[0])
        kept = jax.tree.map(
            lambda rows, row: lax.dynamic_update_index_in_dim(rows, row, now[1], 0), state[1], after
        )
        return (after, kept), None

    # Each step writes to the row of the next saved step, which is the last to do so.
    times = np.arange(steps, dtype=np.int32)
    slots = np.searchsorted(saves, times + 1).astype(np.int32)
    blank = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (len(saves), *leaf.shape)), carry)
    kept = lax.scan(advance, (carry, blank), (jnp.asarray(times), jnp.asarray(slots)))[0][1]
    return lax.map(jax.checkpoint(lambda row: record(*row), prevent_cse=False), (saves, kept))
