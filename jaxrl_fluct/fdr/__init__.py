"""Fluctuation-dissipation monitors and the scheduler built on them, in plain Optax."""

from .exploration import schedule_exploration
from .harmonic import HarmonicTest, harmonic_test
from .monitors import GradientMoments, Monitors, gradient_moments, monitor, running_mean
from .relations import (
    Sides,
    first_relation,
    policy_gradient_relation,
    second_relation,
    universal_relation,
)
from .scheduler import SchedulerStatus, read_schedule, scale_by_fdr
from .spread import SpreadTest
from .stationarity import StationarityTest, Verdict
from .yaida import RatioTest

__all__ = [
    "GradientMoments",
    "HarmonicTest",
    "Monitors",
    "RatioTest",
    "SchedulerStatus",
    "Sides",
    "SpreadTest",
    "StationarityTest",
    "Verdict",
    "first_relation",
    "gradient_moments",
    "harmonic_test",
    "monitor",
    "policy_gradient_relation",
    "read_schedule",
    "running_mean",
    "scale_by_fdr",
    "schedule_exploration",
    "second_relation",
    "universal_relation",
]
