"""One run of a random process: its description, its draws and what is reported of it."""

from .base import Model, Step
from .domains import FRACTION, NON_NEGATIVE, POSITIVE, REAL, Domain, rate, setting
from .draw import Draw
from .numeric import Numeric, float_dtype
from .players import Player
from .schedules import ExponentialDecay, PiecewiseLinear, PowerDecay, Rate, Schedule
from .small_axes import Add, join_indices, softmax, split_index, take
from .smoothness import BiasedGradient

__all__ = [
    "FRACTION",
    "NON_NEGATIVE",
    "POSITIVE",
    "REAL",
    "Add",
    "BiasedGradient",
    "Domain",
    "Draw",
    "ExponentialDecay",
    "Model",
    "Numeric",
    "PiecewiseLinear",
    "Player",
    "PowerDecay",
    "Rate",
    "Schedule",
    "Step",
    "float_dtype",
    "join_indices",
    "rate",
    "setting",
    "softmax",
    "split_index",
    "take",
]
