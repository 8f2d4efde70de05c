"""The metrics that sweeps and sensitivities in an experiment file can name."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..results import Result
from .spelling import unknown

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

    def __call__(self, result: Result) -> dict[str, Float[Array, ""]]:
        def last(field: str) -> dict[str, Any]:
            row = jnp.atleast_2d(getattr(result, field))[-1]
            return {name: row[result.index(name)] for name in self.coordinates}

        named = {}
        for statistic in self.statistics:
            if statistic == _TOTAL:
                named[_TOTAL] = sum(last("var").values())
            else:
                values = last(_OF_EACH_COORDINATE[statistic])
                named |= {f"{statistic}({name})": value for name, value in values.items()}
        return named
