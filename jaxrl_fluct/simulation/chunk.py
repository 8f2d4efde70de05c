"""The eager driver's compiled work: one chunk of runs, through one window of steps."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

from ..model import Step
from ..model.structure import traced_once
from . import fusion
from .kernel import NEVER, Job, Record, Run

# Runs that are still going are regrouped into full tiles this often.
_REGROUP_STEPS = 128


class Chunk(NamedTuple):
    """Runs of which the first `filled` are real, and a record for every saved step."""

    runs: Run
    filled: Int[Array, ""]
    records: Record


def open_chunk(job: Job, saves: Array, kept: int, first: UInt32[Array, ""], count: Array) -> Chunk:
    """Runs `first` to `first + count`, before their first step."""
    numbers = first + jnp.arange(job.layout.capacity, dtype=jnp.uint32)
    runs = job.layout.over_runs(job.begin)(numbers)
    record = jax.eval_shape(lambda: job.record(jnp.int32(0), runs, _live(job, count), kept))
    blank = jax.tree.map(lambda leaf: jnp.zeros((len(saves), *leaf.shape), leaf.dtype), record)
    return Chunk(runs, count, blank)


def advance_chunk(job: Job, saves: Int[Array, " S"], begin: Step, end: Step, chunk: Chunk) -> Chunk:
    """Take the chunk from step `begin` to `end`, recording the saved steps, ends included."""
    live, kept = _live(job, chunk.filled), chunk.records.samples.shape[-1]
    advance = _advancer(job, live)
    upcoming = jnp.append(saves, jnp.iinfo(jnp.int32).max)

    def is_unfinished(carry: tuple[Step, Array, Run, Record]) -> Bool[Array, ""]:
        t, slot, _, _ = carry
        return (t < end) | (upcoming[slot] == t)

    def next_stage(carry: tuple[Step, Array, Run, Record]) -> tuple[Step, Array, Run, Record]:
        t, slot, runs, records = carry
        t, runs = advance(t, jnp.minimum(upcoming[slot], end), runs)

        def with_record(records: Record) -> Record:
            record = job.record(t, runs, live, kept)
            return jax.tree.map(
                lambda old, new: lax.dynamic_update_index_in_dim(old, new, slot, 0), records, record
            )

        is_saved = upcoming[slot] == t
        return t, slot + is_saved, runs, lax.cond(is_saved, with_record, lambda old: old, records)

    start = begin, (saves < begin).sum(dtype=jnp.int32), chunk.runs, chunk.records
    _, _, runs, records = lax.while_loop(is_unfinished, next_stage, start)
    return Chunk(runs, chunk.filled, records)


@traced_once
def suits_tables(job: Job) -> bool:
    """Whether a step writes in place, computes nothing large, and compiles to one kernel."""
    tile = jax.eval_shape(jax.vmap(job.begin), jnp.zeros(job.layout.width, jnp.uint32))
    jaxpr = jax.make_jaxpr(job.tile_mover())(jnp.int32(0), tile).jaxpr
    largest = max(leaf.size for leaf in jax.tree.leaves(tile))
    # Loops are the writes in place.
    computed = [e for e in jaxpr.eqns if e.primitive.name not in ("scan", "while")]
    touched = max(var.aval.size for equation in computed for var in equation.outvars)  # pyright: ignore[reportAttributeAccessIssue]
    # JAX 0.10 aborts on a kernel whose loop does nothing.
    writes = len(computed) < len(jaxpr.eqns)
    return writes and touched < largest / 4 and fusion.fits_one_kernel(jaxpr)


def _live(job: Job, count: Array) -> Bool[Array, " capacity"]:
    return jnp.arange(job.layout.capacity) < count


def _advancer(job: Job, live: Array) -> Callable[[Step, Step, Run], tuple[Step, Run]]:
    """The function that moves every run from one step toward another, and says how far it got."""
    width, axis, unroll = job.layout.width, job.layout.run_axis, job.layout.unroll
    move = job.tile_mover()

    def through(begin: Step, end: Step, tile: Run) -> Run:
        def several(block: Array, tile: Run) -> Run:
            first = begin + block * unroll
            return lax.fori_loop(
                0, unroll, lambda i, tile: move(first + i, tile), tile, unroll=True
            )

        if unroll > 1:
            tile = lax.fori_loop(0, (end - begin) // unroll, several, tile)
            return lax.fori_loop(end - (end - begin) % unroll, end, move, tile)
        return lax.fori_loop(begin, end, move, tile)

    if job.layout.mode == "tables":
        through = fusion.as_one_kernel(through)

    def advance(begin: Step, end: Step, runs: Run) -> tuple[Step, Run]:
        going, order = live, None
        if runs.stopped_at is not None:
            going = live & (runs.stopped_at == NEVER)
            # Regrouping copies the runs, so large ones go further between.
            stretch = max(_REGROUP_STEPS, sum(x.size for x in jax.tree.leaves(runs)) // len(live))
            end = jnp.where(going.any(), begin + jnp.minimum(end - begin, stretch), end)
            (order,) = jnp.nonzero(going, size=len(going), fill_value=len(going))

        def next_tile(index: Array, runs: Run) -> Run:
            first = index * width
            if order is None:
                tile = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, first, width, axis), runs)
                write = lambda x, new: lax.dynamic_update_slice_in_dim(x, new, first, axis)  # noqa: E731
            else:
                members = lax.dynamic_slice_in_dim(order, first, width)
                place = (..., members) if axis else members
                tile = jax.tree.map(lambda x: x.at[place].get(mode="clip"), runs)
                write = lambda x, new: x.at[place].set(new, mode="drop")  # noqa: E731
            return jax.tree.map(write, runs, through(begin, end, tile))

        return end, lax.fori_loop(0, -(-going.sum(dtype=jnp.int32) // width), next_tile, runs)

    return advance
