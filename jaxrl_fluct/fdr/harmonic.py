"""Section 3.3: is the loss close to a quadratic where the parameters wander?"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from ..checks import as_count, as_floats, require
from .monitors import Loss, MeanLoss, as_key, monitor


class HarmonicTest(NamedTuple):
    """Stationary averages at each step size, smallest first. `_se` marks a standard error."""

    step_sizes: Float[Array, " sizes"]
    gradient_square: Float[Array, " sizes"]
    """The mean of `|grad f|^2`, FDR2's left side."""
    gradient_square_se: Float[Array, " sizes"]
    linear: Float[Array, " sizes"]
    """The line through zero and the smallest step's value. Yaida's test looks for a departure."""
    harmonic: Float[Array, " sizes"]
    """FDR2's right side, which equals the left on any quadratic, whatever the noise."""
    anharmonicity: Float[Array, " sizes"]
    """`gradient_square / harmonic - 1`."""
    anharmonicity_se: Float[Array, " sizes"]


def harmonic_test(
    loss: Loss,
    mean_loss: MeanLoss,
    params: PyTree,
    step_sizes: ArrayLike | list[float],
    steps: int = 4000,
    runs: int = 32,
    key: int | PRNGKeyArray = 0,
) -> HarmonicTest:
    """Measure the mean squared gradient against the step size of plain gradient descent.

    Yaida reads a curved plot as a loss that is not quadratic. Brandenberger and McCracken object
    that noise which depends on the parameters bends it too. `anharmonicity` tells the two apart.

    Args:
        loss: the sampled loss, `loss(params, key)`.
        mean_loss: the same without its noise, `mean_loss(params)`.
        params: a start near the minimum. The first half of each run is discarded.
        step_sizes: at least two.
        steps: the length of each run, which should be many times `1 / (step size * curvature)`.
        runs: the independent runs at each step size, which give the standard errors.
        key: a seed or a JAX key.
    """
    sizes = jnp.sort(as_floats("step_sizes", step_sizes, 1))
    require("step_sizes", sizes, lambda x: x > 0, "positive")
    if len(sizes) < 2:
        raise ValueError(f"step_sizes must hold at least two values, got {len(sizes)}")
    steps, runs = as_count("steps", steps, least=2), as_count("runs", runs, least=2)

    def averages(step_size: Array, key: PRNGKeyArray) -> Array:
        second = monitor(loss, params, step_size, steps, key, mean_loss=mean_loss).second
        return jnp.asarray(second)[:, steps // 2 :].mean(axis=1)

    keys = jax.random.split(as_key(key), (len(sizes), runs))
    left, right = jax.vmap(jax.vmap(averages, (None, 0), 1), out_axes=1)(sizes, keys)
    finite = jnp.isfinite(left + right).all(axis=1)
    require("step_sizes", jnp.where(finite, 0, sizes), lambda x: x == 0, "small enough to converge")

    def standard_error(values: Array) -> Array:
        return values.std(axis=1, ddof=1) / runs**0.5

    gradient_square, harmonic = left.mean(axis=1), right.mean(axis=1)
    quotient = gradient_square / harmonic
    return HarmonicTest(
        step_sizes=sizes,
        gradient_square=gradient_square,
        gradient_square_se=standard_error(left),
        linear=gradient_square[0] * sizes / sizes[0],
        harmonic=harmonic,
        anharmonicity=quotient - 1,
        anharmonicity_se=standard_error(left - quotient[:, None] * right) / harmonic,
    )
