"""Games, bandits and decision processes."""

from .bandit import Bandit, BernoulliBandit, SwitchingBandit
from .base import Environment
from .classics import (
    battle_of_the_sexes,
    coordination_game,
    hawk_dove,
    matching_pennies,
    prisoners_dilemma,
    public_goods_game,
    rock_paper_scissors,
    stag_hunt,
)
from .corridors import GamblersRuin, ShortCorridor
from .episodic import Episodic, EpisodicMDP
from .imported import from_nashpy, from_openspiel, read_nfg
from .instances import RandomInstance
from .markov import MDP, MarkovGame
from .matrix_game import MatrixGame
from .pricing import PricingDuopoly

__all__ = [
    "MDP",
    "Bandit",
    "BernoulliBandit",
    "Environment",
    "Episodic",
    "EpisodicMDP",
    "GamblersRuin",
    "MarkovGame",
    "MatrixGame",
    "PricingDuopoly",
    "RandomInstance",
    "ShortCorridor",
    "SwitchingBandit",
    "battle_of_the_sexes",
    "coordination_game",
    "from_nashpy",
    "from_openspiel",
    "hawk_dove",
    "matching_pennies",
    "prisoners_dilemma",
    "public_goods_game",
    "read_nfg",
    "rock_paper_scissors",
    "stag_hunt",
]
