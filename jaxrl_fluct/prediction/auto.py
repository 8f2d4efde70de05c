"""The default method: a closure chosen by, and checked against, a small simulation."""

import dataclasses
import functools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from .. import checks
from ..model.coordinates import Coordinates, Observable
from ..model.timeline import saved_steps
from ..results import Prediction, Simulation
from ..results.base import MAX_COVARIANCE_SIZE
from ..simulation import simulate
from ..simulation.devices import local_devices
from . import accuracy, exact
from .accuracy import Reference
from .dynamics import Dynamics, either
from .exact import Exact
from .method import Method, Saves, detached, predicted
from .mixture import Mixture
from .taylor import Taylor

DEFAULT_RTOL = 0.05
_QUICK_PATHS = 2**16
# Terms in a step of a mixture. Each takes about a nanosecond.
_FIRST_STEP_TERMS = 2**19
_LARGEST_STEP_TERMS = 2**24
_QUICK_TERMS = 2**30
_FIRST_COMPONENTS = 8, 64
_BATCH_RUNS = 2**14
_MOST_BATCHES = 4, 48
_MOST_SIMULATED_ENTRIES = 2**31


@dataclasses.dataclass(frozen=True)
class Auto:
    """Tries ever richer closures until one agrees with a small seeded simulation.

    The simulation supplies the result's `error`, never its moments. `ok` is false wherever that
    error exceeds `rtol`, or the simulation is too noisy to tell. The error is the Frobenius
    distance between the covariances, over the larger of the simulated one's norm and a tenth of
    its largest norm so far; or, if that is more, the distance between the means in standard
    deviations, or half of either error for one coordinate on its own scale.
    """

    rtol: float = DEFAULT_RTOL

    def __post_init__(self) -> None:
        if checks.is_traced(self.rtol):
            raise TypeError("rtol sets how much is simulated, so it must be a number, not traced")
        checks.require("rtol", checks.as_floats("rtol", self.rtol, 0), lambda x: x > 0, "positive")
        object.__setattr__(self, "rtol", float(self.rtol))

    @property
    def effort(self) -> float:
        """How many times the usual number of runs this tolerance may take."""
        return min(max((DEFAULT_RTOL / self.rtol) ** 2, 1), 100)

    def methods(self, dynamics: Dynamics, steps: int) -> list[Method]:
        """The methods to try, in order."""
        paths = Exact().count(dynamics, steps)
        is_quick = paths <= _QUICK_PATHS and paths * dynamics.size <= exact.MAX_PATHS
        if dynamics.shapes.stops and paths > exact.MAX_PATHS:
            dynamics.refuse_stopping("a closure")
        if dynamics.shapes.stops or (is_quick and exact.is_discrete(dynamics)):
            return [Exact()]
        ladder = mixtures(dynamics)
        if ladder and ladder[0].cost(dynamics) * max(steps, 500) <= _QUICK_TERMS:
            return [*ladder]
        return [Taylor(), *ladder]


def mixtures(dynamics: Dynamics) -> list[Mixture]:
    """Up to three affordable mixtures, each with four times the components of the last."""
    unit = Mixture(1).cost(dynamics)
    first = np.clip(2 ** math.floor(math.log2(_FIRST_STEP_TERMS / unit)), *_FIRST_COMPONENTS)
    sizes = [int(first) * 4**rung for rung in range(3)]
    return [Mixture(n) for n in sizes if n * unit <= _LARGEST_STEP_TERMS]


def predicted_and_checked(
    auto: Auto, dynamics: Dynamics, coordinates: Coordinates, saves: Saves, observable: Observable
) -> Prediction:
    """The prediction of the first method that passes the check, or else of the best."""
    methods = auto.methods(dynamics, saves[-1])
    names = tuple(map(repr, methods))

    def attempt(method: Method) -> Prediction:
        result = predicted(method, dynamics.model, coordinates, saves)
        return dataclasses.replace(result, methods=names)

    if methods == [Exact()] and exact.is_discrete(dynamics):
        result = attempt(Exact())
        return dataclasses.replace(result, error=jnp.zeros(len(saves), result.mean.dtype))
    methods[0].check(methods[0].dynamics(dynamics.model), saves[-1])
    reference = _simulated(auto, dynamics, coordinates, saves, observable)
    attempts = [functools.partial(attempt, method) for method in methods]
    result, verdict, choice = accuracy.best_of(attempts, reference, auto.rtol)
    return dataclasses.replace(result, error=verdict.error, reason=verdict.reason, choice=choice)


def _simulated(
    auto: Auto, dynamics: Dynamics, coordinates: Coordinates, saves: Saves, observable: Observable
) -> Reference:
    """Batches of runs, pooled until their noise is small beside the tolerance."""
    steps, least = saves[-1], accuracy.least_scales(dynamics, coordinates)
    # The peak of the covariance may lie between the steps that were asked for.
    watched = np.union1d(saves, saved_steps(steps, None)[1])
    rows = np.searchsorted(watched, saves)
    affordable = _MOST_SIMULATED_ENTRIES // (_BATCH_RUNS * dynamics.size * max(steps, 1))
    most = math.ceil(auto.effort * np.clip(affordable, *_MOST_BATCHES))
    model, observable = detached((dynamics.model, observable))

    def add_batch(carry: tuple) -> tuple:
        batch = simulate(
            model,
            steps,
            _BATCH_RUNS,
            accuracy.SEED + carry[0],
            watched,
            observable,
            throw=False,
            devices=local_devices()[:1],
        )
        return _pooled(carry[0], carry[1], batch, rows, least, most, auto.rtol)

    size, zeros = len(coordinates.names), functools.partial(np.zeros, dtype=coordinates.dtype)
    each = zeros((len(watched), size))
    pairs = zeros((len(watched), size**2)) if size <= MAX_COVARIANCE_SIZE else each
    faults = np.zeros(len(watched), np.int32)
    blank = Reference(*map(jnp.asarray, (each, each, pairs, pairs, each[:, 0], each, faults)))
    begun = jnp.int32(0), blank, jnp.bool(True)
    return _at(accuracy.repeat(lambda carry: carry[2], add_batch, begun)[1], rows)


@eqx.filter_jit
def _pooled(
    count: Int[Array, ""],
    pool: Reference,
    batch: Simulation,
    rows: np.ndarray,
    least: np.ndarray,
    most: int,
    rtol: float,
) -> tuple[Int[Array, ""], Reference, Bool[Array, ""]]:
    """The pool with one more batch, and whether another would help at any of `rows`."""
    batch, share = detached(batch), 1 / (count + 1).astype(pool.mean.dtype)

    def averaged(old: Array, new: Array, power: int = 1) -> Array:
        return (1 - share) ** power * old + (share * new) ** power

    spread = averaged(pool.spread, accuracy.spread_of(batch.var, batch.cov))
    pool = Reference(
        mean=averaged(pool.mean, batch.mean),
        mean_noise=averaged(pool.mean_noise, batch.mean_se, 2),
        spread=spread,
        spread_noise=averaged(pool.spread_noise, accuracy.spread_of(batch.var_se, batch.cov_se), 2),
        floor=jnp.maximum(lax.cummax(accuracy.norm(spread)) / 10, least.min()),
        floors=jnp.maximum(lax.cummax(averaged(pool.var, batch.var)) / 10, least),
        fault=either(pool.fault, batch.reason),
    )
    noise = pool.uncertainty[rows] / rtol
    in_reach = noise < accuracy.MOST_NOISE * jnp.sqrt(share * most)
    return count + 1, pool, (count + 1 < most) & ((noise > accuracy.WANTED_NOISE) & in_reach).any()


@jax.jit
def _at(pool: Reference, rows: np.ndarray) -> Reference:
    return jax.tree.map(lambda leaf: leaf[rows], pool)
