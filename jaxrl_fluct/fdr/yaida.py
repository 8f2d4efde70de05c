"""Yaida's stationarity test: the ratio of the two sides of FDR1."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from ..checks import as_count, as_floats, require
from .relations import as_fraction, universal_relation
from .stationarity import StationarityTest, Verdict
from .trees import ratio, require_floats, select, widen, working_dtype


class RatioState(NamedTuple):
    """The state of a `RatioTest`. Each pair holds sums of the left and right sides."""

    steps: Int[Array, ""]
    previous: PyTree
    older: Float[Array, "2"]
    newer: Float[Array, "2"]


class RatioTest(StationarityTest):
    """Stationary when the time averages of FDR1's two sides agree (Yaida, 2018).

    Yaida averages over the latter half of the steps since the last verdict. To keep memory
    constant, the average here covers between a half and three quarters of them. The result
    depends on where the origin of the parameters lies, and drift is never reported.

    Args:
        tolerance: the paper's delta, the largest `|left / right - 1|` that counts as agreement.
        every: the number of steps between comparisons.
        momentum: the optimiser's heavy-ball momentum, which turns FDR1 into FDR1'.
    """

    tolerance: Float[Array, ""]
    momentum: Float[Array, ""]
    every: int = eqx.field(static=True)

    def __init__(
        self, tolerance: ArrayLike = 0.01, every: int = 1000, momentum: ArrayLike = 0.0
    ) -> None:
        self.tolerance = as_floats("tolerance", tolerance, 0)
        require("tolerance", self.tolerance, lambda x: x > 0, "positive")
        self.momentum = as_fraction("momentum", momentum)
        self.every = as_count("every", every, least=1)

    def init(self, params: PyTree) -> RatioState:
        require_floats("params", params)
        older, newer = (jnp.zeros(2, working_dtype(params)) for _ in range(2))
        return RatioState(jnp.zeros((), jnp.int32), widen(params), older, newer)

    def update(self, params: PyTree, state: RatioState) -> tuple[Verdict, RatioState]:
        steps, current = jnp.asarray(optax.safe_increment(state.steps)), widen(params)
        sides = universal_relation(state.previous, optax.tree.sub(current, state.previous))
        newer = state.newer + jnp.stack(sides)
        doubled = (steps & (steps - 1)) == 0
        older, newer = select(doubled, (newer, jnp.zeros_like(newer)), (state.older, newer))
        left, right = older + newer

        # Summed by parts, FDR1' is the universal relation with its mismatch shrunk by this factor.
        shrink = (1 - self.momentum) / (1 + self.momentum)
        mismatch = ratio(shrink * jnp.abs(left - right), right, 1).astype(newer.dtype)
        stationary = (steps % self.every == 0) & (right > 0) & (mismatch < self.tolerance)

        following = select(stationary, self.init(params), RatioState(steps, current, older, newer))
        return Verdict(stationary, jnp.zeros((), bool), mismatch), following
