"""What a model draws and carries, found by tracing it without computing anything."""

import dataclasses
import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from .. import checks
from . import transition
from .base import Model
from .draw import Draw, Shape
from .numeric import float_dtype
from .structure import shape_of, traced_once


class Site(NamedTuple):
    """One call of `draw`. `options` is the length of the axis chosen from, or zero."""

    kind: Literal["choice", "greedy", "normal", "uniform", "key"]
    shape: Shape
    options: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class SurveyDraw(Draw):
    """Lists the calls made of it and the options offered, and answers with placeholders."""

    def __init__(self, dtype: np.dtype) -> None:
        super().__init__(dtype)
        self.sites: list[Site] = []
        self.options: list[Array] = []
        self.takes_probabilities = False

    def _choose(self, options: Float[Array, "... n"], logits: bool) -> Int[Array, "..."]:
        self.sites.append(Site("choice", options.shape[:-1], options.shape[-1]))
        self.options.append(options)
        self.takes_probabilities |= not logits
        return jnp.zeros(options.shape[:-1], jnp.int32)

    def _greedy(self, values: Float[Array, "... n"], epsilon: Array) -> Int[Array, "..."]:
        self.sites.append(Site("greedy", values.shape[:-1], values.shape[-1]))
        # The smoothness analysis must see that this choice jumps with the values.
        return values.argmax(-1).astype(jnp.int32)

    def _normal(self, shape: Shape) -> Float[Array, "..."]:
        self.sites.append(Site("normal", shape))
        return jnp.zeros(shape, self.dtype)

    def _uniform(self, shape: Shape) -> Float[Array, "..."]:
        self.sites.append(Site("uniform", shape))
        return jnp.zeros(shape, self.dtype)

    def _key(self) -> PRNGKeyArray:
        self.sites.append(Site("key", ()))
        return jax.random.key(0)


@dataclasses.dataclass(frozen=True)
class Survey:
    """The draws of `init` and of `step`, and the shapes of `params` and `state`."""

    dtype: np.dtype
    init_sites: tuple[Site, ...]
    step_sites: tuple[Site, ...]
    params: PyTree[jax.ShapeDtypeStruct]
    state: Any
    stops: bool
    takes_probabilities: bool

    @property
    def size(self) -> int:
        """The number of entries in `params`."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.params))


def survey(model: Model) -> Survey:
    """Trace `model` once. Mistakes in what it returns are reported here."""
    checks.instance_of("model", model, Model, "a jaxrl_fluct.Model, such as Learning(...)")
    return _trace(model)


@traced_once
def _trace(model: Model) -> Survey:
    if model.n_states is not None:
        checks.as_count("n_states", model.n_states, least=1)
    dtype, t = float_dtype(model), jnp.int32(0)
    first, later = SurveyDraw(dtype), SurveyDraw(dtype)
    params, state = transition.start(model, first)
    if not jax.tree.leaves(params):
        raise ValueError("init must return at least one float in params, got none")
    transition.advance(model, t, params, state, later)
    stops = transition.is_done(model, t, params, state) is not None
    params, state = jax.tree.map(shape_of, (params, state))
    sites = tuple(first.sites), tuple(later.sites)
    takes_probabilities = first.takes_probabilities or later.takes_probabilities
    return Survey(dtype, *sites, params, state, stops, takes_probabilities)
