"""Enumeration of every path."""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .. import checks
from ..model import Model, Step, transition
from ..model.smoothness import find_jump
from ..model.timeline import scan_saving
from ..results import Reason
from .dynamics import Dynamics, either, first_fault, require_within
from .gaussians import fitted_by_state, ratio
from .method import Course, Method
from .outcomes import has_product_rule
from .readout import Readout

MAX_PATHS = 2**22
MAX_ENTRIES = 2**26
_RUNNING = -1
# Moving this many paths by a step takes about as long as compiling one more stage.
_STAGE_WORK = 2**21


class _Paths(NamedTuple):
    weight: Float[Array, " n"]
    values: Float[Array, "n d"]
    state: Int[Array, " n"]
    stopped_at: Int[Array, " n"]
    # The outcomes still to come, as digits in the base of their number.
    future: Int[Array, " n"]


@dataclasses.dataclass(frozen=True)
class Exact(Method):
    """Follows every path, up to 4,194,304 of them: ten steps of a delayed 2x2 game.

    Each normal or uniform draw is integrated with `nodes` Gaussian quadrature nodes, which is
    exact for polynomials of degree below `2 * nodes` and converges quickly for smooth rules.
    """

    nodes: int = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", checks.as_count("nodes", self.nodes, least=2, most=100))

    def __repr__(self) -> str:
        return "Exact()" if self.nodes == Exact.nodes else f"Exact(nodes={self.nodes})"

    def dynamics(self, model: Model) -> Dynamics:
        return Dynamics(model, self.nodes)

    def count(self, dynamics: Dynamics, steps: int) -> int:
        """The number of paths, or for more than a thousand steps a lower bound."""
        return dynamics.n_starts * dynamics.n_branches ** min(steps, 1000)

    def check(self, dynamics: Dynamics, steps: int) -> None:
        count, remedy = self.count(dynamics, steps), "take fewer steps, or use Auto() or simulate"
        require_within("the paths of Exact()", count, MAX_PATHS, remedy)
        entries = count * dynamics.size * dynamics.n_states
        require_within("paths times parameters times states", entries, MAX_ENTRIES, remedy)
        sites = dynamics.shapes.init_sites, dynamics.shapes.step_sites
        if self.nodes != Exact.nodes and not all(has_product_rule(s, self.nodes) for s in sites):
            raise ValueError(
                "nodes to the power of the number of continuous draws in a step must be at most "
                f"125, got nodes={self.nodes}; use fewer nodes, or simulate"
            )

    def hides_jumps(self, dynamics: Dynamics, readout: Readout) -> bool:
        return False

    def follow(self, dynamics: Dynamics, readout: Readout, saves: np.ndarray) -> Course:
        steps, outcomes = int(saves[-1]), dynamics.outcomes()

        def stopped(t: Step, path: _Paths) -> _Paths:
            done = transition.is_done(
                dynamics.model, t, dynamics.unflatten(path.values), path.state
            )
            if done is None:
                return path
            return path._replace(
                stopped_at=jnp.where(done & (path.stopped_at < 0), t, path.stopped_at)
            )

        def move(t: Step, path: _Paths) -> tuple:
            future, digit = jnp.divmod(path.future, dynamics.n_branches)
            outcome = jax.tree.map(lambda rows: rows[digit], outcomes)
            branch = dynamics.branch(t, path.values, path.state, outcome)
            # Paths that have not parted yet are copies, which share their weight equally.
            weight = path.weight * branch.weight * dynamics.n_branches
            values = path.values + dynamics.increments(branch)
            values = jnp.where((weight != 0) | jnp.isfinite(values), values, path.values)
            moved = stopped(t + 1, _Paths(weight, values, branch.state, path.stopped_at, future))
            running = path.stopped_at < 0 if dynamics.shapes.stops else True
            moved = jax.tree.map(functools.partial(jnp.where, running), moved, path)
            return moved, branch, jnp.where(running, weight, 0)

        def step(t: Step, carry: tuple[_Paths, Array]) -> tuple[_Paths, Array]:
            paths, branches, weight = jax.vmap(move, (None, 0))(t, carry[0])
            return paths, either(carry[1], dynamics.fault(branches, weight))

        def record(t: Step, carry: tuple[_Paths, Array]) -> Course:
            paths, fault = carry
            weight = ratio(paths.weight, paths.weight.sum())
            now = jnp.where(paths.stopped_at < 0, t, paths.stopped_at)
            seen = jax.vmap(readout.at)(now, paths.values, paths.state)
            seen = jnp.where((weight != 0)[:, None] | jnp.isfinite(seen), seen, 0)
            by_state = fitted_by_state(weight, seen, paths.state, dynamics.n_states, readout.full)
            return Course(by_state, (weight[:, None] * paths.values).sum(0), fault)

        starts = dynamics.starts()
        running = jnp.full(dynamics.n_starts, _RUNNING, jnp.int32)
        paths = _Paths(starts.weight, starts.values, starts.state, running, 0 * running)
        carry = jax.vmap(stopped, (None, 0))(jnp.int32(0), paths), dynamics.fault(starts, starts[0])
        parts = []
        for begin, end in itertools.pairwise([0, *self._stage_ends(dynamics, steps)]):
            carry, part = scan_saving(
                lambda t, carry, begin=begin: step(begin + t, carry),
                lambda t, carry, begin=begin: record(begin + t, carry),
                (_copied(carry[0], dynamics.n_branches ** (end - begin)), carry[1]),
                end - begin,
                saves[((saves > begin) | (begin == 0)) & (saves <= end)] - begin,
            )
            parts += [] if part is None else [part]
        course = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *parts)
        rough = {Reason.NOT_SMOOTH: saves >= _first_rough_step(dynamics, readout)}
        return course._replace(fault=first_fault(rough, course.fault))

    def _stage_ends(self, dynamics: Dynamics, steps: int) -> list[int]:
        """A stage carries the paths of its last step throughout, so costly steps get their own."""
        first = steps
        if dynamics.n_branches > 1:
            while first > 1 and first * self.count(dynamics, first) > _STAGE_WORK:
                first -= 1
        return list(range(first, steps + 1))


def _copied(paths: _Paths, copies: int) -> _Paths:
    """`copies` of each path, one for each of its futures."""
    many = jax.tree.map(lambda leaf: jnp.repeat(leaf, copies, 0), paths)
    return many._replace(future=jnp.arange(len(many.weight), dtype=jnp.int32) % copies)


def is_discrete(dynamics: Dynamics) -> bool:
    """Whether every draw is a choice, so that enumeration needs no quadrature."""
    return all(site.options for site in (*dynamics.shapes.init_sites, *dynamics.shapes.step_sites))


def _first_rough_step(dynamics: Dynamics, readout: Readout) -> float:
    """The first step at which a few quadrature nodes would have to integrate a jump."""
    if is_discrete(dynamics):
        return np.inf
    model, shapes = dynamics.model, dynamics.shapes
    spread_from = 0 if any(not site.options for site in shapes.init_sites) else 1
    stops = find_jump(model.done, np.int32(0), shapes.params, shapes.state)
    if readout.jumps or dynamics.jumps_with_noise:
        return spread_from
    return spread_from + 1 if dynamics.jumps_with_params or stops else np.inf
