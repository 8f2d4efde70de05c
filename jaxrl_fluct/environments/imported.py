"""Games from other tools. Each function passes its other keyword arguments to `MatrixGame`."""

import importlib
import io
import math
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .matrix_game import MatrixGame

# OpenSpiel gives the payoffs of a general game one joint action at a time.
_MOST_JOINT_ACTIONS = 1_000_000


def from_nashpy(game: Any, **options: Any) -> MatrixGame:
    """The game of a `nashpy.Game`."""
    if not hasattr(game, "payoff_matrices"):
        raise TypeError(f"game must be a nashpy.Game, got {type(game).__name__}")
    return MatrixGame(*game.payoff_matrices, **options)


def from_openspiel(game: Any, **options: Any) -> MatrixGame:
    """The game of one simultaneous move in a `pyspiel.Game`, or in the game of that name."""
    pyspiel = _optional("pyspiel", "openspiel")
    if isinstance(game, str):
        if game.partition("(")[0] not in pyspiel.registered_names():
            raise ValueError(f"game must be an OpenSpiel game such as 'matrix_pd', got {game!r}")
        try:
            game = pyspiel.load_game(game)
        except pyspiel.SpielError as error:
            raise ValueError(f"OpenSpiel cannot load {game!r}: {_first_line(error)}") from None
    if not isinstance(game, pyspiel.Game):
        raise TypeError(f"game must be a pyspiel.Game or its name, got {type(game).__name__}")
    root, players = game.new_initial_state(), range(game.num_players())
    refusal = ValueError(
        f"game must consist of one simultaneous move, which {game} does not; convert a small one "
        "with pyspiel.extensive_to_tensor_game, or repeat a stage game with memory='all'"
    )
    if not root.is_simultaneous_node():
        raise refusal
    legal = [root.legal_actions(player) for player in players]
    sizes = tuple(map(len, legal))
    if not 0 < math.prod(sizes) <= _MOST_JOINT_ACTIONS:
        raise ValueError(
            f"game must have 1 to {_MOST_JOINT_ACTIONS:,} joint actions, got {math.prod(sizes):,}"
        )
    payoffs = np.empty((len(sizes), *sizes))
    for joint in np.ndindex(sizes):
        end = root.clone()
        end.apply_actions([own[index] for own, index in zip(legal, joint, strict=True)])
        if not end.is_terminal():
            raise refusal
        payoffs[:, *joint] = end.returns()
    names = [[root.action_to_string(i, action) for action in legal[i]] for i in players]
    options.setdefault("action_names", list(map(_distinct, names)))
    return MatrixGame(payoffs=payoffs, **options)


def read_nfg(path: str | Path, **options: Any) -> MatrixGame:
    """The game in a Gambit `.nfg` file, in payoff or outcome form, with its names."""
    pygambit = _optional("pygambit", "gambit")
    try:
        game = pygambit.read_nfg(io.StringIO(Path(path).read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise ValueError(f"{path} is not a valid .nfg file: {_first_line(error)}") from None
    players = list(game.players)
    if len(players) < 2:
        raise ValueError(f"{path} must hold a game of at least 2 players, got {len(players)}")
    options.setdefault("player_names", players)
    options.setdefault("action_names", list(map(game.get_strategies, players)))
    return MatrixGame(payoffs=np.array(game.to_arrays(float), float), **options)


def _optional(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{module} is needed: pip install 'jaxrl_fluct[{extra}]'") from error


def _distinct(names: list[str]) -> list[str]:
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"{index} {name}".strip() for index, name in enumerate(names)]


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
