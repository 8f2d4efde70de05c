"""A repeated game in normal form."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .. import checks
from ..model import Draw, Player, Step, join_indices, split_index, take
from ..model.players import labels
from .base import Actions, Environment, Rewards


class MatrixGame(Environment):
    """A repeated game with one payoff array for each player.

    Every array is indexed by all the players' actions in order: `[row, column]` for two players.

    Args:
        delayed: pay each action against the other players' previous actions.
        memory: what a player observes of the previous joint action: "none", "others" or "all".
        previous: the joint action before the first step. By default it is uniformly random.
        player_names, action_names: labels for results; `action_names` has a list per player.
    """

    payoffs: tuple[Float[Array, "..."], ...]
    delayed: bool = eqx.field(static=True)
    memory: str = eqx.field(static=True)
    previous: tuple[int, ...] | None = eqx.field(static=True)
    player_names: tuple[str, ...] = eqx.field(static=True)
    action_names: tuple[tuple[str, ...], ...] = eqx.field(static=True)

    def __init__(
        self,
        A: Any,
        B: Any,
        *more: Any,
        delayed: bool = False,
        memory: str = "none",
        previous: Sequence[int] | None = None,
        player_names: Sequence[str] | None = None,
        action_names: Sequence[Sequence[str]] | None = None,
    ) -> None:
        self.payoffs = _checked_payoffs([A, B, *more])
        checks.instance_of("delayed", delayed, bool, "True or False")
        checks.one_of("memory", memory, ["none", "others", "all"])
        self.delayed, self.memory = delayed, memory
        sizes = self.payoffs[0].shape
        default = ["row", "column"] if not more else [f"player{i}" for i in range(len(sizes))]
        self.player_names = labels("player_names", player_names or default, len(sizes))
        self.action_names = tuple(
            labels("action_names", names, size)
            for names, size in _per_player("action_names", action_names or sizes, sizes)
        )
        self.previous = None
        if previous is not None:
            pairs = _per_player("previous", previous, sizes)
            self.previous = tuple(checks.as_count("previous", a, most=n - 1) for a, n in pairs)

    @property
    def A(self) -> Float[Array, "..."]:
        return self.payoffs[0]

    @property
    def B(self) -> Float[Array, "..."]:
        return self.payoffs[1]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of actions of each player."""
        return tuple(map(len, self.action_names))

    @property
    def n_states(self) -> int:
        return math.prod(self.sizes) if self.delayed or self.memory != "none" else 1

    @property
    def players(self) -> tuple[Player, ...]:
        def observations(player: int) -> list[str]:
            seen = [self.action_names[other] for other in self._watched(player)]
            return ["/".join(joint) for joint in itertools.product(*seen)]

        return tuple(
            Player(name, self.action_names[i], observations(i))
            for i, name in enumerate(self.player_names)
        )

    def init(self, draw: Draw) -> Any:
        if self.n_states == 1:
            return 0
        if self.previous is None:
            return draw.categorical(jnp.zeros(self.n_states, draw.dtype))
        return join_indices(self.previous, self.sizes)

    def observe(self, state: Any) -> Sequence[Int[Array, ""]]:
        last = split_index(state, self.sizes)
        watched = map(self._watched, range(len(last)))
        return [join_indices([last[i] for i in w], [self.sizes[i] for i in w]) for w in watched]

    def mean_rewards(self, state: Any, actions: Actions) -> Rewards:
        others = split_index(state, self.sizes) if self.delayed else actions
        return [
            take(payoff, *others[:i], actions[i], *others[i + 1 :])
            for i, payoff in enumerate(self.payoffs)
        ]

    def step(self, t: Step, state: Any, actions: Actions, draw: Draw) -> tuple[Any, Rewards]:
        after = state if self.n_states == 1 else join_indices(actions, self.sizes)
        return after, self.mean_rewards(state, actions)

    def _watched(self, player: int) -> list[int]:
        everyone = range(len(self.payoffs)) if self.memory != "none" else []
        return [other for other in everyone if other != player or self.memory == "all"]


def _checked_payoffs(given: Sequence[Any]) -> tuple[Float[Array, "..."], ...]:
    names = ["A", "B", *(f"the payoffs of player {i}" for i in range(2, len(given)))]
    payoffs = tuple(
        checks.as_floats(name, array, len(given)) for name, array in zip(names, given, strict=True)
    )
    for name, array in zip(names, payoffs, strict=True):
        if array.shape != payoffs[0].shape:
            raise ValueError(
                f"{name} must have the shape {payoffs[0].shape} of A, as all payoffs are indexed "
                f"[row action, column action], got {array.shape}"
            )
    return payoffs


def _per_player(name: str, given: Sequence[Any], sizes: Sequence[int]) -> list[tuple[Any, int]]:
    if not hasattr(given, "__len__") or len(given) != len(sizes):
        raise ValueError(f"{name} must have an entry for each of {len(sizes)} players, got {given}")
    return list(zip(given, sizes, strict=True))
