"""Corridors walked blind, in which some cells swap left and right."""

import abc
import functools
import operator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from .. import checks
from ..model import REAL, float_dtype, setting
from .episodic import Episodic, State


class Corridor(Episodic):
    """Cells 0 to `length`. Action 0 steps left and action 1 right, except in `swapped` cells.

    The agent sees nothing. Each step pays -1, but the one into the last cell pays `prize`.
    """

    length: eqx.AbstractVar[int]
    start: eqx.AbstractVar[int]
    prize: eqx.AbstractVar[Any]

    @property
    @abc.abstractmethod
    def swapped(self) -> tuple[int, ...]: ...

    def begin(self, uniform: Float[Array, ""]) -> State:
        return jnp.int32(self.start)

    def observe(self, state: State) -> Int[Array, ""]:
        return jnp.int32(0)

    def move(
        self, state: State, action: Int[Array, ""], uniform: Any = None
    ) -> tuple[State, Float[Array, ""], Bool[Array, ""]]:
        # Arithmetic is several times faster than reading the tables, which are derived from it.
        rightwards = (action == 1) ^ _is_among(state, self.swapped)
        after = jnp.where(rightwards, state + 1, jnp.maximum(state - 1, 0))
        reward = jnp.where(after == self.length, self.prize, -1).astype(float_dtype(self))
        return after, reward, _is_among(after, self.terminal)

    @property
    def transitions(self) -> Float[Array, "states 2 states"]:  # pyright: ignore[reportIncompatibleVariableOverride]
        after, rewards, _ = self._all_moves()
        return jax.nn.one_hot(after, self.length + 1, dtype=rewards.dtype)

    @property
    def rewards(self) -> Float[Array, "states 2 states"]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return jnp.repeat(self._all_moves()[1][..., None], self.length + 1, axis=-1)

    @property
    def initial(self) -> Float[Array, " states"]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return jax.nn.one_hot(self.start, self.length + 1, dtype=float_dtype(self))

    @property
    def observations(self) -> tuple[int, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return (0,) * (self.length + 1)

    def _all_moves(self) -> tuple[Array, Array, Array]:
        return self.move(jnp.arange(self.length + 1)[:, None], jnp.arange(2))


class GamblersRuin(Corridor):
    """The gambler's ruin of Brandenberger and McCracken, which ends at either end.

    `flipped` swaps the actions in the cells next to the ends, so a deterministic policy never
    finishes. With the defaults, the best policy steps right with probability 0.758669.
    """

    length: int = eqx.field(static=True)
    start: int = eqx.field(static=True)
    flipped: bool = eqx.field(static=True)
    prize: Any = setting(REAL)

    def __init__(
        self, length: int = 10, start: int | None = None, prize: Any = 10.0, flipped: bool = True
    ) -> None:
        self.length = checks.as_count("length", length, least=2)
        first = self.length // 2 if start is None else start
        self.start = checks.as_count("start", first, least=1, most=self.length - 1)
        checks.instance_of("flipped", flipped, bool, "True or False")
        self.prize, self.flipped = prize, flipped

    @property
    def swapped(self) -> tuple[int, ...]:
        return (1, self.length - 1) if self.flipped else ()

    @property
    def terminal(self) -> tuple[int, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return 0, self.length


class ShortCorridor(Corridor):
    """Sutton and Barto's Example 13.1. The best policy steps right with probability 2 - sqrt 2."""

    length = 3
    start = 0
    prize = -1.0
    terminal = (3,)

    @property
    def swapped(self) -> tuple[int, ...]:
        return (1,)


def _is_among(cell: State, cells: tuple[int, ...]) -> Bool[Array, ""]:
    return functools.reduce(operator.or_, (cell == one for one in cells), jnp.zeros((), bool))
