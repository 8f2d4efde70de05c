"""How results depend on settings: derivative tables, sweeps and tuning."""

from .sweeping import sweep
from .table import sensitivity
from .tuning import tune

__all__ = ["sensitivity", "sweep", "tune"]
