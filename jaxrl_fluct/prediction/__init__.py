"""Closures, enumeration, the mean field and the stationary state."""

from .auto import Auto
from .exact import Exact
from .lyapunov import Lyapunov
from .mean_field import drift, mean_field
from .mixture import Mixture
from .predict import predict
from .stationary import stationary
from .taylor import Taylor

__all__ = [
    "Auto",
    "Exact",
    "Lyapunov",
    "Mixture",
    "Taylor",
    "drift",
    "mean_field",
    "predict",
    "stationary",
]
