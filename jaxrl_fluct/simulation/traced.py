"""The driver for calls under `jit`, `vmap` or `grad`: a scan over tiles."""

import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, UInt32

from ..model.timeline import scan_saving
from .kernel import Job, Record, Run
from .lanes import MOST_LANE_ENTRIES
from .sampling import DRAWN
from .totals import PROBED_RUNS, Keep, PerRun, Summary, split_records

_CHECKPOINT_BYTES = 2**27


def run_traced(
    job: Job, steps: int, saves: Int[np.ndarray, " S"], runs: int, keep: Keep
) -> tuple[Summary, PerRun]:
    """Simulate `runs` runs, in memory that does not grow with their number."""
    width = job.layout.width
    tiles = math.ceil(runs / width)

    def run_tile(first: UInt32[Array, ""]) -> tuple[Summary, PerRun]:
        numbers = first + jnp.arange(width, dtype=jnp.uint32)
        # Padding repeats the last run, so it brings no NaN of its own to a gradient.
        tile = job.layout.over_runs(job.begin)(jnp.minimum(numbers, np.uint32(runs - 1)))
        live = numbers < np.uint32(runs)

        def record(t: Array, tile: Run) -> Record:
            return job.record(t, tile, live, min(keep.samples, width))

        tile, records = scan_saving(_tile_mover(job), record, tile, steps, saves, job.layout.unroll)
        return split_records(records, tile, job.layout.run_axis)

    # Traced once, though it serves for shapes as well.
    run_tile = jax.jit(run_tile)
    if tiles == 1:
        summary, per_run = run_tile(jnp.uint32(0))
        return summary, per_run.trimmed(keep, 0, runs)

    # A backward pass needs each tile's checkpoints. If they would not fit, it runs the tile again.
    run_bytes = sum(
        x.size * x.dtype.itemsize for x in jax.tree.leaves(jax.eval_shape(job.begin, np.uint32(0)))
    )
    fits = runs * run_bytes * (len(saves) + math.isqrt(steps)) <= _CHECKPOINT_BYTES
    next_totals = run_tile if fits else jax.checkpoint(run_tile, prevent_cse=False)

    def next_tile(
        carry: tuple[Summary, PerRun], index: Array
    ) -> tuple[tuple[Summary, PerRun], None]:
        summary, per_run = next_totals(index * np.uint32(width))
        merged = jax.tree.map(
            lambda own, both: jnp.where(index == 0, own, both), summary, carry[0].merged(summary)
        )

        def store(kept: Array, new: Array) -> Array:
            # Tiles past those wanted land in a spare last slot.
            return lax.dynamic_update_index_in_dim(kept, new, jnp.minimum(index, len(kept) - 1), 0)

        return (merged, jax.tree.map(store, carry[1], per_run)), None

    def slots(tree: PerRun, wanted: int) -> PerRun:
        count = math.ceil(wanted / width) + 1
        return jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape), leaf.dtype), tree)

    summary, one = jax.eval_shape(run_tile, jnp.uint32(0))
    params = slots(one.params, runs if keep.final else PROBED_RUNS)
    others = slots(one._replace(samples=None, params=None), runs)
    blank = others._replace(samples=slots(one.samples, keep.samples), params=params)
    start = jax.tree.map(jnp.zeros_like, summary), blank
    (summary, per_run), _ = lax.scan(next_tile, start, jnp.arange(tiles, dtype=jnp.uint32))
    flat = jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), per_run)
    return summary, flat.trimmed(keep, 0, runs)


def _tile_mover(job: Job) -> Callable[[Array, Run], Run]:
    """Gives each lane its own copy of the model's numbers.

    A gradient then sums over runs once, and not at every step.
    """
    if job.layout.mode != "lanes":
        return job.tile_mover()
    numbers, rest = eqx.partition(
        job, lambda x: eqx.is_inexact_array(x) and x.size <= MOST_LANE_ENTRIES
    )
    copies = jax.tree.map(
        lambda x: lax.broadcast_in_dim(x, (*x.shape, job.layout.width), range(x.ndim)), numbers
    )

    def move(t: Array, tile: Run) -> Run:
        own = job.layout.over_steps(lambda numbers, run: eqx.combine(numbers, rest).mover()(t, run))
        return own(copies, tile)

    # Recomputing a step from its choices is cheaper than storing all that lies between.
    policy = jax.checkpoint_policies.save_only_these_names(DRAWN)
    return jax.checkpoint(move, prevent_cse=False, policy=policy)
