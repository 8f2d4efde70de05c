"""The Optax optimiser that a model's plain settings describe."""

from typing import Any

import jax
import optax

from .. import checks, fdr
from ..fdr.scheduler import find_schedulers

_NAMED = {
    "sgd": optax.sgd,
    "momentum": lambda step_size: optax.sgd(step_size, momentum=0.9),
    "adam": optax.adam,
}


def is_ready_made(optimizer: Any) -> bool:
    """Whether `optimizer` is a finished Optax transformation, with its own step size."""
    return isinstance(optimizer, optax.GradientTransformation)


def base_optimizer(optimizer: Any, step_size: Any) -> optax.GradientTransformation:
    """A transformation from a name, from a function of the step size, or as given."""
    if isinstance(optimizer, str):
        checks.one_of("optimizer", optimizer, _NAMED)
        optimizer = _NAMED[optimizer]
    made = optimizer(step_size) if callable(optimizer) else optimizer
    expected = "a name, an Optax transformation, or a function from the step size to one"
    checks.instance_of("optimizer", made, optax.GradientTransformation, expected)
    return made  # pyright: ignore[reportReturnType]


def with_scheduler(
    optimizer: optax.GradientTransformation, params: Any
) -> optax.GradientTransformation:
    """`optimizer` followed by `scale_by_fdr`, unless it includes one already."""
    if find_schedulers(jax.eval_shape(optimizer.init, params)):
        return optimizer
    return optax.chain(optimizer, fdr.scale_by_fdr())
