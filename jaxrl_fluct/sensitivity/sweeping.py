"""`sweep`: a solver over a grid of named values."""

import collections
import itertools
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import PyTree

from .. import checks
from ..model import Model
from ..results import Result
from ..simulation import cluster, simulate
from ..simulation.checkpoint import Checkpoint
from ..simulation.devices import is_tracing, local_devices, threads
from ..simulation.memory import require_memory
from ..simulation.progress import progress_bar
from .cells import Blocks, Cells, Values, blocks_for, built
from .objective import Metric, Solver, static_options

if TYPE_CHECKING:
    import xarray as xr

MAX_CELLS = 10**7


def sweep(
    build: Callable[..., Model],
    grid: Mapping[str, Any],
    solver: Solver = simulate,
    metric: Metric | None = None,
    *,
    progress: bool | None = None,
    checkpoint: str | Path | None = None,
    checkpoint_seconds: float = 60.0,
    devices: Any = None,
    **options: Any,
) -> "xr.Dataset":
    """`solver(build(**values), **options)` for every combination of the values in `grid`.

    The dataset has a dimension for each name in `grid`. A cell that fails has NaN values, `ok`
    false and a `reason`. Simulated cells share their random numbers, so diagrams are smooth.

    Args:
        build: takes one value for each name, as a traced array, and returns a model.
        metric: what to keep of each result: a number, an array or a dict. By default all of it.
        checkpoint: a file in which to save the work every `checkpoint_seconds`, and resume from.
        devices: local devices to use. By default all devices, of all `jax.distributed` processes.
        options: for the solver, such as `steps`, `runs` and `method`.
    """
    if is_tracing():
        raise TypeError("sweep returns a dataset, so it cannot be traced; vmap the solver instead")
    checks.require_callable(build=build, solver=solver, **({"metric": metric} if metric else {}))
    axes = _checked_axes(grid)
    shape = tuple(map(len, axes.values()))
    count = checks.as_count("the number of cells", math.prod(shape), most=MAX_CELLS)
    share = range(count) if devices is not None else cluster.own_share(count)
    cells = Cells(build, solver, metric, static_options(options))

    def values_of(indices: Any) -> Values:
        places = np.unravel_index(np.minimum(indices, share.stop - 1), shape)
        return {
            name: np.asarray(row[i]) for (name, row), i in zip(axes.items(), places, strict=True)
        }

    blocks = blocks_for(cells, values_of(0), len(share), local_devices(devices))
    file = None
    if checkpoint is not None:
        settings = {"grid": list(axes.items()), "cells": share, "solver": solver, "metric": metric}
        settings |= {"model": built(build, values_of(0))[0], **cells.options}
        file = Checkpoint(checkpoint, checkpoint_seconds, settings)
    kept = _solve_all(blocks, values_of, share, list(axes), file, progress)
    if len(share) < count:
        kept = _joined(cluster.from_every_process(kept))
    return _dataset(axes, kept)


def _checked_axes(grid: Mapping[str, Any]) -> dict[str, np.ndarray]:
    checks.instance_of("grid", grid, Mapping, "a dict from names to lists of numbers")
    if not grid:
        raise ValueError("grid must have at least one name, got none")
    for name, values in grid.items():
        checks.as_floats(f"grid[{name!r}]", values, 1)
        if len(np.unique(values)) < len(values):
            raise ValueError(f"grid[{name!r}] must not repeat a value, got {np.asarray(values)}")
    return {name: np.asarray(values) for name, values in grid.items()}


def _solve_all(
    blocks: Blocks,
    values_of: Callable[[Any], Values],
    share: range,
    names: list[str],
    checkpoint: Checkpoint | None,
    progress: bool | None,
) -> PyTree:
    def solve(first: int) -> PyTree:
        kept = blocks.solve(values_of(first + np.arange(blocks.size)))
        return jax.tree.map(lambda leaf: leaf[: share.stop - first], kept)

    saved = checkpoint.read() if checkpoint else None
    # The first block compiles here, where mistakes reach the caller, and shows what a cell keeps.
    parts = [solve(share.start)]
    done = _length(parts[0])
    _dataset({name: np.zeros(1) for name in names}, jax.tree.map(lambda x: x[:1], parts[0]))
    cell_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(parts[0])) // done
    require_memory(
        {"use a metric, a smaller grid or fewer saved steps": 2 * cell_bytes * len(share)}
    )
    if saved is not None:
        parts, done = [saved[1]("cells", parts[0])], saved[0]["done"]
    firsts = iter(range(share.start + done, share.stop, blocks.size))
    with threads(blocks.workers) as submit, progress_bar("Sweeping", progress) as show:
        flying = collections.deque(
            submit(solve, f) for f in itertools.islice(firsts, 2 * blocks.workers)
        )
        while True:
            show(done / len(share))
            if checkpoint:
                checkpoint.write(
                    lambda n=done: ({"done": n}, {"cells": _joined(parts)}), force=not flying
                )
            if not flying:
                return _joined(parts)
            parts.append(flying.popleft().result())
            done += _length(parts[-1])
            flying.extend(submit(solve, first) for first in itertools.islice(firsts, 1))


def _length(kept: PyTree) -> int:
    return len(jax.tree.leaves(kept)[0])


def _joined(parts: list[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def _dataset(axes: dict[str, np.ndarray], kept: PyTree) -> "xr.Dataset":
    import xarray as xr

    if isinstance(kept, Result):
        coords = dict(jax.tree.map(lambda leaf: leaf[0], kept).to_xarray().coords)
        dims = {name: own for name, own in kept.dimensions().items() if name != "steps"}
        arrays = {name: (own, getattr(kept, name)) for name, own in dims.items()}
    else:
        (metrics, reason), coords, arrays = kept, {}, {}
        for name, leaf in itertools.chain.from_iterable(metric.items() for metric in metrics):
            arrays[name] = tuple(f"{name}_{axis}" for axis in range(leaf.ndim - 1)), leaf
        if reserved := {"ok", "reason"} & set(arrays):
            raise ValueError(f"metric must not use the name {reserved.pop()!r}, which sweep uses")
        arrays["reason"] = (), reason
    arrays["ok"] = arrays["reason"][0], arrays["reason"][1] == 0
    if taken := set(axes) & {*arrays, *itertools.chain(*(own for own, _ in arrays.values()))}:
        raise ValueError(f"grid must not use the name {taken.pop()!r}, which the result uses")
    shape = tuple(map(len, axes.values()))
    variables = {
        name: ((*axes, *own), values.reshape(shape + values.shape[1:]))
        for name, (own, values) in arrays.items()
    }
    return xr.Dataset(variables, {**axes, **coords})
