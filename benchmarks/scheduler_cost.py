"""What `scale_by_fdr` adds to an MLP's training step: `python -m benchmarks.scheduler_cost`."""

import functools

import jax
import jax.numpy as jnp
import optax

import jaxrl_fluct as jf

from .scheduler_problems import forward, layers
from .timing import race

# Layer sizes, batch, and the steps in each timing.
NETWORKS = [((784, 256, 256, 10), 128, 20), ((64, 128, 128, 10), 128, 200)]


def trainer(optimizer, sizes, batch, steps):
    """A function that takes `steps` steps, each one a call of a jitted update."""
    x, y = jax.random.normal(jax.random.key(0), (batch, sizes[0])), jnp.arange(batch) % sizes[-1]

    def loss(params, x, y):
        return optax.softmax_cross_entropy_with_integer_labels(forward(params, x), y).mean()

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params, state, x, y):
        updates, state = optimizer.update(jax.grad(loss)(params, x, y), state, params)
        return optax.apply_updates(params, updates), state

    params = layers(*sizes)
    carry = [params, optimizer.init(params)]

    def train():
        for _ in range(steps):
            carry[:] = step(*carry, x, y)
        return carry

    return train


if __name__ == "__main__":
    for sizes, batch, steps in NETWORKS:
        for name, inner in {"sgd": optax.sgd(1e-3), "adam": optax.adam(1e-5)}.items():
            optimizers = {"plain": inner, "scheduled": optax.chain(inner, jf.scale_by_fdr())}
            calls = {key: trainer(one, sizes, batch, steps) for key, one in optimizers.items()}
            plain, scheduled = (best / steps * 1e6 for _, best in race(calls, repeats=15).values())
            print(
                f"{'-'.join(map(str, sizes)):16} batch {batch}  {name:5}{plain:7.0f} us, "
                f"scheduled {scheduled:5.0f} us  {scheduled / plain - 1:+.1%}"
            )
