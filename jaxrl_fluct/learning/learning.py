"""Learners in an environment, as a model."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from .. import checks
from ..environments import Environment
from ..learners import Experience, Learner, Policy
from ..learners.base import indicator
from ..model import Draw, Model, Step, join_indices, split_index
from ..model.coordinates import RunFunction, entry_names
from ..model.structure import traced_once
from ..model.survey import survey
from .greedy import StableGreedy, changes_greedy, cycle_average
from .seats import Seat

Params = tuple[PyTree, ...]


class Context(NamedTuple):
    """The parts of a `Learning` model's state.

    `committed` has the next action of each learner that looks ahead, by its player's number.
    `changed_at` is the last step that changed a greedy action, if `StableGreedy` is watching.
    """

    environment: Any
    committed: dict[int, Array]
    changed_at: Array | None


class Learning(Model):
    """One learner for all the players of `environment`, or one each.

    `params` holds each player's own parameters in order. `state` is the environment's, unless a
    learner looks ahead or `StableGreedy` is watching; `context(state)` always separates its parts.

    Args:
        until: when a run stops: `StableGreedy(steps)`, or a condition on `(params, state)` or
            `(t, params, state)`.
    """

    environment: Environment
    learners: tuple[Learner, ...]
    until: StableGreedy | RunFunction | None

    def __init__(self, environment: Environment, *learners: Learner, until: Any = None) -> None:
        checks.instance_of("environment", environment, Environment, "an Environment")
        for learner in learners:
            checks.instance_of("each learner", learner, Learner, "a Learner, as its own argument")
        count = len(environment.players)
        if len(learners) not in (1, count):
            raise ValueError(
                f"give one learner for all, or one for each of the {count} players, "
                f"got {len(learners)}"
            )
        self.environment, self.learners = environment, learners
        is_ready = until is None or isinstance(until, StableGreedy | RunFunction)
        self.until = until if is_ready else RunFunction("until", until)

    def __check_init__(self) -> None:
        for seat in self._seats:
            seat.check_rewards(self.environment)
        # A pair that does not fit is refused here. Solvers reuse the trace.
        survey(self)

    @property
    def n_states(self) -> int | None:
        if self.environment.n_states is None or isinstance(self.until, StableGreedy):
            return None
        count = math.prod(self._state_sizes)
        return count if count < 2**31 else None

    def context(self, state: Any) -> Context:
        """The parts of `state`."""
        if self._is_plain:
            return Context(state, {}, None)
        if self.n_states is None:
            return state
        place, *actions = split_index(state, self._state_sizes)
        numbers = [seat.number for seat in self._looking_ahead]
        return Context(place, dict(zip(numbers, actions, strict=True)), None)

    def init(self, draw: Draw) -> tuple[Params, Any]:
        tables = [seat.learner.init(seat.player, draw) for seat in self._seats]
        place = self.environment.init(draw)
        game, _ = self.environment.instance(place)
        params = tuple(
            seat.learner.warmed(own, functools.partial(game.random_play, seat.number))
            for seat, own in zip(self._seats, tables, strict=True)
        )
        params = jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(draw.dtype), params)
        start = jnp.int32(0)
        changed_at = start if isinstance(self.until, StableGreedy) else None
        return params, self._state(place, self._commit(start, params, place, draw), changed_at)

    def step(self, t: Step, params: Params, state: Any, draw: Draw) -> tuple[Params, Any]:
        environment, seats = self.environment, self._seats
        place, committed, changed_at = self.context(state)
        observations = environment.observe(place)
        policies = self._current_policies(t, params, place)
        actions = [
            committed[i] if i in committed else policy.sample(draw)
            for i, policy in enumerate(policies)
        ]
        after, rewards, continues = self._play(t, place, actions, draw)
        committed = self._commit(t + 1, params, after, draw) if committed else {}
        seen = observations, actions, rewards, environment.observe(after), policies
        changes = []
        for seat, own, *parts in zip(seats, params, *seen, strict=True):
            experience = Experience(*parts)._replace(
                continues=continues, next_action=committed.get(seat.number)
            )
            if seat.learner.counterfactual:
                alternatives = seat.alternatives(environment, place, actions, experience)
                experience = experience._replace(alternatives=alternatives)
            changes.append(seat.learner.update(t, own, experience))
        if changed_at is not None:
            changed = functools.reduce(jnp.logical_or, map(changes_greedy, seats, params, changes))
            changed_at = jnp.where(changed, t + 1, changed_at)
        return tuple(changes), self._state(after, committed, changed_at)

    def done(self, t: Step, params: Params, state: Any) -> Bool[Array, ""] | None:
        if isinstance(self.until, StableGreedy):
            return t - state.changed_at >= self.until.steps
        return None if self.until is None else self.until(t, params, state)

    @property
    @traced_once
    def names(self) -> tuple[str, ...]:
        names = []
        for seat, own in zip(self._seats, survey(self).params, strict=True):
            player = seat.player
            for path, leaf in jax.tree.leaves_with_path(own):
                symbol = jax.tree_util.keystr(path, simple=True, separator=".")
                symbol = self._qualified(seat, symbol or seat.learner.symbol)
                if leaf.shape in [player.shape, (len(player.entries),)]:
                    names += [f"{symbol}[{entry}]" for entry in player.entries]
                elif leaf.shape == (player.n_observations,) != (1,):
                    names += [f"{symbol}[{seen}]" for seen in player.observations]
                else:
                    names += entry_names([(symbol, leaf)], symbol)
        return tuple(names)

    @property
    def observables(self) -> dict[str, Callable[..., Any]]:
        named: dict[str, Callable[..., Any]] = {
            "policies": self.policies,
            "action_frequencies": self.action_frequencies,
            "rewards": self.rewards,
        }
        if [player.n_observations for player in self.environment.players] == [1]:
            named |= {"optimal_action": self.optimal_action, "regret": self.regret}
        for name in self.environment.cycle_measures:
            named[name] = _CycleMeasure(self, name)
        return named

    def policies(self, t: Step, params: Params, state: Any) -> dict[str, Float[Array, ""]]:
        """Each player's probability of each action, at every observation."""
        named = {}
        for seat, own in zip(self._seats, params, strict=True):
            table = jax.vmap(
                lambda seen, seat=seat, own=own: seat.policy(t, own, seen).probabilities
            )(jnp.arange(seat.player.n_observations, dtype=jnp.int32))
            named |= self._labelled(seat, seat.player.entries, table.ravel())
        return named

    def action_frequencies(self, t: Step, params: Params, state: Any) -> dict[str, Any]:
        """The probability of each player's next action. Its mean is how often that is played."""
        named = {}
        for seat, chances in zip(self._seats, self._chances(t, params, state), strict=True):
            named |= self._labelled(seat, seat.player.actions, chances)
        return named

    def rewards(self, t: Step, params: Params, state: Any) -> dict[str, Float[Array, ""]]:
        """Each player's expected reward for the next step."""
        joint = functools.reduce(jnp.multiply.outer, self._chances(t, params, state))
        return {
            self._qualified(seat, "reward"): (joint.ravel() * own).sum()
            for seat, own in zip(self._seats, self._reward_tables(state), strict=True)
        }

    def optimal_action(self, t: Step, params: Params, state: Any) -> dict[str, Float[Array, ""]]:
        """In a bandit, the probability that the next arm has the highest mean."""
        (chances,), (means,) = self._chances(t, params, state), self._reward_tables(state)
        return {"optimal_action": jnp.where(means == means.max(), chances, 0).sum()}

    def regret(self, t: Step, params: Params, state: Any) -> dict[str, Float[Array, ""]]:
        """In a bandit, how far the next reward is expected to fall short of the highest mean."""
        (chances,), (means,) = self._chances(t, params, state), self._reward_tables(state)
        return {"regret": (chances * (means.max() - means)).sum()}

    def measure_cycle(self, name: str, params: Params, state: Any) -> Any:
        """One of the environment's `cycle_measures`, for greedy play from `state`."""
        game, place = self.environment.instance(self.context(state).environment)
        tables = [seat.table(own) for seat, own in zip(self._seats, params, strict=True)]
        return game.cycle_measures[name](cycle_average(game, tables, place))

    @property
    def _seats(self) -> list[Seat]:
        players = self.environment.players
        learners = self.learners * (len(players) // len(self.learners))
        return [Seat(i, *pair) for i, pair in enumerate(zip(players, learners, strict=True))]

    @property
    def _looking_ahead(self) -> list[Seat]:
        return [seat for seat in self._seats if seat.learner.looks_ahead]

    @property
    def _is_plain(self) -> bool:
        return not self._looking_ahead and not isinstance(self.until, StableGreedy)

    @property
    def _state_sizes(self) -> list[int]:
        return [self.environment.n_states, *(seat.player.n_actions for seat in self._looking_ahead)]

    def _state(self, place: Any, committed: dict[int, Array], changed_at: Array | None) -> Any:
        """The inverse of `context`. One integer wherever possible, so that closures apply."""
        if self._is_plain:
            return place
        if self.n_states is None:
            place = place if self.environment.n_states is None else jnp.int32(place)
            return Context(place, committed, changed_at)
        return join_indices([place, *committed.values()], self._state_sizes)

    def _commit(self, t: Step, params: Params, place: Any, draw: Draw) -> dict[int, Array]:
        """The next actions of the learners that look ahead."""
        if not self._looking_ahead:
            return {}
        policies = self._current_policies(t, params, place)
        return {seat.number: policies[seat.number].sample(draw) for seat in self._looking_ahead}

    def _play(self, t: Step, place: Any, actions: list[Array], draw: Draw) -> tuple[Any, Any, Any]:
        """The next state, the rewards, and whether the episode continues."""
        after, rewards = self.environment.step(t, place, actions, draw)
        shapes = list(map(jnp.shape, rewards)) if np.iterable(rewards) else "no list"
        if shapes != [()] * len(actions):
            raise ValueError(
                f"{type(self.environment).__name__} must give a list of {len(actions)} rewards, "
                f"one number for each player, got shapes {shapes}"
            )
        ends = self.environment.is_terminal(after)
        if ends is None:
            return after, rewards, 1.0
        fresh = self.environment.restart(after, draw)
        after = jax.tree.map(lambda a, b: a if a is b else jnp.where(ends, a, b), fresh, after)
        return after, rewards, 1 - jnp.asarray(ends, draw.dtype)

    def _current_policies(self, t: Step, params: Params, place: Any) -> list[Policy]:
        views = zip(self._seats, params, self.environment.observe(place), strict=True)
        return [seat.policy(t, own, seen) for seat, own, seen in views]

    def _chances(self, t: Step, params: Params, state: Any) -> list[Float[Array, " actions"]]:
        place, committed, _ = self.context(state)
        chances = [policy.probabilities for policy in self._current_policies(t, params, place)]
        return [indicator(committed[i], p) if i in committed else p for i, p in enumerate(chances)]

    def _reward_tables(self, state: Any) -> Any:
        """Each player's mean reward for every joint action, flattened."""
        place = self.context(state).environment
        sizes = [player.n_actions for player in self.environment.players]
        return jax.vmap(
            lambda index: list(self.environment.mean_rewards(place, split_index(index, sizes)))
        )(jnp.arange(math.prod(sizes)))

    def _qualified(self, seat: Seat, name: str) -> str:
        return f"{seat.player.name}.{name}" if len(self.environment.players) > 1 else name

    def _labelled(self, seat: Seat, entries: tuple[str, ...], values: Array) -> dict[str, Any]:
        symbol = self._qualified(seat, "p")
        return {f"{symbol}[{entry}]": value for entry, value in zip(entries, values, strict=True)}


class _CycleMeasure(eqx.Module):
    model: Learning
    name: str = eqx.field(static=True)

    def __call__(self, params: Params, state: Any) -> Any:
        return self.model.measure_cycle(self.name, params, state)
