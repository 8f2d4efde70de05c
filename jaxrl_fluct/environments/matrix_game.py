"""A repeated game in normal form."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .. import checks
from ..model import NON_NEGATIVE, Draw, Player, Step, join_indices, setting, split_index, take
from .base import Actions, Average, Environment, Rewards
from .tables import checked_noise, names_of_players, per_player, range_of, with_noise

# A learner with memory keeps a row for each joint action.
MOST_REMEMBERED = 100_000


class MatrixGame(Environment):
    """A repeated game with one payoff array for each player.

    Every array is indexed by all the players' actions in order: `[row, column]` for two players.

    Args:
        payoffs: all the arrays in one list, in place of `A, B, ...`.
        noise: the standard deviation of independent normal noise on each reward: one number,
            or one per player.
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
    noise: Any = setting(NON_NEGATIVE, ndim=None)

    def __init__(
        self,
        A: Any = None,
        B: Any = None,
        *more: Any,
        payoffs: Any = None,
        noise: Any = None,
        delayed: bool = False,
        memory: str = "none",
        previous: Sequence[int] | None = None,
        player_names: Sequence[str] | None = None,
        action_names: Sequence[Sequence[str]] | None = None,
    ) -> None:
        self.payoffs = _checked_payoffs([A, B, *more], payoffs)
        self.noise = checked_noise(noise, len(self.payoffs))
        checks.instance_of("delayed", delayed, bool, "True or False")
        checks.one_of("memory", memory, ["none", "others", "all"])
        self.delayed, self.memory = delayed, memory
        sizes = self.payoffs[0].shape
        self.player_names, self.action_names = names_of_players(sizes, player_names, action_names)
        if memory != "none" and math.prod(sizes) > MOST_REMEMBERED:
            raise ValueError(
                f"a game with memory must have at most {MOST_REMEMBERED:,} joint actions, "
                f"got {math.prod(sizes):,}"
            )
        self.previous = None
        if previous is not None:
            pairs = per_player("previous", previous, sizes)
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
        return tuple(
            _player(name, own, tuple(self.action_names[other] for other in self._watched(i)))
            for i, (name, own) in enumerate(zip(self.player_names, self.action_names, strict=True))
        )

    @property
    def cycle_measures(self) -> dict[str, Callable[[Average], Any]]:
        measures = {"greedy_rewards": self._rewards, "greedy_outcomes": self._outcomes}
        if None not in self._cooperation:
            return {**measures, "mutual_cooperation": self._mutual_cooperation}
        return measures

    def init(self, draw: Draw) -> Any:
        if self.n_states == 1:
            return 0
        if self.previous is None:
            return draw.categorical(jnp.zeros(self.n_states, draw.dtype))
        return join_indices(self.previous, self.sizes)

    def observe(self, state: Any) -> Sequence[Int[Array, ""]]:
        if self.memory == "all":
            return [jnp.asarray(state, jnp.int32)] * len(self.payoffs)
        last = split_index(state, self.sizes)
        watched = map(self._watched, range(len(last)))
        return [join_indices([last[i] for i in w], [self.sizes[i] for i in w]) for w in watched]

    def mean_rewards(self, state: Any, actions: Actions) -> Rewards:
        others = split_index(state, self.sizes) if self.delayed else actions
        return [
            take(payoff, *others[:i], actions[i], *others[i + 1 :])
            for i, payoff in enumerate(self.payoffs)
        ]

    def successor(self, state: Any, actions: Actions) -> Any:
        return state if self.n_states == 1 else join_indices(actions, self.sizes)

    def step(self, t: Step, state: Any, actions: Actions, draw: Draw) -> tuple[Any, Rewards]:
        after = self.successor(state, actions)
        return after, with_noise(self.mean_rewards(state, actions), self.noise, draw)

    def reward_range(self, player: int) -> tuple[Any, Any]:
        return range_of(self.payoffs[player], self.noise, player)

    def random_play(self, player: int) -> Float[Array, " actions"]:
        others = tuple(other for other in range(len(self.payoffs)) if other != player)
        return self.payoffs[player].mean(others)

    @property
    def _cooperation(self) -> list[int | None]:
        """Each player's action that is called "cooperate"."""
        lowered = [[name.lower() for name in own] for own in self.action_names]
        return [own.index("cooperate") if "cooperate" in own else None for own in lowered]

    def _watched(self, player: int) -> list[int]:
        everyone = range(len(self.payoffs)) if self.memory != "none" else []
        return [other for other in everyone if other != player or self.memory == "all"]

    def _rewards(self, average: Average) -> dict[str, Array]:
        rewards = zip(self.player_names, average(self.mean_rewards), strict=True)
        return {f"{name}.greedy_reward": reward for name, reward in rewards}

    def _outcomes(self, average: Average) -> dict[str, Array]:
        joint = jnp.arange(math.prod(self.sizes))
        shares = average(lambda state, actions: joint == join_indices(actions, self.sizes))
        return dict(zip(_joint_names(self.action_names), shares, strict=True))

    def _mutual_cooperation(self, average: Average) -> dict[str, Array]:
        wanted = jnp.array(self._cooperation)
        lapses = average(lambda state, actions: (jnp.stack(actions) != wanted).any())
        return {"mutual_cooperation": lapses == 0}


@functools.lru_cache(maxsize=64)
def _player(name: str, actions: tuple[str, ...], watched: tuple[tuple[str, ...], ...]) -> Player:
    return Player(name, actions, _joint_names(watched))


def _joint_names(names: Sequence[Sequence[str]]) -> list[str]:
    # Quoting keeps "1/2" against "1" apart from "1" against "2/1".
    quoted = [[f"'{name}'" if "/" in name else name for name in own] for own in names]
    return ["/".join(joint) for joint in itertools.product(*quoted)]


def _checked_payoffs(apart: Sequence[Any], together: Any) -> tuple[Float[Array, "..."], ...]:
    missing = [array is None for array in apart]
    if any(missing) if together is None else not all(missing):
        raise TypeError("give the payoffs either as A, B, ... or as one list, payoffs=[A, B, ...]")
    given = apart if together is None else together
    if not hasattr(given, "__len__") or len(given) < 2:
        raise ValueError("payoffs must hold an array for each of at least 2 players")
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
