"""Distributions over one player's actions, each sampled in the way that suits it."""

import abc

import equinox as eqx
from jaxtyping import Array, Float, Int

from ..model import Draw, softmax, take
from ..model.small_axes import greedy_probabilities, softmax_weights


class Policy(eqx.Module):
    """A distribution over actions."""

    @property
    @abc.abstractmethod
    def probabilities(self) -> Float[Array, " actions"]: ...

    def sample(self, draw: Draw) -> Int[Array, ""]:
        return draw.choice(self.probabilities)

    def probability(self, action: Int[Array, ""]) -> Float[Array, ""]:
        return take(self.probabilities, action)


class Probabilities(Policy):
    """Actions with the given probabilities."""

    values: Float[Array, " actions"]

    @property
    def probabilities(self) -> Float[Array, " actions"]:
        return self.values


class Softmax(Policy):
    """Actions with probabilities `softmax(logits)`."""

    logits: Float[Array, " actions"]

    @property
    def probabilities(self) -> Float[Array, " actions"]:
        return softmax(self.logits)

    def sample(self, draw: Draw) -> Int[Array, ""]:
        return draw.categorical(self.logits)

    def probability(self, action: Int[Array, ""]) -> Float[Array, ""]:
        weights = softmax_weights(self.logits)
        return take(weights, action) / weights.sum(-1, keepdims=True)[0]


class EpsilonGreedy(Policy):
    """A best action, ties broken at random, or with probability `epsilon` any action."""

    values: Float[Array, " actions"]
    epsilon: Float[Array, ""]

    @property
    def probabilities(self) -> Float[Array, " actions"]:
        return greedy_probabilities(self.values, self.epsilon)

    def sample(self, draw: Draw) -> Int[Array, ""]:
        return draw.greedy(self.values, self.epsilon)
