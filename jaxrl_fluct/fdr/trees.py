"""Pytree helpers shared by the monitors, the stationarity tests and the scheduler."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

Tree = TypeVar("Tree")

WATCHED = 1024
_GOLDEN_FRACTION = (5**0.5 - 1) / 2


def working_dtype(tree: PyTree) -> Any:
    """The leaves' common dtype, widened to float32 because sums in bfloat16 stall."""
    return jnp.promote_types(jnp.float32, jnp.result_type(*jax.tree.leaves(tree)))


def widen(tree: Tree) -> Tree:
    """A copy of `tree` with every leaf in at least float32, which may be donated beside it."""
    return jax.tree.map(lambda leaf: jnp.array(leaf, working_dtype(leaf)), tree)


def dot(first: PyTree, second: PyTree) -> Float[Array, ""]:
    """The inner product of two trees of one structure, in at least float32."""
    products = jax.tree.map(lambda x, y: jnp.sum(x * y), widen(first), widen(second))
    return jnp.asarray(sum(jax.tree.leaves(products)))


def dots(*pairs: tuple[Array, Array]) -> Float[Array, " pairs"]:
    """The inner product of each pair of vectors, in one reduction rather than many."""
    return jnp.stack([first * second for first, second in pairs]).sum(axis=-1)


def select(condition: ArrayLike, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` on every leaf."""
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), if_true, if_false)


def ratio(top: ArrayLike, bottom: ArrayLike, default: ArrayLike = 0.0) -> Array:
    """`top / bottom` where `bottom` is positive, else `default`, with no NaN in any gradient."""
    positive = jnp.asarray(bottom) > 0
    return jnp.where(positive, top / jnp.where(positive, bottom, 1), default)


def watched(tree: PyTree) -> Float[Array, " watched"]:
    """A fixed sample of about `WATCHED` entries, whose squared norm estimates the tree's.

    A tree that small is only flattened. In a larger one each leaf gets an equal share of the
    sample, weighted by the number of entries that the share stands for.
    """
    dtype = working_dtype(tree)
    leaves = sorted((jnp.ravel(leaf) for leaf in jax.tree.leaves(tree)), key=len)
    parts, room = [], WATCHED
    for done, leaf in enumerate(leaves):
        share = max(room // (len(leaves) - done), 1)
        if len(leaf) <= share:
            parts.append(leaf.astype(dtype))
        else:
            weight = (len(leaf) / share) ** 0.5
            parts.append(weight * leaf[_spread_indices(len(leaf), share)].astype(dtype))
        room -= len(parts[-1])
    return jnp.concatenate(parts)


def _spread_indices(size: int, count: int) -> np.ndarray:
    """One index from each of `count` equal stretches, never in step with a matrix's columns."""
    edges = np.arange(count + 1) * size // count
    fractions = np.arange(count) * _GOLDEN_FRACTION % 1
    return edges[:-1] + (fractions * np.diff(edges)).astype(int)


def require_floats(name: str, tree: PyTree) -> None:
    """Raise unless `tree` holds at least one leaf, and only real floats."""
    leaves = jax.tree.leaves_with_path(tree)
    if not leaves:
        raise ValueError(f"{name} must hold at least one float array, got {tree!r}")
    for path, leaf in leaves:
        dtype = getattr(leaf, "dtype", None)
        is_float = isinstance(leaf, float) if dtype is None else jnp.issubdtype(dtype, jnp.floating)
        if not is_float:
            raise TypeError(
                f"{name} must hold only real float arrays, got {dtype or type(leaf).__name__} at "
                f"{name}{jax.tree_util.keystr(path)}; for an Equinox module, pass "
                "eqx.filter(module, eqx.is_inexact_array)"
            )
