"""`scale_by_fdr`, the step-size half of Algorithm 1, and the accessor for its state."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from ..checks import as_floats, instance_of, require
from .averaging import Average, include, restart, start_average
from .spread import SpreadTest
from .stationarity import StationarityTest, Verdict
from .steps import StepLog, applied_share, empty_log, is_unstable, record, rescale
from .trees import require_floats, watched

# With less of each step surviving a later clip, a raise would change nothing.
_UNCLIPPED = 0.75
# With less than this, a cut must first take up the slack that the clip has been hiding.
_CLIPPED = 0.5


class FDRState(NamedTuple):
    """The state of `scale_by_fdr`. Read it with `read_schedule`."""

    scale: Float[Array, ""]
    cuts: Int[Array, ""]
    raises: Int[Array, ""]
    statistic: Float[Array, ""]
    unstable_scale: Float[Array, ""]  # the last raised scale that diverged, or zero
    raised_size: Float[Array, ""]  # the typical squared step that the last raise aimed for
    average: Average
    log: StepLog
    test: Any


class SchedulerStatus(NamedTuple):
    """Where `scale_by_fdr` stands."""

    scale: Float[Array, "..."]
    """The factor on the optimiser's updates."""
    cuts: Int[Array, "..."]
    """How often the scale has been lowered."""
    raises: Int[Array, "..."]
    """How often it has been raised."""
    statistic: Float[Array, "..."]
    """The stationarity test's latest statistic."""
    averaged_params: PyTree
    """The parameters to deploy: their weighted average since they last drifted, across cuts."""


def scale_by_fdr(
    cut_factor: ArrayLike = 0.5,
    raise_factor: ArrayLike = 2.0,
    min_scale: ArrayLike = 0.0,
    max_scale: ArrayLike = 4096.0,
    test: StationarityTest | None = None,
) -> optax.GradientTransformation:
    """Scale updates down whenever training is stationary, and up while it only drifts.

    Chain it after the optimiser, and pass `params` to `update`. Any clipping of the final step
    goes after it: `optax.chain(optax.sgd(0.01), scale_by_fdr(), optax.clip_by_global_norm(1))`.

    Steps that oscillate and grow are cut at once, whatever the test says. A raise is handed back
    if the optimiser's own steps double, as they do in a warm-up.

    Args:
        cut_factor: the paper's X, which multiplies the scale at each cut.
        raise_factor: multiplies the scale at each finding of drift.
        min_scale: the scale's lower bound.
        max_scale: its upper bound. With 1, the optimiser's own step is never exceeded.
        test: the stationarity test, by default `SpreadTest()`.
    """
    cut_by = as_floats("cut_factor", cut_factor, 0)
    raise_by = as_floats("raise_factor", raise_factor, 0)
    lowest, highest = as_floats("min_scale", min_scale, 0), as_floats("max_scale", max_scale, 0)
    require("cut_factor", cut_by, lambda x: (x > 0) & (x < 1), "between 0 and 1")
    require("raise_factor", raise_by, lambda x: x >= 1, "at least 1")
    require("min_scale", lowest, lambda x: (x >= 0) & (x <= 1), "from 0 to 1")
    require("max_scale", highest, lambda x: x >= 1, "at least 1")
    judge = SpreadTest() if test is None else test
    instance_of("test", judge, StationarityTest, "a StationarityTest, such as SpreadTest()")

    def init(params: PyTree) -> FDRState:
        require_floats("params", params)
        position = watched(params)
        return FDRState(
            scale=jnp.ones((), position.dtype),
            cuts=jnp.zeros((), jnp.int32),
            raises=jnp.zeros((), jnp.int32),
            statistic=jnp.ones((), position.dtype),
            unstable_scale=jnp.zeros((), position.dtype),
            raised_size=jnp.zeros((), position.dtype),
            average=start_average(params),
            log=empty_log(position),
            test=judge.init(params),
        )

    def update(updates: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, FDRState]:
        if params is None:
            raise ValueError(
                "params must be given, since scale_by_fdr watches them move: call "
                "update(grads, state, params); got None"
            )
        # Verdicts act from the next step on, so no pass over the parameters has to wait for them.
        updates = jax.tree.map(lambda u: (state.scale * u).astype(jnp.result_type(u)), updates)
        # Decisions have no derivative, and their square roots would turn a zero one into NaN.
        seen, target = jax.lax.stop_gradient((params, optax.apply_updates(params, updates)))
        verdict, test_state = judge.update(seen, state.test)
        average = include(state.average, params, hurry=verdict.trending)
        # XLA shares `target` with the caller's sum. Sampling the updates would make it store them.
        log = record(state.log, watched(seen), watched(target))

        dtype, unstable = state.scale.dtype, is_unstable(log)
        # Underflow to zero would be final, for no raise could undo it.
        least = jnp.maximum(lowest, jnp.finfo(dtype).tiny)
        factor = _factor(verdict, log, state, cut_by, raise_by)
        scale = jnp.clip(factor * state.scale, least, highest).astype(dtype)
        log, overreached = rescale(log, scale / state.scale), unstable & (state.scale > 1)
        return updates, FDRState(
            scale=scale,
            cuts=state.cuts + (scale < state.scale),
            raises=state.raises + (scale > state.scale),
            statistic=jnp.asarray(verdict.statistic, dtype),
            unstable_scale=jnp.where(overreached, state.scale, state.unstable_scale),
            raised_size=jnp.where(scale > state.scale, log.typical, state.raised_size),
            average=restart(average, when=verdict.drifting | unstable),
            log=log,
            test=test_state,
        )

    return optax.GradientTransformation(init, update)


def _factor(
    verdict: Verdict, log: StepLog, state: FDRState, cut_by: Array, raise_by: Array
) -> Float[Array, ""]:
    """What to multiply the scale by. Later rules overrule earlier ones."""
    scale, applied = state.scale, applied_share(log)
    safe = (state.unstable_scale == 0) | (raise_by * scale < 0.75 * state.unstable_scale)
    factor = jnp.where(verdict.drifting & safe & (applied > _UNCLIPPED), raise_by, 1)
    outgrown = (scale > 1) & (log.typical > 4 * state.raised_size)
    factor = jnp.where(outgrown, 0.5, factor)
    slack = jnp.where(applied < _CLIPPED, applied, 1)
    factor = jnp.where(verdict.stationary, cut_by * slack, factor)
    # An unstable direction grows by (step size * curvature - 1), so this makes the product 1.
    return jnp.where(is_unstable(log), 1 / (1 + log.growth), factor)


def read_schedule(opt_state: optax.OptState) -> SchedulerStatus:
    """The scheduler's figures, from wherever it sits inside an optimiser's state."""
    found = find_schedulers(opt_state)
    if len(found) != 1:
        remedy = "; pass the part that holds the one you want" if found else ""
        raise ValueError(
            f"opt_state must hold the state of exactly one scale_by_fdr, got {len(found)}{remedy}"
        )
    (state,) = found
    return SchedulerStatus(
        state.scale, state.cuts, state.raises, state.statistic, state.average.value
    )


def find_schedulers(opt_state: optax.OptState) -> list[FDRState]:
    """The state of every `scale_by_fdr` inside an optimiser's state."""
    nodes = jax.tree.leaves(opt_state, is_leaf=lambda node: isinstance(node, FDRState))
    return [node for node in nodes if isinstance(node, FDRState)]
