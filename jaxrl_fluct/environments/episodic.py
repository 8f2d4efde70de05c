"""Tabular episodic decision processes, with their exact expected returns."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from .. import checks
from ..model import FRACTION, REAL, Numeric, setting, take

State = Int[Array, ""]
Policy = Float[Array, "observations actions"]

_SEARCH_POINTS, _SEARCH_ROUNDS = 33, 7
_MOST_SWEEPS = 100_000


class Episodic(Numeric):
    """A finite process in which one agent acts until it reaches a terminal state.

    A policy is a table of probabilities `[observation, action]`. With two actions, one number
    stands for the probability of action 1 at every observation.
    """

    transitions: eqx.AbstractVar[Float[Array, "states actions states"]]
    rewards: eqx.AbstractVar[Float[Array, "states actions states"]]
    initial: eqx.AbstractVar[Float[Array, " states"]]
    terminal: eqx.AbstractVar[tuple[int, ...]]
    observations: eqx.AbstractVar[tuple[int, ...]]

    @property
    def policy_shape(self) -> tuple[int, int]:
        """The numbers of observations and of actions."""
        return max(self.observations) + 1, self.transitions.shape[1]

    def begin(self, uniform: Float[Array, ""]) -> State:
        """The first state of an episode, from a uniform number."""
        return inverse_cdf(self.initial, uniform)

    def observe(self, state: State) -> Int[Array, ""]:
        """What the agent sees in `state`."""
        return take(np.array(self.observations, np.int32), state)

    def move(
        self, state: State, action: Int[Array, ""], uniform: Float[Array, ""]
    ) -> tuple[State, Float[Array, ""], Bool[Array, ""]]:
        """The next state, the reward and whether the episode has ended, from a uniform number."""
        after = inverse_cdf(take(self.transitions, state, action), uniform)
        return after, take(self.rewards, state, action, after), take(~self._playing, after)

    def expected_return(self, policy: ArrayLike, discount: ArrayLike = 1.0) -> Float[Array, ""]:
        """J, exactly and differentiably. It is NaN if some state's episodes never end."""
        return self._evaluate(self._as_policy(policy), discount)[0]

    def expected_length(self, policy: ArrayLike) -> Float[Array, ""]:
        """The mean number of steps in an episode."""
        return self._evaluate(self._as_policy(policy), 1.0)[1]

    def best_probability(self, discount: ArrayLike = 1.0) -> Float[Array, ""]:
        """The probability of action 1 that maximises J, for a blind agent with two actions."""
        if self.policy_shape != (1, 2):
            raise ValueError(
                "best_probability needs 1 observation and 2 actions, "
                f"got {self.policy_shape[0]} and {self.policy_shape[1]}"
            )

        def zoom(_: int, ends: Array) -> Array:
            grid = jnp.linspace(ends[0], ends[1], _SEARCH_POINTS)
            best = jnp.nanargmax(jax.vmap(self.expected_return, (0, None))(grid, discount))
            return grid[jnp.clip(best + jnp.array([-1, 1]), 0, _SEARCH_POINTS - 1)]

        return lax.fori_loop(0, _SEARCH_ROUNDS, zoom, jnp.array([0, 1], self.rewards.dtype)).mean()

    @property
    def knows_best(self) -> bool:
        """Whether `best_return` applies: states are seen in full, or the policy is one number."""
        seen = np.array(self.observations)[self._playing]
        return self.policy_shape == (1, 2) or len(set(seen)) == len(seen)

    def best_return(self, discount: ArrayLike = 1.0) -> Float[Array, ""]:
        """The largest J of any policy."""
        if not self.knows_best:
            raise ValueError(
                "best_return needs a different observation for each state, or 1 observation and "
                f"2 actions, got observations {list(self.observations)}"
            )
        if self.policy_shape == (1, 2):
            return self.expected_return(self.best_probability(discount), discount)

        def sweep(carry: tuple) -> tuple:
            sweeps, values, _ = carry
            targets = jnp.sum(self.transitions * (self.rewards + discount * values), axis=-1)
            return sweeps + 1, jnp.where(self._playing, targets.max(axis=-1), 0), values

        def changing(carry: tuple) -> Array:
            sweeps, values, before = carry
            rounding = 4 * jnp.finfo(values.dtype).eps * jnp.abs(values).max()
            return (sweeps < _MOST_SWEEPS) & (jnp.abs(values - before).max() > rounding)

        zeros = jnp.zeros_like(self.rewards[:, 0, 0])
        sweeps, values, _ = lax.while_loop(changing, sweep, sweep((0, zeros, zeros)))
        return jnp.where(sweeps < _MOST_SWEEPS, self.initial @ values, jnp.nan)

    @property
    def _playing(self) -> Bool[np.ndarray, " states"]:
        return ~np.isin(np.arange(len(self.observations)), self.terminal)

    def _evaluate(self, policy: Policy, discount: ArrayLike) -> Float[Array, "2"]:
        """The discounted return and length, by one linear solve."""
        checks.require("discount", discount, FRACTION.contains, str(FRACTION))
        playing = np.flatnonzero(self._playing)
        choices = policy[np.array(self.observations)[playing]]
        moves = choices[:, :, None] * self.transitions[playing]
        pay = jnp.sum(moves * self.rewards[playing], axis=(1, 2))
        system = jnp.eye(len(playing), dtype=pay.dtype) - discount * moves.sum(axis=1)[:, playing]
        totals = jnp.linalg.solve(system, jnp.stack([pay, jnp.ones_like(pay)], axis=1))
        # An endless loop makes the system singular, which rounding can turn into any number.
        lengths = totals[:, 1]
        ends = jnp.all((lengths > 0) & (lengths * jnp.finfo(pay.dtype).eps < 0.01))
        return jnp.where(ends, self.initial[playing] @ totals, jnp.nan)

    def _as_policy(self, policy: ArrayLike) -> Policy:
        # Not `as_floats`, since a policy that has diverged should give NaN rather than raise.
        table = jnp.asarray(policy)
        if table.ndim == 0 and self.policy_shape[1] == 2:
            table = jnp.broadcast_to(jnp.stack([1 - table, table]), self.policy_shape)
        if table.shape != self.policy_shape:
            raise ValueError(
                f"policy must have the shape {self.policy_shape}, [observation, action], "
                f"got shape {table.shape}"
            )
        checks.require("policy", table, lambda p: ~((p < 0) | (p > 1)), str(FRACTION))
        _require_unit_sums("policy", table)
        return table


class EpisodicMDP(Episodic):
    """Any tabular episodic process, seen in full or in part.

    Args:
        transitions: probabilities `[state, action, next state]`. Terminal rows are ignored.
        rewards: one number, `[state, action]` or `[state, action, next state]`.
        terminal: the states that end an episode.
        start: the first state, or a probability for each.
        observations: what the agent sees in each state, from 0 up. By default, the state.
    """

    terminal: tuple[int, ...] = eqx.field(static=True)
    observations: tuple[int, ...] = eqx.field(static=True)
    transitions: Any = setting(FRACTION, ndim=3)
    rewards: Any = setting(REAL, ndim=3)
    initial: Any = setting(FRACTION, ndim=1)

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        terminal: Any,
        start: Any = 0,
        observations: Any = None,
    ) -> None:
        self.transitions = checks.as_floats("transitions", transitions, 3)
        shape = states, _, _ = self.transitions.shape
        if shape[2] != states:
            raise ValueError(f"transitions must be [state, action, state], got shape {shape}")
        pay = checks.as_floats("rewards", rewards, (0, 2, 3))
        if pay.shape != shape[: pay.ndim]:
            raise ValueError(f"rewards must have the shape {shape[: pay.ndim]}, got {pay.shape}")
        self.rewards = jnp.zeros_like(self.transitions) + (pay[..., None] if pay.ndim == 2 else pay)

        self.terminal = _as_indices("terminal", terminal, states)
        seen = range(states) if observations is None else observations
        self.observations = _as_indices("observations", seen, states)
        if len(self.observations) != states:
            raise ValueError(
                f"observations must have one entry for each of the {states} states, "
                f"got {len(self.observations)}"
            )
        _require_unit_sums("transitions", self.transitions, skip=~self._playing[:, None])

        if jnp.ndim(jnp.asarray(start)) == 0:
            start = np.arange(states) == checks.as_count("start", start, most=states - 1)
        self.initial = checks.as_floats("start", start, 1).astype(self.transitions.dtype)
        if len(self.initial) != states:
            raise ValueError(f"start must have {states} probabilities, got {len(self.initial)}")
        _require_unit_sums("start", self.initial)
        checks.require("start", self.initial * ~self._playing, lambda p: p == 0, "0 if terminal")


def inverse_cdf(probabilities: Any, uniform: Float[Array, ""]) -> Int[Array, ""]:
    """An index with the given probabilities, from a uniform number below one."""
    if len(probabilities) == 2:
        return (uniform >= probabilities[0]).astype(jnp.int32)
    sums = jnp.cumsum(jnp.asarray(probabilities))
    return jnp.sum(uniform * sums[-1] >= sums[:-1], dtype=jnp.int32)


def _as_indices(name: str, values: Any, states: int) -> tuple[int, ...]:
    return tuple(checks.as_count(name, x, most=states - 1) for x in np.ravel(values).tolist())


def _require_unit_sums(name: str, probabilities: Array, skip: ArrayLike = False) -> None:
    sums = jnp.where(skip, 1, probabilities.sum(axis=-1))
    checks.require(f"the sum of {name}", sums, lambda x: ~(np.abs(x - 1) > 1e-4), "1")
