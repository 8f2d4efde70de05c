"""The metrics that sweeps and sensitivities in an experiment file can name."""

import dataclasses
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..results import Result
from .spelling import unknown

if TYPE_CHECKING:
    import xarray as xr

_OF_EACH_COORDINATE = {"mean": "mean", "variance": "var", "std": "std"}
_TOTAL = "total_variance"


@dataclasses.dataclass(frozen=True)
class LastStep:
    """Named statistics of `coordinates` at the last saved step, or in the stationary state."""

    statistics: tuple[str, ...]
    coordinates: tuple[str, ...]

    def __post_init__(self) -> None:
        for name in self.statistics:
            if name not in (_TOTAL, *_OF_EACH_COORDINATE):
                raise unknown("metric", str(name), [_TOTAL, *_OF_EACH_COORDINATE])

    def __call__(self, result: Result) -> dict[str, Float[Array, "..."]]:
        chosen = np.array([result.index(name) for name in self.coordinates])

        def last(field: str) -> Array:
            return jnp.atleast_2d(getattr(result, field))[-1, chosen]

        return {
            name: last("var").sum() if name == _TOTAL else last(_OF_EACH_COORDINATE[name])
            for name in self.statistics
        }

    def by_name(self, result: Result) -> dict[str, Float[Array, ""]]:
        """The same as single numbers, with names such as `mean(x)`."""
        named = {}
        for statistic, values in self(result).items():
            names = [f"{statistic}({name})" for name in self.coordinates]
            named |= (
                {_TOTAL: values} if statistic == _TOTAL else dict(zip(names, values, strict=True))
            )
        return named

    def labelled(self, sweep: "xr.Dataset") -> "xr.Dataset":
        """A sweep of this metric, with its vectors along the dimension `coordinate`."""
        for name in set(self.statistics) - {_TOTAL}:
            along = sweep[name].rename({sweep[name].dims[-1]: "coordinate"})
            sweep = sweep.assign({name: along.assign_coords(coordinate=list(self.coordinates))})
        return sweep
