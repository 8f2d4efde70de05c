"""The description of one run, which every solver interprets."""

import abc
from collections.abc import Callable
from typing import Any, cast

from jaxtyping import Array, Bool, Int, PyTree

from .draw import Draw
from .numeric import Numeric

Step = Int[Array, ""]


class Model(Numeric):
    """One run of a random process. Write `init` and `step`, and take all randomness from `draw`.

    `params` is a pytree of floats: the quantities whose distribution is wanted. `state` is an
    integer below `n_states`, the context that closures condition on. With `n_states = None` it
    is any pytree, and the model can only be simulated.
    """

    n_states = cast(Any, 1)

    @abc.abstractmethod
    def init(self, draw: Draw) -> tuple[PyTree, Any]:
        """The first `(params, state)`."""

    @abc.abstractmethod
    def step(self, t: Step, params: PyTree, state: Any, draw: Draw) -> tuple[PyTree, Any]:
        """The next `(params, state)`, after `t` completed steps. A leaf may be an `Add`."""

    def done(self, t: Step, params: PyTree, state: Any) -> Bool[Array, ""] | None:
        """Whether the run stops here and keeps its values. None if runs never stop."""
        return None

    @property
    def names(self) -> tuple[str, ...] | None:
        """A name for each entry of the flattened `params`. None names them by their paths."""
        return None

    @property
    def observables(self) -> dict[str, Callable[..., Any]]:
        """Ready-made observables, by the names that solvers and experiment files accept."""
        return {}
