"""Small models with known answers, and a comparison in standard errors."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxrl_fluct as jf

A, B = [[2, 1], [0, 1]], [[1, 2], [0, 2]]


def paper_game(step_size=0.1, temperature=1.0, A=A, B=B, initial=0.0, **options):
    learner = jf.QLearning(step_size, temperature, initial=initial)
    return jf.Learning(jf.MatrixGame(A, B, **options), learner)


class Walk(jf.Model):
    """Adds `size` with probability `p`: binomial after any number of steps."""

    p: float = jf.setting(jf.FRACTION)
    size: float = 1.0

    def init(self, draw):
        return jnp.zeros(1), 0

    def step(self, t, params, state, draw):
        return params + self.size * draw.bernoulli(self.p), state


class StoppedWalk(Walk):
    """Stops at its third success, after a negative binomial number of steps."""

    def done(self, t, params, state):
        return params[0] >= 3


class RewardFollower(jf.Model):
    rewards: jax.Array
    step_size: float

    def init(self, draw):
        return jnp.zeros(2), 0

    def step(self, t, params, state, draw):
        arm = draw.categorical(params)
        reward = self.rewards[arm] + 0.1 * draw.normal()
        return params.at[arm].add(self.step_size * reward), state


def assert_within(estimate, truth, error, sigmas=4.5, floor=1e-9):
    """4.5 standard errors leave room for the few hundred comparisons that these tests make."""
    distance = np.abs(np.asarray(estimate) - np.asarray(truth))
    np.testing.assert_array_less(distance, sigmas * np.asarray(error) + floor)
