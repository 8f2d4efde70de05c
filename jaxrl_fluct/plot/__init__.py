"""Pictures of results. Each function draws on an optional `ax`, and returns the axes."""

from .comparison import compare
from .matrices import covariance_matrix
from .trajectories import covariance, mean, paths, waiting_times

__all__ = [
    "compare",
    "covariance",
    "covariance_matrix",
    "mean",
    "paths",
    "waiting_times",
]
