"""Learning rules."""

from .attraction import ExperienceWeightedAttraction
from .base import Alternatives, Experience, Learner
from .cross import CrossLearning
from .gradient_bandit import GradientBandit
from .natural_policy_gradient import NaturalPolicyGradient
from .policies import EpsilonGreedy, Policy, Probabilities, Softmax
from .q_learning import FrequencyAdjustedQLearning, QLearning, Sarsa

__all__ = [
    "Alternatives",
    "CrossLearning",
    "EpsilonGreedy",
    "Experience",
    "ExperienceWeightedAttraction",
    "FrequencyAdjustedQLearning",
    "GradientBandit",
    "Learner",
    "NaturalPolicyGradient",
    "Policy",
    "Probabilities",
    "QLearning",
    "Sarsa",
    "Softmax",
]
