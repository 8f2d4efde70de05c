"""A user's own file, whose random walk has known moments and compiles quickly."""

import jax.numpy as jnp

import jaxrl_fluct as jf


class Walk(jf.Model):
    """Mean `drift * t` and variance `spread**2 * t`, unless `pull` draws it back to zero."""

    drift: float
    spread: float = jf.setting(jf.POSITIVE, default=1.0)
    pull: float = 0.0
    label: str = "x"

    def init(self, draw):
        return jnp.zeros(()), 0

    def step(self, t, x, state, draw):
        return (1 - self.pull) * x + self.drift + self.spread * draw.normal(), state

    @property
    def names(self):
        return (self.label,)


def doubled(x, state):
    return {"twice": 2 * x}


def broken(result):
    return {}["missing"]
