"""The default stationarity test: how far the parameters spread, against a free random walk."""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from ..checks import as_floats, require
from .stationarity import StationarityTest, Verdict
from .trees import ratio, require_floats, select, watched
from .window import Motion, Window, describe, empty_window, extend

_SHORTEST_WINDOW = 32
_FIRST_EXPIRY = 256
# Travel over variance is 2 in equilibrium, 6 for a random walk and 12 on a straight line.
_STRAIGHT = 7.0
# In one dimension chance often keeps a random walk close to home, so the spread must be lower:
# at first what one window in 10^5 shows, and one in four once any force has been seen.
_UNPROVEN_LIMIT, _PROVEN_LIMIT = 0.06, 0.4
# A one-dimensional walk must travel this many times its due to count as a trend or drift.
_NARROW_TREND, _NARROW_DRIFT = 8.0, 40.0
# A window must span this many times the momentum's memory to see past it.
_MEMORIES = 12.0
# A path this smooth has no noise to speak of, and its bends must not be mistaken for some.
_SMOOTH = 0.1
# Steps this anticorrelated overshoot already, and larger ones would be unstable.
_OVERSHOOT = -0.2


class SpreadState(NamedTuple):
    """The state of a `SpreadTest`."""

    steps: Int[Array, ""]
    proven: Bool[Array, ""]
    spread: Float[Array, ""]
    window: Window


class SpreadTest(StationarityTest):
    """Compares the parameters' variance over a window with that of a free random walk.

    FDR1 holds about any origin. Taking each point of the window as the origin in turn, and
    averaging, gives the *spread*: six times the variance, over the summed squared steps. It is
    about 1 for a random walk, above 1 under drift, and `3 / (step size * curvature * window)` in
    equilibrium. Momentum is measured from the steps' autocorrelation and divided out.

    Args:
        threshold: the paper's delta, the spread below which a run is stationary. Noise in only a
            few directions must meet a lower one, since chance explains more.
    """

    threshold: Float[Array, ""]

    def __init__(self, threshold: ArrayLike = 0.6) -> None:
        self.threshold = as_floats("threshold", threshold, 0)
        require("threshold", self.threshold, lambda x: (x > 0) & (x < 1), "between 0 and 1")

    def init(self, params: PyTree) -> SpreadState:
        require_floats("params", params)
        position = watched(params)
        return SpreadState(
            steps=jnp.zeros((), jnp.int32),
            proven=jnp.zeros((), bool),
            spread=jnp.ones((), position.dtype),
            window=empty_window(position),
        )

    def update(self, params: PyTree, state: SpreadState) -> tuple[Verdict, SpreadState]:
        position = watched(params)
        steps = jnp.asarray(optax.safe_increment(state.steps))
        window = extend(state.window, position)
        motion = describe(window)
        length, age = window.length.astype(position.dtype), steps.astype(position.dtype)

        ready = motion.busy & (length >= _SHORTEST_WINDOW)
        spread = jnp.where(ready, ratio(6 * motion.variance, motion.free, 1), state.spread)
        straight = motion.travel > _STRAIGHT * motion.variance
        confined = self._is_confined(spread, motion, state.proven, length, age)
        stationary = ready & ~straight & confined
        drifting = ready & straight & _is_carried(motion, length, age)
        beyond_chance = motion.travel > _NARROW_TREND * motion.narrowness * motion.free
        trending = ready & straight & beyond_chance & (8 * length >= age)

        # A window that covers three quarters of the run may be dominated by an old transient.
        expired = (age >= _FIRST_EXPIRY) & (4 * length >= 3 * age)
        window = select(stationary | drifting | expired, empty_window(position), window)
        proven = state.proven | stationary | drifting
        return Verdict(stationary, drifting, spread, trending), SpreadState(
            steps, proven, spread, window
        )

    def _is_confined(
        self, spread: Array, motion: Motion, proven: Array, length: Array, age: Array
    ) -> Array:
        # The logarithm of a random walk's spread varies as one over the root of its dimension.
        by_chance = jnp.where(proven, _PROVEN_LIMIT, _UNPROVEN_LIMIT) ** jnp.sqrt(motion.narrowness)
        # One verdict per doubling of the run gives a 1/t schedule. More need stronger evidence.
        share = length / age
        pace = jnp.where(share >= 1 / 2, 1, jnp.where(share >= 1 / 8, 0.75 * share, 0))
        long_enough = length >= _MEMORIES * (motion.inertia - 1)
        return long_enough & (spread < jnp.minimum(by_chance, pace * self.threshold))


def _is_carried(motion: Motion, length: Array, age: Array) -> Array:
    """Whether the window travelled further than its noise explains."""
    # In a window not much longer than the momentum's memory, `free` is poorly known and too low.
    doubt = _MEMORIES * motion.inertia / length
    margin = 1 + doubt + _NARROW_DRIFT * motion.narrowness * (1 + doubt / 3)
    further = (motion.travel > margin * motion.free) | (motion.roughness < _SMOOTH)
    return further & (16 * length >= age) & (motion.correlation > _OVERSHOOT)
