"""Games, bandits and decision processes."""

from .bandit import Bandit
from .base import Environment
from .corridors import GamblersRuin, ShortCorridor
from .episodic import Episodic, EpisodicMDP
from .matrix_game import MatrixGame
from .pricing import PricingDuopoly

__all__ = [
    "Bandit",
    "Environment",
    "Episodic",
    "EpisodicMDP",
    "GamblersRuin",
    "MatrixGame",
    "PricingDuopoly",
    "ShortCorridor",
]
