"""Games, bandits and decision processes."""

from .bandit import Bandit
from .base import Environment
from .matrix_game import MatrixGame

__all__ = ["Bandit", "Environment", "MatrixGame"]
