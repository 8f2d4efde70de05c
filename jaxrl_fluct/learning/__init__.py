"""Learners and environments joined into models."""

from .learning import Learning
from .reinforce import Reinforce
from .sgd import SGD, NoisyQuadratic

__all__ = ["SGD", "Learning", "NoisyQuadratic", "Reinforce"]
