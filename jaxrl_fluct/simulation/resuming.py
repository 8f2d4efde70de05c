"""A simulation's ledger, to and from a checkpoint."""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from .checkpoint import Checkpoint, Snapshot
from .eager import Batch, EagerDriver, Ledger
from .totals import joined, split_records


def checkpoint_for(
    driver: EagerDriver, path: str | Path | None, seconds: float
) -> Checkpoint | None:
    """The checkpoint at `path`, tied to everything that determines this driver's result."""
    if path is None:
        return None
    job = driver.job
    settings = {
        "model": job.model,
        "steps": driver.steps,
        "runs": driver.share,
        "key": job.key,
        "save_at": driver.saves,
        "observable": (job.coordinates.observable, job.coordinates.names),
        "paths, quantiles or final": driver.keep,
        "average_from": job.average_from,
        "first_passage": job.event,
        "precision": job.dtype.name,
    }
    return Checkpoint(path, seconds, settings)


def snapshot(driver: EagerDriver, ledger: Ledger) -> Snapshot:
    """The merged runs, and the batches under way with the grouping that they depend on."""
    # Keys cannot be stored as plain arrays, so batches that carry one are simply run again.
    batches = {f: b for f, b in ledger.batches.items() if not _carries_keys(b)}
    facts = {
        "next_run": ledger.next_run,
        "grouping": _grouping(driver),
        "batches": [[first, batch.t] for first, batch in batches.items()],
    }
    trees = {f"batch{first}": batch.chunks for first, batch in batches.items()}
    if ledger.summary is not None:
        trees |= {"summary": ledger.summary, "per_run": joined(ledger.parts, np)}
    return facts, trees


def resumed(driver: EagerDriver, checkpoint: Checkpoint) -> Ledger:
    """The ledger in `checkpoint`. Batches that were grouped for another machine start again."""
    saved = checkpoint.read()
    if saved is None:
        return Ledger(driver.share.start)
    facts, restore = saved
    ledger, like = Ledger(facts["next_run"]), driver.open(0).chunks
    if ledger.next_run > driver.share.start:
        summary, per_run = split_records(like.records, like.runs, driver.job.layout.run_axis)
        ledger.summary, ledger.parts = restore("summary", summary), [restore("per_run", per_run)]
    if facts["grouping"] == _grouping(driver):
        ledger.batches = {f: Batch(t, restore(f"batch{f}", like)) for f, t in facts["batches"]}
    return ledger


def _grouping(driver: EagerDriver) -> list:
    return [driver.chunk_runs, len(driver.devices), *dataclasses.astuple(driver.job.layout)]


def _carries_keys(batch: Batch) -> bool:
    leaves = jax.tree.leaves(batch.chunks.runs)
    return any(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in leaves)
