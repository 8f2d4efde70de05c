"""What a stationarity test is."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
from jaxtyping import Array, Bool, Float, PyTree


class Verdict(NamedTuple):
    """A test's finding at one step. Both flags are false while it is still gathering evidence."""

    stationary: Bool[Array, ""]
    """The parameters only fluctuate about a fixed point."""
    drifting: Bool[Array, ""]
    """The parameters move one way, far more than they fluctuate."""
    statistic: Float[Array, ""]
    """The number that the test compares with its threshold."""


class StationarityTest(eqx.Module):
    """Watches the parameters step by step, in constant memory.

    A test raises a flag for one step and then starts afresh, since whoever listens is about to
    change the dynamics. Subclass this to give `scale_by_fdr` a test of your own.
    """

    @abc.abstractmethod
    def init(self, params: PyTree) -> Any:
        """The test's state, a pytree of arrays, for parameters shaped like these."""

    @abc.abstractmethod
    def update(self, params: PyTree, state: Any) -> tuple[Verdict, Any]:
        """Take in the parameters of one more step; return the verdict and the next state."""
