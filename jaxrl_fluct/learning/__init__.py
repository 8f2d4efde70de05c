"""Learners and environments joined into models."""

from .greedy import StableGreedy
from .learning import Learning
from .reinforce import Reinforce
from .sgd import SGD, NoisyQuadratic

__all__ = ["SGD", "Learning", "NoisyQuadratic", "Reinforce", "StableGreedy"]
