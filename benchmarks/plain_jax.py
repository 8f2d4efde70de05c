"""The plain JAX baseline, apart from the others so that a GPU machine needs no numba."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

PAPER_A = np.array([[2, 1], [0, 1]], np.float32)
PAPER_B = np.array([[1, 2], [0, 2]], np.float32)


@partial(jax.jit, static_argnums=(0, 1))
def delayed_game_jax(runs, steps, A, B, alpha, temperature):
    """The same game as the textbook vmap over scan."""

    def step(carry, key):
        qa, qb, last_a, last_b = carry
        key_a, key_b = jax.random.split(key)
        a = jax.random.categorical(key_a, qa / temperature)
        b = jax.random.categorical(key_b, qb / temperature)
        qa = qa.at[a].add(alpha * (A[a, last_b] - qa[a]))
        qb = qb.at[b].add(alpha * (B[last_a, b] - qb[b]))
        return (qa, qb, a, b), None

    def run(key):
        keys = jax.random.split(key, steps + 1)
        last_a, last_b = jax.random.categorical(keys[0], jnp.zeros((2, 2)))
        start = jnp.zeros(2), jnp.zeros(2), last_a, last_b
        return jnp.concatenate(jax.lax.scan(step, start, keys[1:])[0][:2])

    return jax.vmap(run)(jax.random.split(jax.random.key(0), runs))
