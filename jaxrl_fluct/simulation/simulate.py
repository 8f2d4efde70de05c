"""`simulate`: check the request, choose a driver, and vet the result."""

import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .. import checks
from ..model import Model
from ..model.coordinates import Coordinates, Observable, RunFunction, param_names
from ..model.smoothness import refuse_biased_gradients
from ..model.survey import survey
from ..model.timeline import saved_steps
from ..results import DominatedStatistic, Simulation
from ..results.reliability import vetted
from . import cluster, resuming, rounding
from .assembly import Outputs, assemble
from .checkpoint import Checkpoint
from .chunk import suits_tables
from .devices import is_tracing, local_devices, worker_count
from .eager import EagerDriver, Ledger
from .kernel import Job
from .layout import choose_layout
from .memory import require_room
from .progress import progress_bar
from .totals import Keep, Totals
from .traced import run_traced
from .unseen import unseen_guard

MAX_RUNS = 2**32 - 2**21
# Quantiles are exact over the first runs whose coordinates fit in this many values.
_QUANTILE_VALUES = 2**25
_FEWEST_QUANTILE_RUNS = 1000


def simulate(
    model: Model,
    steps: int,
    runs: int,
    key: int | PRNGKeyArray = 0,
    save_at: Sequence[int] | np.ndarray | None = None,
    observable: Observable = None,
    *,
    paths: int = 0,
    final: bool = False,
    quantiles: Sequence[float] = (),
    average_from: int | None = None,
    first_passage: Callable[..., Any] | None = None,
    throw: bool = True,
    progress: bool | None = None,
    checkpoint: str | Path | None = None,
    checkpoint_seconds: float = 60.0,
    devices: Sequence[Any] | None = None,
    tile: int | None = None,
) -> Simulation:
    """The moments of `model` over `runs` independent runs of `steps` steps.

    A run depends only on `key` and its number. Derivatives of `mean`, `var` and `cov` are unbiased.

    Args:
        key: an integer or a JAX key.
        save_at: the steps to record. By default about a hundred, with the first and the last.
        observable: what to report in place of `params`: a function of `(params, state)` or
            `(t, params, state)` that gives an array or a dict, or a name in `model.observables`.
        paths: keep the coordinates of this many runs at every saved step.
        final: keep every run's last `params`.
        quantiles: the levels, between 0 and 1, of the quantiles to keep.
        average_from: keep each run's average of the coordinates over the steps after this one.
        first_passage: an event, called like `observable`. Keeps the first step at which it holds.
        throw: if false, return raw values with `ok` false instead of raising `UnreliableResult`.
        progress: show a bar. By default it appears for long work on a terminal or in a notebook.
        checkpoint: a file in which to save the work every `checkpoint_seconds`, and resume from.
        devices: local devices to use. By default all devices, of all `jax.distributed` processes.
        tile: how many runs step together. It affects only speed.
    """
    shapes = survey(model)
    steps, saves = saved_steps(steps, save_at)
    runs = checks.as_count("runs", runs, least=1, most=MAX_RUNS)
    paths = min(checks.as_count("paths", paths), runs)
    levels = tuple(map(float, np.ravel(quantiles)))
    checks.require("quantiles", levels, lambda level: (level >= 0) & (level <= 1), "in [0, 1]")
    if average_from is not None:
        average_from = checks.as_count("average_from", average_from, most=max(steps - 1, 0))
    tile = None if tile is None else checks.as_count("tile", tile, least=1, most=2**20)
    traced, local = is_tracing(), local_devices(devices)
    if traced and checkpoint is not None:
        raise ValueError("checkpoint cannot be used under jit, vmap or grad")
    share = range(runs) if traced or devices is not None else cluster.own_share(runs)
    workers = 1 if traced else worker_count(local) * len(local)
    job = Job(
        model=model,
        coordinates=Coordinates(model, shapes, observable),
        event=None if first_passage is None else RunFunction("first_passage", first_passage),
        average_from=None if average_from is None else jnp.int32(average_from),
        key=as_key(key),
        dtype=shapes.dtype,
        sites=(shapes.init_sites, shapes.step_sites),
        layout=choose_layout(shapes, math.ceil(len(share) / workers), local[0].platform, tile),
        scored=traced and any(site.options for site in shapes.init_sites + shapes.step_sites),
    )
    affordable = _QUANTILE_VALUES // (len(saves) * len(job.coordinates.names))
    quantile_runs = min(runs, max(affordable, _FEWEST_QUANTILE_RUNS)) if levels else 0
    keep = Keep(max(paths, quantile_runs), final)
    require_room(job, shapes, len(saves), runs, keep, workers)
    outputs = Outputs(paths, levels, param_names(model, shapes) if final else ())
    if traced:
        job = job if tile else job.with_layout(job.layout.fitted_to(runs))
        observed = filter(None, [job.coordinates.observable])
        guard = refuse_biased_gradients(model, shapes, *observed, runs=runs if job.scored else None)
        result = _traced(job, steps, tuple(saves.tolist()), runs, keep, outputs, guard)
    else:
        driver = EagerDriver(job if tile else _eager_job(job), steps, saves, share, keep, local)
        file = resuming.checkpoint_for(driver, checkpoint, checkpoint_seconds)
        result = assemble(job, saves, runs, _eager(driver, runs, file, progress), outputs)
    result = vetted(result, throw)
    if throw and not traced and result.dominance:
        warnings.warn(result.dominance, DominatedStatistic, stacklevel=2)
    return result


def as_key(key: Any) -> PRNGKeyArray:
    """A Threefry key from an integer seed, or from any kind of JAX key."""
    if eqx.is_array(key) and key.dtype == jnp.uint32 and key.shape == (2,):
        return jax.random.wrap_key_data(key, impl="threefry2x32")
    if eqx.is_array(key) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key) and key.shape == ():
        is_threefry = str(jax.random.key_impl(key)) == "threefry2x32"
        return key if is_threefry else as_key(jax.random.bits(key, (2,), jnp.uint32))
    if checks.is_traced(key) and key.shape == () and jnp.issubdtype(key.dtype, jnp.integer):
        return jax.random.key(key, impl="threefry2x32")
    if not isinstance(key, int | np.integer) and getattr(key, "shape", None) != ():
        raise TypeError(f"key must be an integer or one JAX key, got {type(key).__name__}")
    # `jax.random.key` would drop the upper half of a seed unless float64 is enabled.
    seed = checks.as_count("key", key, most=2**64 - 1)
    return as_key(np.array(divmod(seed, 2**32), np.uint32))


# Under jit, so that `grad` or `vmap` alone does not compile it again at every call.
@eqx.filter_jit
def _traced(
    job: Job, steps: int, at: tuple[int, ...], runs: int, keep: Keep, outputs: Outputs, guard: Array
) -> Simulation:
    saves = np.array(at, np.int32)
    summary, per_run = run_traced(job, steps, saves, runs, keep)
    if survey(job.model).takes_probabilities:
        guard += unseen_guard(job, steps)
    lost = steps > 0 and rounding.steps_are_lost(job, per_run.probed, jnp.int32(steps - 1))
    return assemble(job, saves, runs, Totals(summary, per_run, lost, guard), outputs)


def _eager_job(job: Job) -> Job:
    if not job.layout.on_cpu or job.layout.mode != "vmap":
        return job
    with_tables = job.with_layout(job.layout.for_tables())
    return with_tables if suits_tables(with_tables) else job


def _eager(
    driver: EagerDriver, runs: int, checkpoint: Checkpoint | None, progress: bool | None
) -> Totals:
    ledger = resuming.resumed(driver, checkpoint) if checkpoint else Ledger(driver.share.start)
    with progress_bar("Simulating", progress) as show:

        def report(fraction: float) -> None:
            show(fraction)
            if checkpoint:
                is_finished = ledger.next_run == driver.share.stop
                checkpoint.write(lambda: resuming.snapshot(driver, ledger), force=is_finished)

        summary, per_run = driver.run(ledger, report)
    if len(driver.share) < runs:
        summary, per_run = cluster.gathered(summary, per_run)
    job, steps, last = driver.job, driver.steps, per_run.probed
    doubtful = steps > 0 and not rounding.moved_far_enough(job, driver.first_params(), last, steps)
    lost = doubtful and bool(rounding.steps_are_lost(job, last, jnp.int32(steps - 1)))
    return Totals(summary, per_run, lost, guard=None)
