"""Stochastic gradient descent as a model, so that it can be predicted as well as simulated."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree

from .. import checks
from ..model import FRACTION, POSITIVE, REAL, Draw, Model, Numeric, Rate, Step, rate, setting, take


class NoisyQuadratic(Numeric):
    """The loss `theta . H theta / 2`, whose gradient has normal noise of covariance `noise`.

    Each argument is a matrix, or a vector that stands for a diagonal one. `noise` may also be one
    variance for every direction. A matrix of noise must be positive definite.
    """

    hessian: Any = setting(REAL, ndim=2)
    noise: Any = setting(REAL, ndim=None)

    def __init__(self, hessian: Any, noise: Any = 1.0) -> None:
        curvature = checks.as_floats("hessian", hessian, (1, 2))
        self.hessian = jnp.diag(curvature) if curvature.ndim == 1 else curvature
        self.noise = checks.as_floats("noise", noise, (0, 1, 2))
        square = (len(curvature),) * 2
        for name, array in [("hessian", curvature), ("noise", self.noise)]:
            if array.shape != square[: array.ndim]:
                raise ValueError(
                    f"{name} must have the shape {square[: array.ndim]}, got {array.shape}"
                )
            checks.require(name, array, lambda x: np.isclose(x, x.T), "symmetric")
        if self.noise.ndim < 2:
            checks.require("noise", self.noise, lambda x: x >= 0, "at least 0")
        elif not checks.is_traced(self.noise):
            variances = np.linalg.eigvalsh(self.noise)
            checks.require("the eigenvalues of noise", variances, lambda x: x > 0, "positive")

    def __call__(self, theta: Float[Array, " d"], sample: Float[Array, " d"]) -> Float[Array, ""]:
        if self.noise.ndim == 2:
            return self.mean(theta) + theta @ jnp.linalg.cholesky(self.noise) @ sample
        return self.mean(theta) + theta @ (jnp.sqrt(self.noise) * sample)

    def mean(self, theta: Float[Array, " d"]) -> Float[Array, ""]:
        """The loss without its noise."""
        return theta @ self.hessian @ theta / 2


class SGD(Model):
    """`v' = momentum v - (1 - dampening) g`, then `theta' = theta + step_size v'`.

    `params` is `theta`, or with momentum the pair `(theta, v)`. Nothing else is carried, so
    `predict` and `stationary` apply.

    Args:
        loss: `loss(theta, sample)`, such as a `NoisyQuadratic`; `g` is its gradient in `theta`.
        initial: the first `theta`, a pytree of floats or a list of numbers.
        step_size: a number or a schedule.
        momentum: None for plain descent.
        dampening: the share of each gradient that is kept out of the velocity.
        nesterov: step by `momentum v' - (1 - dampening) g` in place of `v'`, as Optax does.
        sample: `sample(draw)` draws what the loss receives. By default that is `batch` rows of
            `data`, or without data a standard normal value for each entry of `theta`.
        data: a pytree of arrays with examples along the first axis, drawn with replacement.
        batch: the rows of `data` in each sample.
    """

    loss: Callable[[PyTree, Any], Any]
    initial: Any
    step_size: Rate = rate(POSITIVE, default=0.1)
    momentum: Any = setting(FRACTION, default=None)
    dampening: Any = setting(FRACTION, default=0.0)
    nesterov: bool = eqx.field(static=True, default=False)
    sample: Callable[[Draw], Any] | None = None
    data: Any = None
    batch: int = eqx.field(static=True, default=1)

    def __post_init__(self) -> None:
        if not callable(self.loss):
            raise TypeError(f"loss must be a function of (theta, sample), got {self.loss!r}")
        if self.sample is not None and self.data is not None:
            raise ValueError("give at most one of sample and data, got both")
        if self.nesterov and self.momentum is None:
            raise ValueError("momentum must be given with nesterov=True, got None")
        self.batch = checks.as_count("batch", self.batch, least=1)
        self.initial = jax.tree.map(
            lambda leaf: checks.as_floats("initial", leaf), self.initial, is_leaf=_is_number_list
        )
        self.data = jax.tree.map(jnp.asarray, self.data, is_leaf=_is_number_list)
        shapes = [leaf.shape for leaf in jax.tree.leaves(self.data)]
        if self.data is not None and (not all(shapes) or len({s[0] for s in shapes}) != 1):
            raise ValueError(f"data must share a first axis of examples, got shapes {shapes}")
        if isinstance(self.loss, NoisyQuadratic):
            expected, got = self.loss.hessian.shape[:1], getattr(self.initial, "shape", "a tree")
            if got != expected:
                raise ValueError(f"initial must have the shape {expected} of the loss, got {got}")

    def init(self, draw: Draw) -> tuple[PyTree, int]:
        if self.momentum is None:
            return self.initial, 0
        return (self.initial, optax.tree.zeros_like(self.initial)), 0

    def step(self, t: Step, params: PyTree, state: Any, draw: Draw) -> tuple[PyTree, Any]:
        theta, step_size = self.theta(params), self.at("step_size", t)
        grads = jax.grad(self.loss)(theta, self._sample(theta, draw))
        force = optax.tree.scale(self.dampening - 1, grads)
        if self.momentum is None:
            return optax.tree.add_scale(theta, step_size, force), state
        velocity = optax.tree.add_scale(force, self.momentum, params[1])
        heading = (
            optax.tree.add_scale(force, self.momentum, velocity) if self.nesterov else velocity
        )
        return (optax.tree.add_scale(theta, step_size, heading), velocity), state

    def theta(self, params: PyTree) -> PyTree:
        """The parameters without the velocity."""
        return params if self.momentum is None else params[0]

    @property
    def names(self) -> tuple[str, ...] | None:
        if not eqx.is_array(self.initial) or self.initial.ndim > 1:
            return None
        entries = [f"[{i}]" for i in range(self.initial.size)] if self.initial.ndim else [""]
        symbols = ["theta"] if self.momentum is None else ["theta", "velocity"]
        return tuple(symbol + entry for symbol in symbols for entry in entries)

    @property
    def observables(self) -> dict[str, Callable[..., Any]]:
        """There is "theta", and "loss" if the loss has a `mean` method."""
        extra = {"loss": self._mean_loss} if hasattr(self.loss, "mean") else {}
        return {"theta": self._theta, **extra}

    def _theta(self, params: PyTree, state: Any) -> dict[str, PyTree]:
        return {"theta": self.theta(params)}

    def _mean_loss(self, params: PyTree, state: Any) -> dict[str, Float[Array, ""]]:
        return {"loss": self.loss.mean(self.theta(params))}  # pyright: ignore[reportFunctionMemberAccess]

    def _sample(self, theta: PyTree, draw: Draw) -> Any:
        if self.sample is not None:
            return self.sample(draw)
        if self.data is None:
            return jax.tree.map(lambda leaf: draw.normal(leaf.shape), theta)
        examples = len(jax.tree.leaves(self.data)[0])
        rows = draw.choice(jnp.full(examples, 1 / examples), self.batch)
        return jax.tree.map(lambda leaf: jax.vmap(take, (None, 0))(leaf, rows), self.data)


def _is_number_list(node: Any) -> bool:
    leaves = jax.tree.leaves(node) if isinstance(node, list) else []
    return bool(leaves) and all(isinstance(leaf, int | float) for leaf in leaves)
