"""The problems of the scheduler benchmark. No constant was tuned on the held-out ones."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.optimize
from jax.flatten_util import ravel_pytree
from sklearn import datasets

import jaxrl_fluct as jf


class Problem(NamedTuple):
    params: object
    sample: Callable  # (params, key, step) -> (a positive loss, its gradient)
    excess: Callable  # params -> the exact loss above its minimum
    optimizer: str
    largest_step: float  # the four initial steps go down from here, a decade apart
    clip: float
    seeds: int
    steps: int = 4096


def policy_gradient(environment, largest_step, seeds, optimizer="sgd", steps=4096, **settings):
    model = jf.Reinforce(environment, exploration="fixed", **settings)

    def sample(params, key, _):
        (value, _), grads = jax.value_and_grad(model.loss, has_aux=True)(params, key)
        return value + 6, grads  # no return here exceeds 6, and plateau needs a positive loss

    params = model.initial_params()
    return Problem(params, sample, model.regret, optimizer, largest_step, 0.05, seeds, steps)


def gridworld():
    """4 x 4, corner to corner past two pits, slipping a fifth of the time. The policy is an MLP."""
    cells = np.array([(row, column) for row in range(4) for column in range(4)])
    moves = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
    intended = np.eye(16)[np.clip(cells[:, None] + moves, 0, 3) @ [4, 1]]
    transitions = 0.8 * intended + 0.2 * intended.mean(axis=1, keepdims=True)
    rewards = np.broadcast_to(np.where(np.isin(np.arange(16), [5, 11]), -5.0, -1.0), (16, 4, 16))
    world = jf.EpisodicMDP(transitions, rewards, terminal=[15])
    network = eqx.nn.MLP(2, 4, 16, 1, jax.nn.tanh, key=jax.random.key(0))
    settings = {"preferences": network, "features": cells - 1.5, "batch": 8, "max_steps": 64}
    return policy_gradient(world, 1.0, 8, steps=1024, **settings)


def quadratic(condition, noise_power, optimizer, largest_step):
    """50 dimensions, on random axes. The noise variance is the curvature to `noise_power`."""
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 50)))[0]
    curvatures = np.geomspace(1 / condition, 1, 50)
    loss = jf.NoisyQuadratic(*(axes * curvatures**power @ axes.T for power in (1, noise_power)))

    def sample(theta, key, _):
        return loss.mean(theta), jax.grad(loss)(theta, jax.random.normal(key, (50,)))

    return Problem(jnp.full(50, 3.0), sample, loss.mean, optimizer, largest_step, np.inf, 8)


def supervised(loss, params, data, batch, optimizer, largest_step, seeds, shuffled=False):
    """Minibatches drawn with replacement, or taken in turn. The minimum comes from L-BFGS."""
    data = [jnp.asarray(array) for array in data]
    size = len(data[0])
    flat, unravel = ravel_pytree(params)
    whole = jax.jit(jax.value_and_grad(lambda x: loss(unravel(x), *data)))
    least = scipy.optimize.minimize(
        lambda x: [np.asarray(part, float) for part in whole(x.astype(np.float32))],
        flat,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 1500, "ftol": 0, "gtol": 0},
    ).fun
    rng = np.random.default_rng(0)
    order = jnp.asarray(
        np.concatenate([rng.permutation(size) for _ in range(4096 * batch // size + 1)])
    )

    def sample(params, key, step):
        rows = jax.random.randint(key, (batch,), 0, size)
        rows = jax.lax.dynamic_slice(order, (step * batch,), (batch,)) if shuffled else rows
        return jax.value_and_grad(loss)(params, *(array[rows] for array in data))

    def excess(params):
        return loss(params, *data) - least

    return Problem(params, sample, excess, optimizer, largest_step, 1.0, 1 if shuffled else seeds)


def layers(*sizes):
    rng = np.random.default_rng(0)
    return [
        (jnp.asarray(rng.normal(size=(m, n)) / m**0.5), jnp.zeros(n))
        for m, n in zip(sizes, sizes[1:], strict=False)  # noqa: RUF007
    ]


def forward(params, x):
    for weight, bias in params[:-1]:
        x = jnp.tanh(x @ weight + bias)
    return x @ params[-1][0] + params[-1][1]


def classification(params, x, y):
    fit = optax.softmax_cross_entropy_with_integer_labels(forward(params, x), y).mean()
    return fit + 5e-4 * optax.tree.norm(params, squared=True)


def digits():
    x, y = datasets.load_digits(return_X_y=True)
    return supervised(classification, layers(64, 32, 10), (x / 16, y), 16, "adam", 0.1, 3)


def logistic():
    """The breast-cancer data, in shuffled epochs, whose noise cancels over each epoch."""
    x, y = datasets.load_breast_cancer(return_X_y=True)
    data = (x - x.mean(axis=0)) / x.std(axis=0), y
    return supervised(classification, layers(30, 2), data, 8, "momentum", 0.3, 1, shuffled=True)


def heavy_tails():
    """Least squares, with Student-t inputs and errors."""
    rng = np.random.default_rng(0)
    x = rng.standard_t(4, (4000, 20)) * np.geomspace(0.1, 1, 20)
    y = x.sum(axis=1) + rng.standard_t(2.5, 4000)
    return supervised(
        lambda w, x, y: jnp.mean((x @ w - y) ** 2) / 2, jnp.zeros(20), (x, y), 4, "sgd", 0.3, 8
    )


def factorisation():
    """A noisy 30 x 30 matrix of rank 3, a few entries at a time, from near a saddle."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 30)) + 0.3 * rng.normal(size=(30, 30))

    def loss(factors, row, column, value):
        return jnp.mean((jnp.sum(factors[0, row] * factors[1, column], axis=-1) - value) ** 2)

    start = jnp.asarray(0.1 * rng.normal(size=(2, 30, 3)))
    data = *np.indices((30, 30)).reshape(2, -1), matrix.ravel()
    return supervised(loss, start, data, 16, "adam", 0.3, 4)


def temporal_differences():
    """Linear TD(0) on a random chain. Its updates are not the gradient of anything."""
    rng = np.random.default_rng(0)
    features, rewards = rng.normal(size=(40, 10)) / 10**0.5, rng.normal(size=40)
    features[:, 0] = 1
    successors = rng.integers(40, size=(40, 3))
    system = features.T @ (features - 0.9 * features[successors].mean(axis=1))
    solution = np.linalg.solve(system, features.T @ (rewards + 1))
    features, rewards, successors = map(jnp.asarray, (features, rewards + 1, successors))

    def sample(weights, key, _):
        state, branch = jnp.divmod(jax.random.randint(key, (), 0, 120), 3)
        after = features[successors[state, branch]]
        error = (features[state] - 0.9 * after) @ weights - rewards[state]
        return error**2, error * features[state]

    def excess(weights):
        return jnp.mean((features @ (weights - solution)) ** 2)

    return Problem(jnp.zeros(10), sample, excess, "sgd", 1.0, np.inf, 16)


PROBLEMS = {
    "ruin": lambda: policy_gradient(jf.GamblersRuin(), 0.1, 32),
    "corridor": lambda: policy_gradient(jf.ShortCorridor(), 0.1, 32, preferences=[1.5, -1.5]),
    "gridworld": gridworld,
    "quadratic 1e3": lambda: quadratic(1e3, 1, "sgd", 1.0),
    "quadratic 1e2": lambda: quadratic(1e2, 0, "momentum", 0.3),
    "digits": digits,
}
HELD_OUT = {
    "logistic": logistic,
    "heavy tails": heavy_tails,
    "factorisation": factorisation,
    "TD(0)": temporal_differences,
}
