"""Every combination of a step's draws, and the `draw` that replays one of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..model import softmax
from ..model.draw import Draw, Shape
from ..model.survey import Site

# Past this many combinations of nodes, continuous draws get a rule of two points for each.
_LARGEST_PRODUCT_RULE = 125
# Probabilities may miss their constraints by this much, through rounding.
_SLACK = 1e-4


class Outcome(NamedTuple):
    """The value of every draw, and the quadrature weight of the continuous ones."""

    choices: Int[Array, "... choices"]
    noise: Float[Array, "... continuous"]
    weight: Float[Array, "..."]


def count_outcomes(sites: Sequence[Site], nodes: int) -> int:
    """The number of rows of `all_outcomes`, without building them."""
    continuous = sum(site.size for site in sites if not site.options)
    points = nodes**continuous if has_product_rule(sites, nodes) else 2 * continuous
    return points * math.prod(site.options**site.size for site in sites if site.options)


def has_product_rule(sites: Sequence[Site], nodes: int) -> bool:
    continuous = sum(site.size for site in sites if not site.options)
    return continuous <= 1 or continuous * math.log(nodes) < math.log(_LARGEST_PRODUCT_RULE + 1)


def all_outcomes(sites: Sequence[Site], nodes: int, dtype: np.dtype) -> Outcome:
    """Each combination of choices, at each point of a Gaussian quadrature rule."""
    options = [site.options for site in sites if site.options for _ in range(site.size)]
    choices = _combinations(options)
    noise, weight = _quadrature(sites, nodes)
    return Outcome(
        jnp.asarray(np.repeat(choices, len(weight), 0), jnp.int32),
        jnp.asarray(np.tile(noise, (len(choices), 1)), dtype),
        jnp.asarray(np.tile(weight, len(choices)), dtype),
    )


def _combinations(sizes: Sequence[int]) -> Int[np.ndarray, "combinations sizes"]:
    strides = np.array([math.prod(sizes[i + 1 :]) for i in range(len(sizes))], int)
    return np.arange(math.prod(sizes))[:, None] // strides % np.array(sizes, int)


def _quadrature(sites: Sequence[Site], nodes: int) -> tuple[np.ndarray, np.ndarray]:
    kinds = [site.kind for site in sites if not site.options for _ in range(site.size)]
    is_normal = np.array([kind == "normal" for kind in kinds], bool)
    if has_product_rule(sites, nodes):
        index = _combinations([nodes] * len(kinds))
        normal, normal_weight = np.polynomial.hermite_e.hermegauss(nodes)
        uniform, uniform_weight = np.polynomial.legendre.leggauss(nodes)
        points = np.where(is_normal, normal[index], (uniform[index] + 1) / 2)
        weight = np.where(is_normal, normal_weight[index], uniform_weight[index]).prod(-1)
        return points, weight / weight.sum()
    unit = sigma_points(len(kinds))
    return np.where(is_normal, unit, 0.5 + unit / math.sqrt(12)), np.full(len(unit), 1 / len(unit))


def sigma_points(size: int) -> Float[np.ndarray, "points size"]:
    """Equally weighted points with the first three moments of a standard normal.

    They are the rows of the Hartley matrix, with both signs. Points on the axes would lie
    `sqrt(size)` out, where a bounded quantity never goes; these stay within `sqrt(2)`.
    """
    angles = 2 * np.pi * np.outer(np.arange(size), np.arange(size)) / size
    rows = np.cos(angles) + np.sin(angles)
    return np.concatenate([rows, -rows])


class ReplayDraw(Draw):
    """Answers with one outcome, and multiplies up its `probability`.

    `valid` says whether every choice had proper probabilities.
    """

    def __init__(self, dtype: np.dtype, outcome: Outcome) -> None:
        super().__init__(dtype)
        self.probability, self.valid = outcome.weight, jnp.bool(True)
        self._choices, self._noise = outcome.choices, outcome.noise

    def _choose(self, options: Float[Array, "... n"], logits: bool) -> Int[Array, "..."]:
        index, self._choices = _first(self._choices, options.shape[:-1])
        probabilities = softmax(options) if logits else options
        if not logits:
            self.valid &= (abs(options.sum(-1) - 1) < _SLACK).all() & (options > -_SLACK).all()
        chosen = jnp.take_along_axis(probabilities, index[..., None], -1, mode="promise_in_bounds")
        for entry in chosen.reshape(-1):
            self.probability *= entry.astype(self.dtype)
        return index

    def _normal(self, shape: Shape) -> Float[Array, "..."]:
        values, self._noise = _first(self._noise, shape)
        return values

    _uniform = _normal

    def _key(self) -> PRNGKeyArray:
        raise ValueError("draw.key() cannot be enumerated; use simulate")


def _first(values: Array, shape: Shape) -> tuple[Array, Array]:
    size = math.prod(shape)
    return lax.slice_in_dim(values, 0, size).reshape(shape), values[size:]
