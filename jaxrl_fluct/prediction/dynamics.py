"""A model as a map on flat parameters, with a weighted branch for each outcome of its draws."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from ..model import Add, Model, Step, transition
from ..model.coordinates import flatten
from ..model.smoothness import find_jump
from ..model.survey import survey
from ..results import Reason
from .outcomes import Outcome, ReplayDraw, all_outcomes, count_outcomes

MAX_BRANCHES = 2**16


class Branch(NamedTuple):
    """One outcome of a step: `amounts` are added at `entries` of the flat parameters."""

    weight: Float[Array, "..."]
    entries: Int[Array, "... k"]
    amounts: Float[Array, "... k"]
    state: Int[Array, "..."]
    valid: Bool[Array, "..."]


class Points(NamedTuple):
    """Weighted values of the flat parameters and the state."""

    weight: Float[Array, "..."]
    values: Float[Array, "... d"]
    state: Int[Array, "..."]
    valid: Bool[Array, "..."]


class Dynamics:
    """`model`, enumerated with `nodes` quadrature nodes for each continuous draw."""

    def __init__(self, model: Model, nodes: int = 3) -> None:
        self.model, self.nodes, self.shapes = model, nodes, survey(model)
        self.size, self.n_states = self.shapes.size, model.n_states
        leaves = jax.tree.leaves(self.shapes.params)
        self.dtype = np.dtype(jnp.result_type(np.float32, *(leaf.dtype for leaf in leaves)))
        sites = self.shapes.init_sites, self.shapes.step_sites
        if self.n_states is None:
            raise ValueError(
                "model has n_states = None, so there is no finite state to condition on and it "
                "cannot be predicted; use simulate"
            )
        if any(site.kind == "key" for site in (*sites[0], *sites[1])):
            raise ValueError("model calls draw.key(), which cannot be enumerated; use simulate")
        self.n_starts, self.n_branches = (count_outcomes(part, nodes) for part in sites)
        most = max(self.n_starts, self.n_branches)
        require_within("the outcomes of one call of init or step", most, MAX_BRANCHES)

    def refuse_stopping(self, solver: str) -> None:
        if self.shapes.stops:
            raise ValueError(
                f"model defines done(), and {solver} cannot follow runs that stop; "
                "use simulate, or predict with Exact() over a few steps"
            )

    def outcomes(self) -> Outcome:
        return all_outcomes(self.shapes.step_sites, self.nodes, self.shapes.dtype)

    def unflatten(self, values: Float[Array, " d"]) -> PyTree:
        leaves, structure = jax.tree.flatten(self.shapes.params)
        ends = np.cumsum([leaf.size for leaf in leaves]).tolist()
        return structure.unflatten(
            values[end - leaf.size : end].reshape(leaf.shape).astype(leaf.dtype)
            for leaf, end in zip(leaves, ends, strict=True)
        )

    def starts(self) -> Points:
        """Every way that a run can begin."""
        outcomes = all_outcomes(self.shapes.init_sites, self.nodes, self.shapes.dtype)
        return jax.vmap(self._start)(outcomes)

    def branch(self, t: Step, values: Float[Array, " d"], state: Any, outcome: Outcome) -> Branch:
        """One outcome of a step, as a change to only the entries that it touches."""
        params, draw = self.unflatten(values), ReplayDraw(self.shapes.dtype, outcome)
        changes, after = transition.propose(self.model, t, params, state, draw)
        entries, amounts, begin = [], [], 0
        leaves, structure = jax.tree.flatten(params)
        for leaf, change in zip(leaves, structure.flatten_up_to(changes), strict=True):
            places = begin + jnp.arange(leaf.size, dtype=jnp.int32).reshape(leaf.shape)
            if isinstance(change, Add):
                # JAX drops an addition that is out of bounds.
                places = places.at[change.index].get(mode="fill", fill_value=-1)
                amount = jnp.where(places < 0, 0, change.amount)
            else:
                amount = change - leaf
            entries.append(jnp.maximum(places, 0).ravel())
            amounts.append(amount.astype(self.dtype).ravel())
            begin += leaf.size
        weight = draw.probability.astype(self.dtype)
        return Branch(weight, jnp.concatenate(entries), jnp.concatenate(amounts), after, draw.valid)

    def branches(self, t: Step, values: Float[Array, " d"], state: Any) -> Branch:
        """Every outcome of a step, along the first axis."""
        every = jax.vmap(functools.partial(self.branch, t, values, state))(self.outcomes())
        # An impossible branch may divide by its own probability.
        void = (every.weight == 0)[:, None] & ~jnp.isfinite(every.amounts)
        return every._replace(amounts=jnp.where(void, 0, every.amounts))

    def increments(self, branch: Branch) -> Float[Array, "... d"]:
        """The change to every entry."""
        places = branch.entries[..., None] == jnp.arange(self.size)
        if branch.entries.shape[-1] > 4 and not self.is_sparse:
            return branch.amounts
        return sum(
            jnp.where(places[..., k, :], branch.amounts[..., k, None], 0)
            for k in range(branch.entries.shape[-1])
        )  # pyright: ignore[reportReturnType]

    def fault(self, reached: Branch | Points, weight: Float[Array, "..."]) -> Int[Array, ""]:
        """What is wrong with the branches that have any `weight`, as a `Reason`."""
        outside = (reached.state < 0) | (reached.state >= self.n_states)
        improper = (~reached.valid & (weight != 0)).any()
        return first_fault(
            {
                Reason.INVALID_PROBABILITIES: improper,
                Reason.INVALID_STATE: (outside & (weight > 0)).any(),
            }
        )

    @functools.cached_property
    def n_changed(self) -> int:
        """How many entries one branch changes."""
        return jax.eval_shape(self._any_branch, *self._blank()).entries.size

    @property
    def is_sparse(self) -> bool:
        """Whether any leaf is updated by `Add`."""
        return self._n_added > 0

    @property
    def has_exact_amounts(self) -> bool:
        """Whether every leaf is, so that no change is the difference of two rounded values."""
        return self._n_added == len(jax.tree.leaves(self.shapes.params))

    @functools.cached_property
    def _n_added(self) -> int:
        def proposed(values: Array, noise: Array) -> PyTree:
            draw = ReplayDraw(self.shapes.dtype, self._outcome(noise))
            zero = jnp.int32(0)
            changes, _ = transition.propose(self.model, zero, self.unflatten(values), zero, draw)
            leaves = jax.tree.structure(self.shapes.params).flatten_up_to(changes)
            return [zero for leaf in leaves if isinstance(leaf, Add)]

        return len(jax.eval_shape(proposed, *self._blank()))

    @functools.cached_property
    def jumps_with_params(self) -> bool:
        """Whether a step jumps as the parameters move, as a greedy choice does."""
        values, noise = self._blank()
        return bool(find_jump(lambda values: self._any_branch(values, noise)[:-1], values))

    @functools.cached_property
    def jumps_with_noise(self) -> bool:
        """Whether `init` or `step` jumps as a continuous draw moves, which quadrature misjudges."""
        values, noise = self._blank()
        first = all_outcomes(self.shapes.init_sites, 1, self.shapes.dtype)
        first = jax.tree.map(lambda rows: rows[0], first)

        def both(noise: Array, first_noise: Array) -> Any:
            begun = self._start(first._replace(noise=first_noise))
            return self._any_branch(values, noise)[:-1], begun[:-1]

        return bool(noise.size + first.noise.size and find_jump(both, noise, first.noise))

    @property
    def depends_on_time(self) -> bool:
        """Whether `step` makes any use of `t`."""
        values, noise = self._blank()

        def floored(t: Array) -> Any:
            # Rounding is a jump, which is found only if the result needs it.
            step = jnp.floor(t).astype(jnp.int32)
            return self.branch(step, jnp.asarray(values), jnp.int32(0), self._outcome(noise))

        return bool(find_jump(floored, np.float32(0)))

    @property
    def jumps(self) -> bool:
        return self.jumps_with_params or self.jumps_with_noise

    def _start(self, outcome: Outcome) -> Points:
        draw = ReplayDraw(self.shapes.dtype, outcome)
        params, state = transition.start(self.model, draw)
        return Points(
            draw.probability.astype(self.dtype), flatten(params, self.dtype), state, draw.valid
        )

    def _blank(self) -> tuple[Any, Any]:
        continuous = sum(site.size for site in self.shapes.step_sites if not site.options)
        return np.zeros(self.size, self.dtype), np.zeros(continuous, self.shapes.dtype)

    def _outcome(self, noise: Array) -> Outcome:
        choices = sum(site.size for site in self.shapes.step_sites if site.options)
        return Outcome(jnp.zeros(choices, jnp.int32), noise, jnp.ones((), self.shapes.dtype))

    def _any_branch(self, values: Array, noise: Array) -> Branch:
        zero = jnp.int32(0)
        return self.branch(zero, jnp.asarray(values), zero, self._outcome(jnp.asarray(noise)))


def first_fault(faults: dict[Reason, Any], earlier: Any = 0) -> Int[Array, "..."]:
    """The code of the first of `faults` that holds, unless there was an `earlier` one."""
    code = jnp.int32(0)
    for reason, holds in reversed(faults.items()):
        code = jnp.where(holds, jnp.int32(reason), code)
    return either(earlier, code)


def either(earlier: Any, later: Any) -> Int[Array, "..."]:
    """The `earlier` fault if there is one, and otherwise the `later`."""
    return jnp.where(earlier != 0, earlier, later).astype(jnp.int32)


def require_within(what: str, size: int, limit: int, remedy: str = "use simulate") -> None:
    """Refuse a problem past a size limit."""
    if size > limit:
        shown = f"{size:,}" if size < 10**12 else f"about 1e{math.log10(size):.0f}"
        raise ValueError(
            f"model is too large: {what} must number at most {limit:,}, got {shown}; {remedy}"
        )
