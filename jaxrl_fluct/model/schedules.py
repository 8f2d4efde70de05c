"""Rates that change with the step. Their numbers are leaves, so they can be tuned."""

import abc
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from .. import checks
from .domains import NON_NEGATIVE, POSITIVE, REAL, setting
from .numeric import Numeric

Number = Float[ArrayLike, ""] | float
Rate = Number | Callable[[Any], Any]


class Schedule(Numeric):
    """A function of the number of completed steps.

    Fields whose domain is `REAL` are levels: they take the domain of the rate they schedule.
    """

    @abc.abstractmethod
    def __call__(self, t: Int[ArrayLike, ""]) -> Float[Array, ""]: ...

    def levels(self) -> Float[Array, "..."]:
        """The values to check against the domain of the rate being scheduled."""
        return self(0)


class ExponentialDecay(Schedule):
    """`end + (start - end) exp(-decay t)`, where `end` is zero unless given."""

    start: Any = setting(REAL)
    decay: Any = setting(NON_NEGATIVE)
    end: Any = setting(REAL, default=None)

    def __call__(self, t: Int[ArrayLike, ""]) -> Float[Array, ""]:
        end = 0 if self.end is None else self.end
        return end + (self.start - end) * jnp.exp(-self.decay * t)

    def levels(self) -> Float[Array, "..."]:
        return self.start if self.end is None else jnp.stack([self.start, self.end])


class PowerDecay(Schedule):
    """`start / (1 + t / timescale) ** power`. The defaults give `start / (1 + t)`."""

    start: Any = setting(REAL)
    timescale: Any = setting(POSITIVE, default=1.0)
    power: Any = setting(NON_NEGATIVE, default=1.0)

    def __call__(self, t: Int[ArrayLike, ""]) -> Float[Array, ""]:
        return self.start / (1 + t / self.timescale) ** self.power


class PiecewiseLinear(Schedule):
    """Straight lines through `values` at the whole numbers `steps`, flat beyond either end."""

    steps: tuple[int, ...]
    values: Any = setting(REAL, ndim=1)

    def __init__(self, steps: Any, values: Any) -> None:
        self.steps = tuple(checks.as_count("steps", step) for step in steps)
        self.values = checks.as_floats("values", values, 1)
        if len(self.steps) != len(self.values) or (np.diff(self.steps) <= 0).any():
            raise ValueError(
                f"steps must be {len(self.values)} increasing numbers, one for each of the values, "
                f"got {list(self.steps)}"
            )

    def __call__(self, t: Int[ArrayLike, ""]) -> Float[Array, ""]:
        knots = jnp.asarray(self.steps, self.values.dtype)
        return jnp.interp(jnp.asarray(t, knots.dtype), knots, self.values)

    def levels(self) -> Float[Array, "..."]:
        return self.values
