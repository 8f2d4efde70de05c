"""What `scale_by_fdr` adds to an MLP's training step: `python -m benchmarks.scheduler_cost`."""

import functools
import itertools

import jax
import jax.numpy as jnp
import optax

import jaxrl_fluct as jf

from .scheduler_problems import forward, layers
from .timing import race

# Layer sizes, batch, and the steps in each timing.
NETWORKS = [((784, 256, 256, 10), 128, 20), ((64, 128, 128, 10), 128, 200)]


def trainer(optimizer, sizes, batch, steps, scanned):
    """A function that takes `steps` steps, in one scan or with a jitted call for each."""
    x, y = jax.random.normal(jax.random.key(0), (batch, sizes[0])), jnp.arange(batch) % sizes[-1]

    def loss(params, x, y):
        return optax.softmax_cross_entropy_with_integer_labels(forward(params, x), y).mean()

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params, state, x, y):
        updates, state = optimizer.update(jax.grad(loss)(params, x, y), state, params)
        return optax.apply_updates(params, updates), state

    params = layers(*sizes)
    carry = [params, optimizer.init(params)]

    @functools.partial(jax.jit, donate_argnums=0)
    def scan(carry, x, y):
        return jax.lax.scan(lambda carry, _: (step(*carry, x, y), None), carry, length=steps)[0]

    def train():
        if scanned:
            carry[:] = scan(tuple(carry), x, y)
            return carry
        for _ in range(steps):
            carry[:] = step(*carry, x, y)
        return carry

    return train


if __name__ == "__main__":
    inners = {"sgd": optax.sgd(1e-3), "adam": optax.adam(1e-5)}
    for (sizes, batch, steps), name, loop in itertools.product(NETWORKS, inners, ["calls", "scan"]):
        optimizers = [inners[name], optax.chain(inners[name], jf.scale_by_fdr())]
        calls = [trainer(one, sizes, batch, steps, loop == "scan") for one in optimizers]
        times = race(dict(enumerate(calls)), repeats=15)
        plain, scheduled = (best / steps * 1e6 for _, best in times.values())
        print(
            f"{'-'.join(map(str, sizes)):16} batch {batch}  {name:5}{loop:6}{plain:7.0f} us, "
            f"scheduled {scheduled:5.0f} us  {scheduled / plain - 1:+.1%}",
            flush=True,
        )
