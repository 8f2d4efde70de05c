"""The source of a model's randomness. Each solver supplies its own subclass."""

import abc
import operator
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from .small_axes import greedy_probabilities

Shape = tuple[int, ...]
ShapeLike = int | Sequence[int]


class Draw(abc.ABC):
    """Random values for one call of `init` or `step`. Every call is independent of the others.

    Choices read their options along the last axis. `shape` defaults to the remaining axes.
    """

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self._trace = get_opaque_trace_state()

    def categorical(self, logits: ArrayLike, shape: ShapeLike | None = None) -> Int[Array, "..."]:
        """An index with probabilities `softmax(logits)`."""
        return self._choose(self._options("logits", logits, shape), logits=True)

    def choice(self, probabilities: ArrayLike, shape: ShapeLike | None = None) -> Int[Array, "..."]:
        """An index with the given probabilities, which sum to one and may be zero."""
        return self._choose(self._options("probabilities", probabilities, shape), logits=False)

    def bernoulli(self, p: ArrayLike, shape: ShapeLike | None = None) -> Bool[Array, "..."]:
        """True with probability `p`."""
        p = jnp.asarray(p)
        return self.choice(jnp.stack([1 - p, p], axis=-1), shape) == 1

    def greedy(
        self, values: ArrayLike, epsilon: ArrayLike = 0.0, shape: ShapeLike | None = None
    ) -> Int[Array, "..."]:
        """The index of the largest value, or with probability `epsilon` any index.

        Ties break at random. The choice jumps as the values move, so the model is not smooth.
        """
        options = self._options("values", values, shape)
        return self._greedy(options, jnp.asarray(epsilon).astype(options.dtype))

    def normal(self, shape: ShapeLike = ()) -> Float[Array, "..."]:
        """Standard normal values."""
        return self._normal(self._site(shape))

    def uniform(self, shape: ShapeLike = ()) -> Float[Array, "..."]:
        """Values uniform between zero and one."""
        return self._uniform(self._site(shape))

    def key(self) -> PRNGKeyArray:
        """A fresh key for `jax.random`. A model that takes one can only be simulated."""
        self._site(())
        return self._key()

    @abc.abstractmethod
    def _choose(self, options: Float[Array, "... n"], logits: bool) -> Int[Array, "..."]: ...

    @abc.abstractmethod
    def _normal(self, shape: Shape) -> Float[Array, "..."]: ...

    @abc.abstractmethod
    def _uniform(self, shape: Shape) -> Float[Array, "..."]: ...

    @abc.abstractmethod
    def _key(self) -> PRNGKeyArray: ...

    def _greedy(self, values: Float[Array, "... n"], epsilon: Array) -> Int[Array, "..."]:
        return self._choose(greedy_probabilities(values, epsilon), logits=False)

    def _site(self, shape: ShapeLike) -> Shape:
        if get_opaque_trace_state() != self._trace:
            raise TypeError(
                "draw was called inside the model's own vmap, scan, cond, jit or grad, where it "
                "would repeat one number; draw outside, with a shape, and pass the values in"
            )
        return tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))

    def _options(self, name: str, values: ArrayLike, shape: ShapeLike | None) -> Array:
        values = jnp.asarray(values)
        if values.ndim == 0 or values.shape[-1] == 0:
            raise ValueError(f"{name} must have a last axis of options, got shape {values.shape}")
        if not jnp.issubdtype(values.dtype, jnp.floating):
            values = values.astype(self.dtype)
        site = self._site(values.shape[:-1] if shape is None else shape)
        return jnp.broadcast_to(values, (*site, values.shape[-1]))
