"""Facts that depend on a model's structure alone, worked out once."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax

Fact = TypeVar("Fact")


def traced_once(function: Callable[..., Fact]) -> Callable[..., Fact]:
    """Call `function` on abstract arrays, and remember its answer for arguments of that structure.

    The answer may hold shapes and other plain facts, but no traced array.
    """

    @functools.lru_cache(maxsize=256)
    def answer(structure: Any, leaves: tuple, is_x64: bool) -> Fact:
        found = []
        args = jax.tree.unflatten(structure, leaves)
        eqx.filter_eval_shape(lambda *args: found.append(function(*args)), *args)
        return found[0]

    @functools.wraps(function)
    def remembered(*args: Any) -> Fact:
        leaves, structure = jax.tree.flatten(args)
        return answer(structure, tuple(map(shape_of, leaves)), jax.enable_x64.value)

    return remembered


def shape_of(leaf: Any) -> Any:
    """The shape and dtype of an array. Anything else is returned as it is."""
    if not eqx.is_array(leaf):
        return leaf
    kind = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)
