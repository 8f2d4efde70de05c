"""Noticing steps so small that adding them to the parameters loses them."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PyTree

from ..model import Step
from .kernel import Job
from .layout import Layout

# A step must span this many units of rounding. Continuous noise makes rounding errors cancel;
# without it they repeat from step to step, and add up.
_UNITS_WITH_NOISE = 8
UNITS_WITHOUT_NOISE = 200
_PROBE_LAYOUT = Layout("vmap", 1, 1, on_cpu=False)


def moved_far_enough(job: Job, first: PyTree, last: PyTree, steps: int) -> bool:
    """Whether the distance covered already proves the steps large, so that no probe is compiled."""

    def is_doubtful(start: Array, end: Array) -> Bool[Array, ""]:
        distance = np.abs(end[: len(start)] - start[: len(end)]).max(initial=0)
        return _is_small(job, distance / steps, end)

    with np.errstate(all="ignore"):
        return not any(jax.tree.leaves(jax.tree.map(is_doubtful, first, last)))


@eqx.filter_jit
def steps_are_lost(job: Job, last: PyTree, t: Step) -> Bool[Array, ""]:
    """Whether some leaf's steps are too small for the values `last` that the first runs reached.

    A lost step looks like no step at all, so one is also taken from zero, where none is lost.
    """
    numbers, rest = eqx.partition((job.with_layout(_PROBE_LAYOUT), last), eqx.is_inexact_array)
    job, last = eqx.combine(jax.lax.stop_gradient(numbers), rest)
    count, move = len(jax.tree.leaves(last)[0]), job.mover()
    begun = jax.vmap(job.begin)(jnp.arange(count, dtype=jnp.uint32))
    origins = jax.tree.map(lambda a, b: jnp.stack([a, jnp.zeros_like(a), b]), begun.params, last)

    def step_from(t: Step, params: PyTree) -> PyTree:
        return jax.vmap(lambda run: move(t, run).params)(begun._replace(params=params))

    def is_lost(origin: Array, reached: Array) -> Bool[Array, ""]:
        size = jnp.nan_to_num(jnp.abs(reached - origin), posinf=0).max(initial=0)
        return (size > 0) & _is_small(job, size, origin[-1])

    reached = jax.vmap(step_from)(jnp.stack([0 * t, 0 * t, t]), origins)
    return jnp.stack(jax.tree.leaves(jax.tree.map(is_lost, origins, reached))).any()


def _is_small(job: Job, size: Array, values: Array) -> Bool[Array, ""]:
    """Whether a step of `size` is too small for most of the runs along the first axis."""
    xp = values.__array_namespace__()
    noisy = any(site.kind in ("normal", "uniform", "key") for site in job.sites[1])
    units = _UNITS_WITH_NOISE if noisy else UNITS_WITHOUT_NOISE
    largest = xp.abs(values).max(tuple(range(1, values.ndim)), initial=0)
    is_small = size <= units * jnp.finfo(values.dtype).eps * largest
    return (is_small & xp.isfinite(largest)).mean() > 0.5
