"""Running sums over a stretch of a trajectory, and what they say about its motion."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from .trees import dots, ratio

# Below this autocorrelation there is no momentum to measure, and its estimates are noise.
_LEAST_CORRELATION = 0.2
# The squared steps must add up to this many of the largest, or a few rare jumps would decide.
_LEAST_EVENTS = 4


class Window(NamedTuple):
    """Positions are measured from `start`, so nothing here depends on the origin."""

    length: Int[Array, ""]
    start: Float[Array, " watched"]
    offset: Float[Array, " watched"]
    mean: Float[Array, " watched"]
    last_step: Float[Array, " watched"]
    older_step: Float[Array, " watched"]
    travel: Float[Array, ""]  # the squared offset
    scatter: Float[Array, ""]  # sum of squared distances from the mean
    energy: Float[Array, ""]  # sum of squared steps
    lag_one: Float[Array, ""]  # sum of products of neighbouring steps
    lag_two: Float[Array, ""]
    jerk: Float[Array, ""]  # sum of squared changes of step
    peak: Float[Array, ""]  # the largest squared step
    alignment: Float[Array, ""]  # `energy`, each term times cos^2(step, distance from the mean)


class Motion(NamedTuple):
    """A window in a few numbers. For a free random walk `travel` is `free`, `variance` a sixth."""

    travel: Float[Array, ""]
    """The squared distance from the first position to the last."""
    variance: Float[Array, ""]
    """The variance of the positions, summed over coordinates."""
    free: Float[Array, ""]
    """The `travel` expected of the same noise with no force acting."""
    inertia: Float[Array, ""]
    """The factor by which momentum speeds diffusion: (1 + mu) / (1 - mu) for a heavy ball."""
    correlation: Float[Array, ""]
    """Of neighbouring steps. It is negative when they overshoot."""
    narrowness: Float[Array, ""]
    """One over the effective number of directions in which the noise acts."""
    roughness: Float[Array, ""]
    """The summed squared changes of step, over the mean squared step. Noise keeps it above 1."""
    busy: Bool[Array, ""]
    """Whether enough of the steps moved for these figures to mean anything."""


def empty_window(position: Float[Array, " watched"]) -> Window:
    """A window that will start at the next position it is given."""
    vectors = [jnp.zeros_like(position) for _ in range(5)]
    sums = [jnp.zeros((), position.dtype) for _ in range(8)]
    return Window(jnp.zeros((), jnp.int32), *vectors, *sums)


def extend(window: Window, position: Float[Array, " watched"]) -> Window:
    """The window with one more position."""
    length = window.length + 1
    weight = 1 / length.astype(position.dtype)
    start = jnp.where(window.length == 0, position, window.start)
    offset = position - start
    step, deviation = offset - window.offset, offset - window.mean
    before = window.offset - window.mean
    energy, lag_one, lag_two, along, distance, scatter, travel, jerk = dots(
        *[(step, other) for other in (step, window.last_step, window.older_step, before)],
        *[(vector, vector) for vector in (before, deviation, offset, step - window.last_step)],
    )
    return Window(
        length=length,
        start=start,
        offset=offset,
        mean=window.mean + weight * deviation,
        last_step=step,
        older_step=window.last_step,
        travel=travel,
        scatter=window.scatter + (1 - weight) * scatter,
        energy=window.energy + energy,
        lag_one=window.lag_one + lag_one,
        lag_two=window.lag_two + lag_two,
        jerk=window.jerk + jnp.where(window.energy > 0, jerk, 0),
        peak=jnp.maximum(window.peak, energy),
        # Dividing before multiplying avoids a fourth power, which would underflow in float32.
        alignment=window.alignment + along * ratio(along, distance),
    )


def describe(window: Window) -> Motion:
    """The motion within a window."""
    length = jnp.maximum(window.length, 2).astype(window.energy.dtype)
    steps, travel = length - 1, window.travel
    # Take out the mean step, which would otherwise pass for momentum.
    drift = travel / steps**2
    noise = jnp.maximum(window.energy - steps * drift, 0)
    first = ratio(window.lag_one - (steps - 1) * drift, noise)
    second = ratio(window.lag_two - (steps - 2) * drift, noise)
    inertia = _inertia(first, second, longest=1 - 2 / length)
    return Motion(
        travel=travel,
        variance=window.scatter / length,
        free=noise * inertia,
        inertia=inertia,
        correlation=first,
        # A few large jumps leave as much to chance as a few directions do.
        narrowness=jnp.minimum(ratio(window.alignment + window.peak / 4, window.energy, 1), 1),
        roughness=ratio(steps * window.jerk, window.energy),
        busy=window.energy > _LEAST_EVENTS * window.peak,
    )


def _inertia(first: Array, second: Array, longest: Array) -> Array:
    """The sum of the steps' autocorrelations with no force acting, from those at lags 1 and 2.

    Each estimate below is exact in one case and too low in the other's, so the larger is used.
    """
    # A geometric tail: any momentum, Nesterov's included, where the loss is flat.
    decay = jnp.clip(second / jnp.maximum(first, _LEAST_CORRELATION), 0, longest)
    geometric = 1 + 2 * jnp.maximum(first, 0) / (1 - decay)
    # A heavy ball in a quadratic well, where FDR1 eliminates the unknown curvature.
    momentum = jnp.clip(ratio(first + 2 * first**2 - second, 1 + first), 0, longest)
    heavy_ball = jnp.where(first > _LEAST_CORRELATION, (1 + momentum) / (1 - momentum), 1)
    return jnp.maximum(geometric, heavy_ball)
