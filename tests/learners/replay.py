"""One run of a model, step by step, with everything it drew laid open."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxrl_fluct as jf
from jaxrl_fluct.model import transition


class Recorder(jf.Draw):
    """Draws from the given uniforms, and notes each outcome and each choice's probabilities."""

    def __init__(self, uniforms):
        super().__init__(uniforms.dtype)
        self.unused, self.outcomes, self.offers = uniforms, [], []

    def _uniform(self, shape):
        values, self.unused = jnp.split(self.unused, [int(np.prod(shape))])
        return values.reshape(shape)

    def _choose(self, options, logits):
        self.offers.append(jax.nn.softmax(options) if logits else options)
        self.outcomes.append((self.offers[-1].cumsum() < self._uniform(())).sum(dtype=jnp.int32))
        return self.outcomes[-1]

    def _normal(self, shape):
        self.outcomes.append(4 * self._uniform(shape) - 2)
        return self.outcomes[-1]

    def _key(self):
        raise NotImplementedError


class Moment(NamedTuple):
    """A run after one step, and what that step drew, in order."""

    params: Any
    state: Any
    outcomes: list
    offers: list


def replay(model, steps, seed=0):
    """The `Moment` after `init`, and after each step."""
    uniforms = np.random.default_rng(seed).random((steps + 1, 64))
    first, later = jax.device_get(_run(model, uniforms))
    return [first, *(jax.tree.map(lambda x, t=t: x[t], later) for t in range(steps))]


@eqx.filter_jit
def _run(model, uniforms):
    def step(carry, inputs):
        draw = Recorder(inputs[1])
        carry = transition.advance(model, inputs[0], *carry, draw)
        return carry, Moment(*carry, draw.outcomes, draw.offers)

    draw = Recorder(uniforms[0])
    start = transition.start(model, draw)
    times = jnp.arange(len(uniforms) - 1, dtype=jnp.int32)
    _, later = jax.lax.scan(step, start, (times, uniforms[1:]))
    return Moment(*start, draw.outcomes, draw.offers), later
