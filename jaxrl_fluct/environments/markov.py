"""Tabular Markov games and decision processes."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .. import checks
from ..model import FRACTION, NON_NEGATIVE, REAL, Draw, Player, Step, setting, take
from ..model.players import labels
from .base import Actions, Environment, Rewards
from .tables import (
    checked_noise,
    checked_start,
    first_state,
    names_of_players,
    range_of,
    require_distributions,
    state_index,
    with_noise,
)

# Rows with at most this many successors are sampled, and enumerated, over those alone.
_MOST_LISTED = 16


class MarkovGame(Environment):
    """A stochastic game whose state every player observes.

    Args:
        transitions: probabilities `[state, each player's action..., next state]`.
        rewards: for each player, an array `[state, each player's action...]`, with a last axis
            for the next state if the reward depends on it.
        start: the first state, by number or name, or a probability for each state.
        terminal: the states that end an episode. The next one begins at once, from `start`.
            Their rows of `transitions` and `rewards` are not used.
        noise: the standard deviation of normal noise on each reward: one, or one per player.
        state_names, player_names, action_names: labels; `action_names` has a list per player.
    """

    # The states that each row can lead to, padded with others. None if rows have too many.
    successors: Int[Array, "..."] | None
    start_state: int | None = eqx.field(static=True)
    terminal: tuple[int, ...] = eqx.field(static=True)
    state_names: tuple[str, ...] = eqx.field(static=True)
    player_names: tuple[str, ...] = eqx.field(static=True)
    action_names: tuple[tuple[str, ...], ...] = eqx.field(static=True)
    transitions: Any = setting(FRACTION, ndim=None)
    rewards: Any = setting(REAL, ndim=None)
    start_weights: Any = setting(FRACTION, ndim=1)
    noise: Any = setting(NON_NEGATIVE, ndim=None)

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        start: Any = 0,
        terminal: Any = (),
        noise: Any = None,
        state_names: Sequence[str] | None = None,
        player_names: Sequence[str] | None = None,
        action_names: Sequence[Sequence[str]] | None = None,
    ) -> None:
        table = checks.as_floats("transitions", transitions)
        if table.ndim < 3 or table.shape[0] != table.shape[-1]:
            raise ValueError(
                "transitions must have shape [states, each player's actions..., states], "
                f"got {table.shape}"
            )
        count, *sizes, _ = table.shape
        self.rewards = checks.as_floats("rewards", rewards)
        shapes = [(len(sizes), count, *sizes), (len(sizes), *table.shape)]
        if self.rewards.shape not in shapes:
            raise ValueError(
                f"rewards must have shape {shapes[0]} or {shapes[1]}, with players on the first "
                f"axis, got {self.rewards.shape}"
            )
        self.noise = checked_noise(noise, len(sizes))
        self.player_names, self.action_names = names_of_players(sizes, player_names, action_names)
        names = labels("state_names", count if state_names is None else state_names, count)
        self.state_names = names
        self.start_state, self.start_weights = checked_start(start, names)
        ends = [terminal] if np.isscalar(terminal) else terminal
        self.terminal = tuple(sorted({state_index("terminal", end, names) for end in ends}))
        # Closures step from every state, reached or not, so even these rows need a successor.
        if self.terminal:
            ends = np.array(self.terminal)
            table = table.at[ends].set(0).at[ends, ..., ends].set(1)
        self.transitions, self.successors = table, _listed_successors(table)

    def __check_init__(self) -> None:
        require_distributions("transitions", self.transitions, can_end=True)
        if self.start_weights is not None:
            require_distributions("start", self.start_weights)
        if checks.is_traced(self.start_weights):
            return
        weights = self.start_weights
        starts = [self.start_state] if weights is None else np.flatnonzero(weights)
        if both := sorted(set(self.terminal).intersection(starts)):
            raise ValueError(f"start must not be terminal, got state {self.state_names[both[0]]!r}")

    @property
    def n_states(self) -> int:
        return len(self.state_names)

    @property
    def players(self) -> tuple[Player, ...]:
        named = zip(self.player_names, self.action_names, strict=True)
        return tuple(Player(name, actions, self.state_names) for name, actions in named)

    def init(self, draw: Draw) -> Int[Array, ""]:
        return first_state(self.start_state, self.start_weights, draw)

    def observe(self, state: Any) -> Sequence[Int[Array, ""]]:
        return [jnp.asarray(state, jnp.int32)] * len(self.player_names)

    def mean_rewards(self, state: Any, actions: Actions) -> Rewards:
        if not self._pays_on_arrival:
            return self._paid(state, *actions)
        return list(
            self.expect(state, actions, lambda end: jnp.stack(self._paid(state, *actions, end)))
        )

    def step(self, t: Step, state: Any, actions: Actions, draw: Draw) -> tuple[Any, Rewards]:
        successors, probabilities = self._row(state, actions)
        after = draw.choice(probabilities)
        after = after if self.successors is None else take(successors, after)
        index = (state, *actions, after) if self._pays_on_arrival else (state, *actions)
        return after, with_noise(self._paid(*index), self.noise, draw)

    def is_terminal(self, state: Any) -> Bool[Array, ""] | None:
        return (np.array(self.terminal, np.int32) == state).any() if self.terminal else None

    def expect(self, state: Any, actions: Actions, value: Callable[[Any], Array]) -> Array:
        successors, probabilities = self._row(state, actions)
        return (probabilities * jax.vmap(value, out_axes=-1)(successors)).sum(-1)

    def with_fields(self, fields: dict[str, Any]) -> Environment:
        unlisted = "transitions" in fields and self.successors is not None
        return super().with_fields(fields | {"successors": None} if unlisted else fields)

    def reward_range(self, player: int) -> tuple[Any, Any]:
        live = np.setdiff1d(np.arange(self.n_states), self.terminal)
        means, possible = self.rewards[player][live], self.transitions[live] > 0
        if self._pays_on_arrival:
            means = jnp.where(possible, means, means.ravel()[possible.argmax()])
        return range_of(means, self.noise, player)

    def _row(self, state: Any, actions: Actions) -> tuple[Int[Array, " n"], Float[Array, " n"]]:
        """The states that may come next, and their probabilities."""
        if self.successors is None:
            everywhere = jnp.arange(self.n_states, dtype=jnp.int32)
            return everywhere, take(self.transitions, state, *actions)
        listed = take(self.successors, state, *actions)
        return listed, jnp.stack([take(self.transitions, state, *actions, end) for end in listed])

    def _paid(self, *index: Any) -> Rewards:
        return [take(self.rewards, player, *index) for player in range(len(self.rewards))]

    @property
    def _pays_on_arrival(self) -> bool:
        return self.rewards.ndim > self.transitions.ndim


class MDP(MarkovGame):
    """A Markov game of one player.

    `transitions` is `[state, action, next state]`, and `rewards` is `[state, action]` or
    `[state, action, next state]`. The other arguments are those of `MarkovGame`.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        start: Any = 0,
        terminal: Any = (),
        noise: Any = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
    ) -> None:
        transitions = checks.as_floats("transitions", transitions, 3)
        rewards = checks.as_floats("rewards", rewards)
        if rewards.shape not in [transitions.shape[:2], transitions.shape]:
            raise ValueError(
                f"rewards must have shape {transitions.shape[:2]} or {transitions.shape}, to match "
                f"transitions, got {rewards.shape}"
            )
        super().__init__(
            transitions,
            rewards[None],
            start=start,
            terminal=terminal,
            noise=noise,
            state_names=state_names,
            action_names=None if action_names is None else [action_names],
        )


def _listed_successors(transitions: Array) -> Int[Array, "..."] | None:
    if checks.is_traced(transitions):
        return None
    impossible = np.asarray(transitions) == 0
    most = int((~impossible).sum(-1).max())
    if most > min(_MOST_LISTED, len(transitions) // 2):
        return None
    return jnp.asarray(impossible.argsort(-1, stable=True)[..., :most], jnp.int32)
