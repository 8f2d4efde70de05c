"""Named games. Each passes its other keyword arguments, such as `memory`, to `MatrixGame`."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import checks
from .matrix_game import MatrixGame

# The payoffs of a public-goods game have 2 ** players entries each.
_MOST_CONTRIBUTORS = 16


def prisoners_dilemma(
    reward: Any = 3.0,
    sucker: Any = 0.0,
    temptation: Any = 5.0,
    punishment: Any = 1.0,
    **options: Any,
) -> MatrixGame:
    """Both get `reward` for cooperating, and `punishment` for defecting.

    A lone defector gets `temptation`, and leaves the other with `sucker`.
    """
    entries = _numbers(reward=reward, sucker=sucker, temptation=temptation, punishment=punishment)
    return _symmetric(entries.reshape(2, 2), ["cooperate", "defect"], options)


def stag_hunt(stag: Any = 4.0, hare: Any = 3.0, alone: Any = 0.0, **options: Any) -> MatrixGame:
    """Hunting the stag pays `stag` together and `alone` otherwise. A hare always pays `hare`."""
    stag, hare, alone = _numbers(stag=stag, hare=hare, alone=alone)
    return _symmetric(jnp.array([[stag, alone], [hare, hare]]), ["stag", "hare"], options)


def hawk_dove(value: Any = 2.0, cost: Any = 4.0, **options: Any) -> MatrixGame:
    """Chicken: a hawk takes `value` from a dove, doves share it, and hawks share `value - cost`."""
    value, cost = _numbers(value=value, cost=cost)
    payoff = jnp.array([[(value - cost) / 2, value], [0, value / 2]])
    return _symmetric(payoff, ["hawk", "dove"], options)


def coordination_game(rewards: Any = (1.0, 1.0), **options: Any) -> MatrixGame:
    """Both get `rewards[i]` if both choose action `i`, and otherwise nothing."""
    payoff = jnp.diag(checks.as_floats("rewards", rewards, 1))
    return MatrixGame(payoff, payoff, **options)


def battle_of_the_sexes(favourite: Any = 3.0, other: Any = 2.0, **options: Any) -> MatrixGame:
    """Meeting pays `favourite` or `other`; the row player's favourite is the opera."""
    meeting = _numbers(favourite=favourite, other=other)
    options.setdefault("action_names", [["opera", "football"]] * 2)
    return MatrixGame(jnp.diag(meeting), jnp.diag(meeting[::-1]), **options)


def matching_pennies(stake: Any = 1.0, **options: Any) -> MatrixGame:
    """The row player wins `stake` from the other if the coins match, and otherwise loses it."""
    payoff = _numbers(stake=stake) * jnp.array([[1, -1], [-1, 1]])
    options.setdefault("action_names", [["heads", "tails"]] * 2)
    return MatrixGame(payoff, -payoff, **options)


def rock_paper_scissors(win: Any = 1.0, loss: Any = -1.0, **options: Any) -> MatrixGame:
    """The winner gets `win` and the loser `loss`. A draw pays nothing."""
    (win, loss), beats = _numbers(win=win, loss=loss), np.roll(np.eye(3, dtype=bool), 1, axis=0)
    return _symmetric(win * beats + loss * beats.T, ["rock", "paper", "scissors"], options)


def public_goods_game(
    players: int = 3, multiplier: Any = 2.0, cost: Any = 1.0, **options: Any
) -> MatrixGame:
    """Each cooperator pays `cost` into a pot, which grows by `multiplier` and is shared by all."""
    count = checks.as_count("players", players, least=2, most=_MOST_CONTRIBUTORS)
    multiplier, cost = _numbers(multiplier=multiplier, cost=cost)
    pays = np.indices((2,) * count) == 0
    payoffs = cost * (multiplier * jnp.asarray(pays.sum(0)) / count - pays)
    options.setdefault("action_names", [["cooperate", "defect"]] * count)
    return MatrixGame(payoffs=payoffs, **options)


def _numbers(**given: Any) -> Array:
    return jnp.stack([checks.as_floats(name, value, 0) for name, value in given.items()])


def _symmetric(payoff: Array, actions: Sequence[str], options: dict[str, Any]) -> MatrixGame:
    options.setdefault("action_names", [actions] * 2)
    return MatrixGame(payoff, payoff.T, **options)
