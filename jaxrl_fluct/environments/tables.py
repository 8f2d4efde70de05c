"""What the tabular environments share: names, noise, and rows of probabilities."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .. import checks
from ..model import Draw
from ..model.players import labels
from .base import Rewards

# Enough for rows typed to six decimals, and well inside what `draw.choice` accepts.
_ROW_SUM_SLACK = 2e-5


def per_player(name: str, given: Any, sizes: Sequence[int]) -> list[tuple[Any, int]]:
    """Each player's entry of `given`, with that player's number of actions."""
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != len(sizes):
        raise ValueError(f"{name} must have an entry for each of {len(sizes)} players, got {given}")
    return list(zip(given, sizes, strict=True))


def names_of_players(
    sizes: Sequence[int], player_names: Any, action_names: Any
) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
    """The checked names of the players and of their actions, with defaults for None."""
    if player_names is None:
        numbered = [f"player{i}" for i in range(len(sizes))]
        player_names = {1: ["agent"], 2: ["row", "column"]}.get(len(sizes), numbered)
    actions = per_player("action_names", sizes if action_names is None else action_names, sizes)
    return (
        labels("player_names", player_names, len(sizes)),
        tuple(labels("action_names", names, size) for names, size in actions),
    )


def checked_noise(noise: Any, players: int) -> Array | None:
    """`noise` as one standard deviation, or one for each player."""
    if noise is None:
        return None
    noise = checks.as_floats("noise", noise, (0, 1))
    if noise.shape not in [(), (players,)]:
        raise ValueError(
            f"noise must be one number, or one for each of {players} players, got {len(noise)}"
        )
    return noise


def with_noise(rewards: Rewards, noise: Array | None, draw: Draw) -> Rewards:
    """`rewards`, each with its own normal noise."""
    if noise is None:
        return rewards
    stds = jnp.broadcast_to(noise, len(rewards))
    return [reward + std * draw.normal() for reward, std in zip(rewards, stds, strict=True)]


def range_of(means: Array, noise: Array | None, player: int | None = None) -> tuple[Array, Array]:
    """The range of rewards with these means, under `noise` or this player's part of it."""
    if noise is None:
        return means.min(), means.max()
    own = noise if player is None or noise.ndim == 0 else noise[player]
    reach = jnp.where((own > 0).any(), jnp.inf, 0)
    return means.min() - reach, means.max() + reach


def require_distributions(name: str, rows: Any, can_end: bool = False) -> None:
    """Raise unless `rows` sum to one along their last axis. `can_end` if states may be terminal."""
    if checks.is_traced(rows):
        return
    totals = np.asarray(rows, np.float64).sum(-1, keepdims=True)
    wrong = np.argwhere(np.abs(totals - 1) > _ROW_SUM_SLACK)
    if len(wrong):
        total, index = totals[tuple(wrong[0])], wrong[0, :-1].tolist()
        remedy = "divide it by its sum" if total else "give it a successor"
        if total == 0 and can_end:
            remedy += f", or list state {index[0]} in terminal"
        raise ValueError(f"{name}{index or ''} must sum to 1, got {total:.7g}; {remedy}")


def checked_start(start: Any, states: Sequence[str]) -> tuple[int | None, Array | None]:
    """A start given as a state's number or name, or else as probabilities: `(state, weights)`."""
    if np.isscalar(start):
        return state_index("start", start, states), None
    weights = checks.as_floats("start", start, 1)
    if len(weights) != len(states):
        raise ValueError(
            f"start must be a state, or a probability for each of {len(states)} states, "
            f"got {len(weights)} numbers"
        )
    return None, weights


def first_state(
    state: int | None, weights: Float[Array, " S"] | None, draw: Draw
) -> Int[Array, ""]:
    """A state from what `checked_start` gave."""
    return jnp.int32(state) if weights is None else draw.choice(weights)


def state_index(name: str, state: Any, states: Sequence[str]) -> int:
    """The number of a state given by its number or name."""
    if isinstance(state, str):
        checks.one_of(name, state, states)
        return states.index(state)
    return checks.as_count(name, state, most=len(states) - 1)
