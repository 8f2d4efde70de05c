"""Learning rules."""

from .base import Experience, Learner
from .natural_policy_gradient import NaturalPolicyGradient
from .policies import EpsilonGreedy, Policy, Probabilities, Softmax
from .q_learning import QLearning

__all__ = [
    "EpsilonGreedy",
    "Experience",
    "Learner",
    "NaturalPolicyGradient",
    "Policy",
    "Probabilities",
    "QLearning",
    "Softmax",
]
