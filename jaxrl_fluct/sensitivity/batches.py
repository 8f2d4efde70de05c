"""Repeating an estimate on independent batches of runs, whose spread gives its standard error."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..simulation.devices import local_devices, on_each, threads, worker_count
from ..simulation.progress import progress_bar
from .objective import Objective

BATCHES = 64
SMALLEST_BATCH = 4


def estimated(
    function: Callable[..., Array],
    objective: Objective,
    args: tuple,
    key: PRNGKeyArray,
    progress: bool | None,
) -> tuple[Float[np.ndarray, "..."], Float[np.ndarray, "..."]]:
    """`function(objective, key, *args)` and its standard error, which is zero unless sampled."""
    devices, count = local_devices()[:1], BATCHES if objective.is_sampled else 1
    if objective.is_sampled:
        runs = -(-int(objective.options["runs"]) // BATCHES)
        objective = objective.with_runs(max(runs, SMALLEST_BATCH))
    shared = function, objective, args, key

    def estimate(index: int) -> Array:
        return on_each(_of_batch, devices)(shared, (np.array([index], np.uint32),))

    found = [estimate(0)]
    with (
        threads(worker_count(devices)) as submit,
        progress_bar("Differentiating", progress) as show,
    ):
        for future in [submit(estimate, index) for index in range(1, count)]:
            found.append(future.result())
            show(len(found) / count)
    values = np.concatenate(jax.device_get(found))
    return values.mean(0), values.std(0) / max(count - 1, 1) ** 0.5


def _of_batch(
    function: Callable[..., Array], batch: Objective, args: tuple, key: Array, index: Any
) -> Array:
    return function(batch, jax.random.fold_in(key, index), *args)
