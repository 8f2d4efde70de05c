"""Models with known answers, and the reference values of the paper's."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxrl_fluct as jf

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
PAPER = [[2, 1], [0, 1]], [[1, 2], [0, 2]]
COORDINATION = np.eye(2), np.eye(2)
VARIANTS = {
    "simultaneous": {},
    "delayed": {"delayed": True},
    "memory": {"delayed": True, "memory": "others"},
}


def game(step_size=0.1, temperature=1.0, variant="simultaneous", payoffs=PAPER):
    environment = jf.MatrixGame(*payoffs, **VARIANTS[variant])
    return jf.Learning(environment, jf.QLearning(step_size, temperature))


def greedy_game(epsilon=0.1):
    return jf.Learning(jf.MatrixGame(*PAPER), jf.QLearning(0.1, epsilon=epsilon))


def bandit(arms, std):
    return jf.Learning(jf.Bandit(np.linspace(1, -1, arms), std), jf.NaturalPolicyGradient(0.01))


def relative(found, wanted):
    return np.linalg.norm(np.asarray(found) - wanted) / np.linalg.norm(wanted)


class Autoregression(jf.Model):
    """`q += rate * (target - q + noise * normal)`, which is Gaussian at every step."""

    rate: float = 0.1
    target: float = 1.0
    noise: float = 0.5
    first: float = 0.0

    def init(self, draw):
        return self.first, 0

    def step(self, t, params, state, draw):
        return params + self.rate * (self.target - params + self.noise * draw.normal()), state

    def moments(self, t):
        kept = (1 - self.rate) ** t
        var = self.rate * self.noise**2 * (1 - kept**2) / (2 - self.rate)
        return self.target + (self.first - self.target) * kept, var


class Telegraph(jf.Model):
    """Follows a hidden sign that flips at random, so that successive steps are correlated."""

    rate: float = 0.001
    flip: float = 0.2
    n_states = 2

    def init(self, draw):
        return 0.0, draw.bernoulli(0.5)

    def step(self, t, params, state, draw):
        return params + self.rate * (2 * state - 1 - params), state ^ draw.bernoulli(self.flip)


class Exchange(jf.Model):
    """Two amounts that level out with noise, and keep the random total that they began with."""

    total: float = 3.0

    def init(self, draw):
        return jnp.array([self.total + 0.5 * draw.normal(), 0.0]), 0

    def step(self, t, params, state, draw):
        flow = 0.05 * (params[0] - params[1] + draw.normal())
        return params + jnp.array([-flow, flow]), state


class Follower(jf.Model):
    """A user's model in ordinary indexing, or with `sparse` the same one through `Add`."""

    rewards: jax.Array
    step_size: float
    sparse: bool = False

    def init(self, draw):
        return jnp.zeros(len(self.rewards)), 0

    def step(self, t, params, state, draw):
        arm = draw.categorical(params)
        amount = self.step_size * (self.rewards[arm] + 0.1 * draw.normal() - params[arm])
        return jf.Add(arm, amount) if self.sparse else params.at[arm].add(amount), state


class Walk(jf.Model):
    """Steps of one, up with probability `up`. The state counts the steps, up to `most`."""

    up: float = 0.5
    most: int = 0

    def init(self, draw):
        return 0.0, 0

    def step(self, t, params, state, draw):
        return params + 2 * draw.bernoulli(self.up) - 1, jnp.minimum(state + 1, self.most)


class Ruin(Walk):
    def done(self, t, params, state):
        return params <= -1
