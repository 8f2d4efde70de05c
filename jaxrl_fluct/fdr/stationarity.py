"""What a stationarity test is."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree


class Verdict(NamedTuple):
    """A test's finding at one step. It may raise no flag, while it is still gathering evidence."""

    stationary: Bool[Array, ""]
    """The parameters only fluctuate about a fixed point."""
    drifting: Bool[Array, ""]
    """The parameters move one way, far more than they fluctuate."""
    statistic: Float[Array, ""]
    """The number that the test compares with its threshold."""
    trending: Bool[ArrayLike, ""] = False
    """Some trend shows, if only a weak one, so averages of the parameters should forget faster."""


class StationarityTest(eqx.Module):
    """Watches the parameters step by step, in constant memory.

    A test says `stationary` or `drifting` for one step and then starts afresh, since whoever
    listens is about to change the dynamics. Subclass it to give `scale_by_fdr` your own test.
    """

    @abc.abstractmethod
    def init(self, params: PyTree) -> Any:
        """The test's state, a pytree of arrays, for parameters shaped like these."""

    @abc.abstractmethod
    def update(self, params: PyTree, state: Any) -> tuple[Verdict, Any]:
        """Take in the parameters of one more step; return the verdict and the next state."""
