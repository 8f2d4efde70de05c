"""Pictures of results. Each function draws on an optional `ax`, and returns the axes."""

from .comparison import compare
from .fdr import harmonic, relation
from .matrices import covariance_matrix
from .portrait import phase_portrait
from .sensitivity import sensitivity, tuning
from .sweeps import sweep
from .trajectories import covariance, mean, paths, waiting_times

__all__ = [
    "compare",
    "covariance",
    "covariance_matrix",
    "harmonic",
    "mean",
    "paths",
    "phase_portrait",
    "relation",
    "sensitivity",
    "sweep",
    "tuning",
    "waiting_times",
]
