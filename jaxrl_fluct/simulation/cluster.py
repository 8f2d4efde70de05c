"""Sharing work among the processes that `jax.distributed` has joined."""

import functools
import io
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from .totals import PerRun, Summary, joined


def own_share(count: int) -> range:
    """This process's part of `range(count)`. With fewer items than processes, each takes all."""
    index, processes = jax.process_index(), jax.process_count()
    if count < processes:
        return range(count)
    return range(count * index // processes, count * (index + 1) // processes)


def from_every_process(tree: PyTree) -> list[PyTree]:
    """Each process's `tree` of NumPy arrays, whose shapes may differ.

    They travel as bytes, because JAX would round float64 unless it is enabled.
    """
    leaves, structure = jax.tree.flatten(tree)
    packed = io.BytesIO()
    np.savez(packed, *leaves)
    own = np.frombuffer(packed.getvalue(), np.uint8)
    lengths = multihost_utils.process_allgather(np.int32(len(own)))
    rows = multihost_utils.process_allgather(np.pad(own, (0, lengths.max() - len(own))))

    def unpacked(row: np.ndarray, length: Any) -> PyTree:
        with np.load(io.BytesIO(row[:length].tobytes())) as arrays:
            return jax.tree.unflatten(structure, list(arrays.values()))

    return list(map(unpacked, rows, lengths))


def gathered(summary: Summary, per_run: PerRun) -> tuple[Summary, PerRun]:
    """The totals of all processes, on each of them."""
    summaries, parts = zip(*from_every_process((summary, per_run)), strict=True)
    with np.errstate(all="ignore"):
        return functools.reduce(Summary.merged, summaries), joined(parts, np)
