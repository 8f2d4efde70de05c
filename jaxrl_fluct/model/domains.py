"""The values a setting may take. Construction checks them, and `tune` stays inside them."""

import dataclasses
import math
from typing import Any

import equinox as eqx


@dataclasses.dataclass(frozen=True)
class Domain:
    """An interval, closed unless `open_low` leaves out its lower end."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False

    def contains(self, value: Any) -> Any:
        above = value > self.low if self.open_low else value >= self.low
        return above & (value <= self.high)

    def __str__(self) -> str:
        if self.high < math.inf:
            return f"in {'(' if self.open_low else '['}{self.low:g}, {self.high:g}]"
        return f"{'greater than' if self.open_low else 'at least'} {self.low:g}"


REAL = Domain()
POSITIVE = Domain(0, open_low=True)
NON_NEGATIVE = Domain(0)
FRACTION = Domain(0, 1)


def setting(domain: Domain, *, ndim: int | None = 0, **options: Any) -> Any:
    """A field that holds numbers within `domain`: one number, or an array with `ndim` axes."""
    return eqx.field(metadata={"domain": domain, "ndim": ndim}, **options)


def rate(domain: Domain, **options: Any) -> Any:
    """A field that holds a number within `domain`, or a schedule of such numbers."""
    return eqx.field(metadata={"domain": domain, "ndim": 0, "scheduled": True}, **options)
