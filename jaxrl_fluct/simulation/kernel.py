"""The pure kernel that both drivers share: how runs begin, move and are recorded."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree, UInt32

from ..model import Add, Model, Step, transition
from ..model.coordinates import Coordinates, RunFunction
from ..model.survey import Site
from . import statistics
from .generator import stream_keys
from .layout import Layout
from .sampling import SamplingDraw, pairs_needed

NEVER = -1


class Run(NamedTuple):
    """One run, or with a run axis on every leaf, many. Parts that were not asked for are None."""

    number: UInt32[Array, ""]
    params: PyTree
    state: Any
    valid: Int[Array, ""]
    log_probability: Float[Array, ""] | None
    stopped_at: Int[Array, ""] | None
    passed_at: Int[Array, ""] | None
    # The running mean of the coordinates, and what rounding has left out of it.
    average: tuple[Float[Array, " d"], Float[Array, " d"]] | None


class Record(NamedTuple):
    """What is kept of a group of runs at one step."""

    sums: statistics.Sums
    finite: Bool[Array, ""]
    valid: Bool[Array, ""]
    samples: Float[Array, "d kept"]


class Job(eqx.Module):
    """Everything that determines the runs."""

    model: Model
    coordinates: Coordinates
    event: RunFunction | None
    average_from: Int[Array, ""] | None
    key: PRNGKeyArray
    dtype: Any = eqx.field(static=True)
    sites: tuple[tuple[Site, ...], tuple[Site, ...]] = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)
    scored: bool = eqx.field(static=True, default=False)
    sampler: type[SamplingDraw] = eqx.field(static=True, default=SamplingDraw)

    def with_layout(self, layout: Layout) -> "Job":
        return dataclasses.replace(self, layout=layout)

    def begin(self, number: UInt32[Array, ""]) -> Run:
        """Run number `number` before its first step."""
        t, never = jnp.int32(0), jnp.int32(NEVER)
        draw = self._draw(0, self._keys(0), number, t)
        params, state = transition.start(self.model, draw)
        stops = transition.is_done(self.model, t, params, state) is not None
        blank = jnp.zeros(len(self.coordinates.names), self.coordinates.dtype)
        run = Run(
            number=number,
            params=params,
            state=state,
            valid=jnp.int32(1),
            log_probability=jnp.zeros((), self.dtype) if self.scored else None,
            stopped_at=never if stops else None,
            passed_at=None if self.event is None else never,
            average=None if self.average_from is None else (blank, blank),
        )
        return self._noted(t, run, draw)

    def mover(self) -> Callable[[Step, Run], Run]:
        """The function that takes a run through step `t`, unless it has stopped."""
        keys = self._keys(1)

        def move(t: Step, run: Run) -> Run:
            draw, now = self._draw(1, keys, run.number, t), (run.params, run.state)
            changes = transition.propose(self.model, t, *now, draw)
            params, state = transition.apply_changes(now, _unless_stopped(run, now, changes))
            moved = run._replace(params=params, state=state)
            noted = self._noted(t + 1, moved, draw)
            return _unless_stopped(run, moved, noted)

        return move

    def tile_mover(self) -> Callable[[Step, Run], Run]:
        """`mover` for a tile of runs."""
        move = self.mover()
        return lambda t, tile: self.layout.over_steps(functools.partial(move, t))(tile)

    def record(self, t: Step, runs: Run, live: Bool[Array, " runs"], kept: int) -> Record:
        """The sums over the `live` runs, and the coordinates of the first `kept`."""

        def observe(run: Run) -> tuple[Float[Array, " d"], Bool[Array, ""]]:
            now = t if run.stopped_at is None else jnp.where(run.stopped_at < 0, t, run.stopped_at)
            values = self.coordinates(now, run.params, run.state)
            # Non-finite coordinates show in the sums, but an observable may hide such params.
            hidden = [] if self.coordinates.observable is None else jax.tree.leaves(run.params)
            return values, jnp.array([jnp.isfinite(leaf).all() for leaf in hidden], bool).all()

        values, finite = self.layout.over_runs(observe)(runs)
        values = jnp.moveaxis(values, self.layout.run_axis, -1)
        return Record(
            sums=statistics.summarise(values, live, runs.log_probability),
            finite=(finite | ~live).all(),
            valid=((runs.valid > 0) | ~live).all(),
            samples=values[:, :kept],
        )

    def _keys(self, phase: int) -> UInt32[Array, "pairs 2"]:
        return stream_keys(self.key, phase, pairs_needed(self.sites[phase]))

    def _draw(self, phase: int, keys: Array, number: Array, t: Step) -> SamplingDraw:
        pin = self.layout.pin
        return self.sampler(self.dtype, self.sites[phase], keys, number, t, pin, self.scored)

    def _noted(self, t: Step, run: Run, draw: SamplingDraw) -> Run:
        """`run` with its bookkeeping brought up to step `t`."""
        now = t, run.params, run.state
        run = run._replace(valid=jnp.where(draw.valid, run.valid, 0))
        if run.log_probability is not None:
            run = run._replace(log_probability=run.log_probability + draw.log_probability)
        if (done := transition.is_done(self.model, *now)) is not None:
            run = run._replace(stopped_at=jnp.where(done, t, NEVER))
        if self.event is not None and run.passed_at is not None:
            holds = transition.as_flag("first_passage", self.event(*now))
            arrives = holds & (run.passed_at == NEVER)
            run = run._replace(passed_at=jnp.where(arrives, t, run.passed_at))
        if run.average is not None and self.average_from is not None:
            mean, lost = run.average
            count = jnp.maximum(t - self.average_from, 1).astype(mean.dtype)
            change = (self.coordinates(*now) - mean - lost) / count + lost
            run = run._replace(average=(mean + change, change - (mean + change - mean)))
        return run


def _unless_stopped(run: Run, before: PyTree, after: PyTree) -> PyTree:
    """`after`, or no change to `before` if the run has stopped. No whole table is copied."""
    if run.stopped_at is None:
        return after
    running = run.stopped_at == NEVER

    def chosen(old: Array, new: Any) -> Any:
        if isinstance(new, Add):
            return Add(new.index, jnp.where(running, new.amount, 0))
        return old if new is old else jnp.where(running, new, old)

    return jax.tree.map(chosen, before, after)
