"""The named vector that solvers report: the flattened `params`, or a user's observable."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from .. import checks
from .base import Model, Step
from .structure import traced_once
from .survey import Survey

Observable = Callable[..., Any] | str | None


class RunFunction(eqx.Module):
    """A user's function of `(params, state)` or `(t, params, state)`, called the second way."""

    function: Callable[..., Any]
    timed: bool = eqx.field(static=True)

    def __init__(self, name: str, function: Any) -> None:
        expected = "a function of (params, state) or (t, params, state)"
        checks.instance_of(name, function, Callable, expected)  # pyright: ignore[reportArgumentType]
        parameters = inspect.signature(function).parameters.values()
        required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
        if len(required) > 3 or (
            len(parameters) < 2 and all(p.kind != p.VAR_POSITIONAL for p in parameters)
        ):
            raise TypeError(f"{name} must be {expected}, got one of {inspect.signature(function)}")
        self.function = function
        self.timed = len(required) == 3

    def __call__(self, t: Step, params: PyTree, state: Any) -> Any:
        return self.function(t, params, state) if self.timed else self.function(params, state)


class Coordinates(eqx.Module):
    """Maps one run to the vector whose moments are wanted."""

    observable: RunFunction | None
    names: tuple[str, ...] = eqx.field(static=True)
    dtype: np.dtype = eqx.field(static=True)

    def __init__(self, model: Model, shapes: Survey, observable: Observable = None) -> None:
        if isinstance(observable, str):
            checks.one_of("observable", observable, model.observables)
            observable = model.observables[observable]
        dtype = jnp.result_type(*(leaf.dtype for leaf in jax.tree.leaves(shapes.params)))
        self.dtype = np.promote_types(dtype, np.float32)
        if observable is None:
            self.observable = None
            self.names = param_names(model, shapes)
        else:
            self.observable = RunFunction("observable", observable)
            self.names = _observed_names(self.observable, shapes.params, shapes.state)
            if not self.names:
                raise ValueError("observable must return at least one number, got none")

    def __call__(self, t: Step, params: PyTree, state: Any) -> Float[Array, " d"]:
        if self.observable is None:
            return flatten(params, self.dtype)
        return flatten(
            [leaf for _, leaf in named_leaves(self.observable(t, params, state))], self.dtype
        )


def flatten(tree: PyTree, dtype: np.dtype) -> Float[Array, " d"]:
    """The leaves of `tree`, end to end."""
    return jnp.concatenate([jnp.ravel(leaf).astype(dtype) for leaf in jax.tree.leaves(tree)])


def param_names(model: Model, shapes: Survey) -> tuple[str, ...]:
    """A name for each entry of the flattened `params`."""
    names = model.names
    if names is None:
        return entry_names(_by_path(shapes.params), "params")
    if len(names) != shapes.size or len(set(names)) != shapes.size:
        raise ValueError(
            f"names must hold {shapes.size} different names, one for each entry of params, "
            f"got {len(set(names))} among {len(names)}"
        )
    return tuple(names)


def entry_names(named: list[tuple[str, Any]], unnamed: str) -> tuple[str, ...]:
    """`name` for each single number, and `name[i,j]` for the entries of each array."""
    return tuple(
        f"{name or unnamed}[{','.join(map(str, index))}]" if index else name or unnamed
        for name, leaf in named
        for index in np.ndindex(leaf.shape)
    )


@traced_once
def _observed_names(observable: RunFunction, params: PyTree, state: Any) -> tuple[str, ...]:
    return entry_names(list(named_leaves(observable(jnp.int32(0), params, state))), "value")


def named_leaves(value: Any, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """The arrays in `value`, with names. Dicts keep the order written, which JAX would sort."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from named_leaves(item, f"{prefix}.{key}" if prefix else str(key))
    else:
        yield from ((name, jnp.asarray(leaf)) for name, leaf in _by_path(value, prefix))


def _by_path(tree: PyTree, prefix: str = "") -> list[tuple[str, Any]]:
    paths = [
        (jax.tree_util.keystr(path, simple=True, separator="."), leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]
    return [(".".join(filter(None, [prefix, path])), leaf) for path, leaf in paths]
