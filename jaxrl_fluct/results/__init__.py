"""What solvers return, and how it is stored."""

from .base import Result, Trajectory
from .derivatives import Sensitivity, Tuning
from .prediction import MeanField, Prediction
from .reliability import Reason, UnreliableResult
from .simulation import DominatedStatistic, Simulation
from .stationary import Stationary
from .storage import load, save

__all__ = [
    "DominatedStatistic",
    "MeanField",
    "Prediction",
    "Reason",
    "Result",
    "Sensitivity",
    "Simulation",
    "Stationary",
    "Trajectory",
    "Tuning",
    "UnreliableResult",
    "load",
    "save",
]
