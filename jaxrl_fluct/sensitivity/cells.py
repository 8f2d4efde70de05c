"""Solving the cells of a sweep, a block at a time."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from .. import checks
from ..model import Model
from ..model.coordinates import named_leaves
from ..model.survey import survey
from ..prediction import Lyapunov, Taylor
from ..results import Reason, Result, UnreliableResult
from ..results.reliability import poisoned
from ..simulation import simulate
from ..simulation.devices import Devices, on_each, worker_count
from ..simulation.lanes import MOST_LANE_ENTRIES
from .objective import Metric, Solver
from .parameters import within_domains

Values = dict[str, Any]

# A compiled block of simulated cells takes about this many steps in all, and a cell as large as
# that is better served by the eager driver.
_BLOCK_STEPS = 2**25
_MOST_SIMULATED_CELLS = 64
# Closures of small models are dominated by overhead, which `vmap` shares out.
_VECTORISED_CELLS = 256
_MOST_VECTORISED_PARAMS = 12


class Cells(eqx.Module):
    """How to get from one cell's values to what the sweep keeps of it."""

    build: Callable[..., Model]
    solver: Solver
    metric: Metric | None
    options: dict[str, Any]

    def solve(self, values: Values) -> Result:
        """The result for traced `values`, with NaN where it failed."""
        model = self.build(**values)
        return self._marked(self.solver(model, **self.options), within_domains(model))

    def solve_eagerly(self, values: Values, devices: Devices) -> Result:
        """The same by `simulate`'s eager driver. The model is built in a trace, as for `solve`."""
        model, is_allowed = built(self.build, values)
        try:
            result = self.solver(model, **{"devices": devices, **self.options}, progress=False)
        except UnreliableResult as failure:
            result = failure.result
        return self._marked(result, is_allowed)

    def kept(self, result: Result) -> PyTree:
        """The result, or its metrics by name and its first fault."""
        if self.metric is None:
            return result
        metrics = [{name or "metric": leaf} for name, leaf in named_leaves(self.metric(result))]
        reasons = jnp.ravel(result.reason)
        return metrics, reasons[jnp.argmax(reasons != 0)]

    def _marked(self, result: Result, is_allowed: Array) -> Result:
        reason = jnp.where(is_allowed, result.reason, int(Reason.INVALID_SETTING))
        result = dataclasses.replace(result, reason=reason.astype(jnp.int32))
        return poisoned(result) if self.options.get("throw", True) else result


@dataclasses.dataclass(frozen=True)
class Blocks:
    """`solve` takes the values of `size` cells, and `workers` threads may call it at once."""

    solve: Callable[[Values], PyTree]
    size: int
    workers: int


def blocks_for(cells: Cells, example: Values, count: int, devices: Devices) -> Blocks:
    """The fastest way to solve `count` cells that are shaped like `example`."""
    shapes = survey(built(cells.build, example)[0])
    per_device, is_vectorised, workers = 1, False, worker_count(devices)
    if cells.solver is simulate:
        work = math.prod(int(cells.options.get(name, 1)) for name in ("steps", "runs"))
        # Only the eager driver skips stopped runs and updates large tables in place.
        if work >= _BLOCK_STEPS or shapes.stops or shapes.size > MOST_LANE_ENTRIES:
            return Blocks(lambda values: _one_eagerly(cells, values, devices), 1, 1)
        per_device = min(_BLOCK_STEPS // max(work, 1), _MOST_SIMULATED_CELLS)
    elif isinstance(cells.options.get("method"), Lyapunov | Taylor):
        is_vectorised = shapes.size <= _MOST_VECTORISED_PARAMS
        per_device = _VECTORISED_CELLS if is_vectorised else 1
    places = workers * len(devices)
    per_device = math.ceil(count / (places * math.ceil(count / (places * per_device))))

    def solve(values: Values) -> PyTree:
        own = {name: row.reshape(len(devices), per_device) for name, row in values.items()}
        kept = on_each(_block, devices)((cells, is_vectorised), (own,))
        return jax.tree.map(
            lambda x: x.reshape(len(devices) * per_device, *x.shape[2:]), jax.device_get(kept)
        )

    return Blocks(solve, per_device * len(devices), workers)


def _block(cells: Cells, is_vectorised: bool, values: Values) -> PyTree:
    def one(own: Values) -> PyTree:
        return cells.kept(cells.solve(own))

    return jax.vmap(one)(values) if is_vectorised else lax.map(one, values)


def _one_eagerly(cells: Cells, values: Values, devices: Devices) -> PyTree:
    result = cells.solve_eagerly({name: row.reshape(()) for name, row in values.items()}, devices)
    return jax.tree.map(lambda leaf: np.asarray(leaf)[None], cells.kept(result))


@eqx.filter_jit
def built(build: Callable[..., Model], values: Values) -> tuple[Model, Array]:
    model = build(**values)
    checks.instance_of("the result of build", model, Model, "a jaxrl_fluct.Model")
    return model, within_domains(model)
