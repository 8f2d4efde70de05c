"""The driver for plain calls: threads, progress and checkpoints around compiled chunks."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int, PyTree

from .chunk import Chunk, advance_chunk, open_chunk
from .devices import Devices, on_each, threads, worker_count
from .kernel import Job
from .totals import Keep, PerRun, Summary, joined, split_records

# Each compiled call should last about this long, so that Ctrl-C and progress are prompt.
_WINDOW_SECONDS = 0.2
_FIRST_WINDOW_WORK = 2**23
_FASTEST_GROWTH = 16


class Batch(NamedTuple):
    """A chunk for each device, at step `t`."""

    t: int
    chunks: Chunk


@dataclasses.dataclass
class Ledger:
    """The work so far. Runs before `next_run` are merged, in order; `batches` are under way."""

    next_run: int
    summary: Summary | None = None
    parts: list[PerRun] = dataclasses.field(default_factory=list)
    batches: dict[int, Batch] = dataclasses.field(default_factory=dict)


class EagerDriver:
    """Simulates the runs in `share` on `devices`."""

    def __init__(
        self,
        job: Job,
        steps: int,
        saves: Int[np.ndarray, " S"],
        share: range,
        keep: Keep,
        devices: Devices,
    ) -> None:
        self.job, self.steps, self.saves, self.share, self.keep = job, steps, saves, share, keep
        self.devices, self.workers = devices, worker_count(devices)
        layout, places = job.layout, self.workers * len(devices)
        # Every worker gets the same number of chunks, filled alike.
        rounds = max(1, math.ceil(len(share) / (layout.capacity * places)))
        self.chunk_runs = layout.width * math.ceil(len(share) / (rounds * places * layout.width))
        self.batch_runs = self.chunk_runs * len(devices)

    def open(self, first: int) -> Batch:
        """The batch that begins with run `first`, before its first step."""
        firsts, counts = self._chunks_of(first)
        shared = self.job, self.saves, min(self.keep.samples, self.job.layout.capacity)
        own = firsts.astype(np.uint32), counts.astype(np.int32)
        return Batch(0, on_each(open_chunk, self.devices)(shared, own))

    def first_params(self) -> PyTree:
        """The initial params of the ensemble's first runs, with runs on the first axis."""
        params, axis = jax.device_get(self._first.runs.params), self.job.layout.run_axis
        return jax.tree.map(lambda leaf: np.moveaxis(leaf[0], axis, 0), params)

    def run(self, ledger: Ledger, report: Callable[[float], None]) -> tuple[Summary, PerRun]:
        """Finish the work in `ledger`, calling `report` with the finished fraction as it goes."""
        entries = sum(leaf.size for leaf in jax.tree.leaves(self._first.runs))
        opening = max(1, _FIRST_WINDOW_WORK // entries)
        flying: dict[Future, int] = {}
        windows: dict[int, int] = {}
        with threads(self.workers) as submit:
            while ledger.next_run < self.share.stop:
                for first in self._ready(ledger, set(flying.values())):
                    batch = ledger.batches.get(first)
                    flying[submit(self._advance, first, batch, windows.get(first, opening))] = first
                for future in wait(flying, return_when=FIRST_COMPLETED).done:
                    first = flying.pop(future)
                    batch, windows[first] = future.result()
                    if first not in ledger.batches:
                        opening = windows[first]
                    ledger.batches[first] = batch
                while self._is_finished(ledger.batches.get(ledger.next_run)):
                    windows.pop(ledger.next_run, None)
                    self._merge_next(ledger)
                report(self._fraction(ledger))
        assert ledger.summary is not None
        return ledger.summary, joined(ledger.parts, np)

    @functools.cached_property
    def _first(self) -> Chunk:
        """The first runs at step zero. Compiling here lets mistakes and Ctrl-C reach the caller."""
        shared = self.job, self.saves, np.int32(-1), np.int32(-1)
        return on_each(advance_chunk, self.devices)(shared, (self.open(0).chunks,))

    def _ready(self, ledger: Ledger, busy: set[int]) -> list[int]:
        """The earliest batches that free workers can take. Few wait unmerged, so memory is flat."""
        ahead = range(ledger.next_run, self.share.stop, self.batch_runs)[: 2 * self.workers]
        idle = [f for f in ahead if f not in busy and not self._is_finished(ledger.batches.get(f))]
        return idle[: self.workers + 1 - len(busy)]

    def _advance(self, first: int, batch: Batch | None, window: int) -> tuple[Batch, int]:
        """The batch one window on, and the length for its next window."""
        began = time.perf_counter()
        t, chunks = batch or (self.open(first) if first else Batch(0, self._first))
        end = min(t + window, self.steps)
        shared = self.job, self.saves, np.int32(t), np.int32(end)
        chunks = jax.block_until_ready(on_each(advance_chunk, self.devices)(shared, (chunks,)))
        fitting = (end - t) * _WINDOW_SECONDS / (time.perf_counter() - began)
        return Batch(end, chunks), max(1, int(min(fitting, _FASTEST_GROWTH * window)))

    def _is_finished(self, batch: Batch | None) -> bool:
        return batch is not None and batch.t == self.steps

    def _merge_next(self, ledger: Ledger) -> None:
        chunks = ledger.batches.pop(ledger.next_run).chunks
        chunks = jax.device_get(chunks._replace(runs=chunks.runs._replace(state=None)))
        for device, (first, count) in enumerate(
            zip(*self._chunks_of(ledger.next_run), strict=True)
        ):
            if not count:
                break
            runs, _, records = jax.tree.map(lambda leaf, i=device: leaf[i], chunks)
            summary, per_run = split_records(records, runs, self.job.layout.run_axis)
            summary = summary._replace(sums=jax.tree.map(np.float64, summary.sums))
            with np.errstate(all="ignore"):
                ledger.summary = ledger.summary.merged(summary) if ledger.summary else summary
            part = jax.tree.map(np.array, per_run.trimmed(self.keep, first, count))
            if not ledger.parts or any(map(len, jax.tree.leaves(part))):
                ledger.parts.append(part)
        ledger.next_run = min(ledger.next_run + self.batch_runs, self.share.stop)

    def _chunks_of(self, first: int) -> tuple[np.ndarray, np.ndarray]:
        """The first run and the number of runs on each device."""
        firsts = first + self.chunk_runs * np.arange(len(self.devices))
        return firsts, np.clip(self.share.stop - firsts, 0, self.chunk_runs)

    def _fraction(self, ledger: Ledger) -> float:
        begun = sum(self._chunks_of(first)[1].sum() * b.t for first, b in ledger.batches.items())
        return (ledger.next_run - self.share.start + begun / max(self.steps, 1)) / len(self.share)
