"""Closures, enumeration, the mean field and the stationary state."""

from .exact import Exact
from .lyapunov import Lyapunov
from .mean_field import drift, mean_field
from .predict import predict
from .stationary import stationary
from .taylor import Taylor

__all__ = ["Exact", "Lyapunov", "Taylor", "drift", "mean_field", "predict", "stationary"]
