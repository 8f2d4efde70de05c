"""Closures, enumeration, the mean field and the stationary state."""

from .exact import Exact
from .predict import predict
from .taylor import Taylor

__all__ = ["Exact", "Taylor", "predict"]
