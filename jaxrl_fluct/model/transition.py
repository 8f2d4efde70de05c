"""Calls into a model, with its answers checked and given fixed dtypes. Solvers use only these."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PyTree

from .base import Model, Step
from .draw import Draw
from .small_axes import Add


def start(model: Model, draw: Draw) -> tuple[PyTree, Any]:
    """The first `(params, state)`, as strongly typed arrays."""
    params, state = _pair("init", model.init(draw))

    def as_float(leaf: Any) -> Array:
        leaf = jnp.asarray(leaf)
        typed = jnp.issubdtype(leaf.dtype, jnp.floating) and not leaf.weak_type
        return leaf.astype(leaf.dtype if typed else draw.dtype)

    return jax.tree.map(as_float, params), _as_state(model, state)


def propose(model: Model, t: Step, params: PyTree, state: Any, draw: Draw) -> tuple[PyTree, Any]:
    """One step, with each `Add` left for the solver to apply."""
    changes, after = _pair("step", model.step(t, params, state, draw))
    return _like("params", params, changes), _like("state", state, _as_state(model, after))


def advance(model: Model, t: Step, params: PyTree, state: Any, draw: Draw) -> tuple[PyTree, Any]:
    """The next `(params, state)`."""
    return apply_changes((params, state), propose(model, t, params, state, draw))


def apply_changes(tree: PyTree, changes: PyTree) -> PyTree:
    """`changes`, with each `Add` applied to its leaf of `tree`."""
    return jax.tree.map(
        lambda leaf, change: change.applied_to(leaf) if _is_add(change) else change, tree, changes
    )


def is_done(model: Model, t: Step, params: PyTree, state: Any) -> Bool[Array, ""] | None:
    """Whether the run has stopped, or None for a model whose runs never do."""
    done = model.done(t, params, state)
    return None if done is None else as_flag("done", done)


def as_flag(name: str, value: Any) -> Bool[Array, ""]:
    """`value`, which a user's condition returned, as one boolean."""
    flag = jnp.asarray(value)
    if flag.size != 1 or flag.dtype != bool:
        raise TypeError(f"{name} must return one boolean, got {flag.dtype}{list(flag.shape)}")
    return flag.reshape(())


def _pair(method: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, tuple) or len(value) != 2:
        raise TypeError(f"{method} must return (params, state), got {type(value).__name__}")
    return value


def _as_state(model: Model, state: Any) -> Any:
    if model.n_states is None:
        return jax.tree.map(_strong, state)
    leaf = jax.tree_util.all_leaves([state])
    if not leaf or jnp.ndim(state) or jnp.issubdtype(jnp.result_type(state), jnp.inexact):
        raise TypeError(
            f"state must be one integer below n_states={model.n_states}, got "
            f"{jax.typeof(state) if leaf else type(state).__name__}; "
            "set n_states = None to carry anything else"
        )
    return jnp.asarray(state).astype(jnp.int32)


def _strong(leaf: Any) -> Array:
    leaf = jnp.asarray(leaf)
    return leaf.astype(leaf.dtype) if getattr(leaf, "weak_type", False) else leaf


def _is_add(node: Any) -> bool:
    return isinstance(node, Add)


def _like(name: str, before: PyTree, after: PyTree) -> PyTree:
    expected, got = jax.tree.structure(before), jax.tree.structure(after, is_leaf=_is_add)
    if expected != got:
        raise TypeError(f"step must keep the structure of {name}: expected {expected}, got {got}")

    def conform(path: Any, old: Array, new: Any) -> Any:
        if _is_add(new):
            return new
        new, place = jnp.asarray(new), f"{name}{jax.tree_util.keystr(path)}"
        if new.shape != old.shape:
            raise ValueError(f"step must keep the shape {old.shape} of {place}, got {new.shape}")
        if jnp.issubdtype(new.dtype, jnp.inexact) and not jnp.issubdtype(old.dtype, jnp.inexact):
            raise TypeError(f"init gave {place} dtype {old.dtype}, but step returned {new.dtype}")
        return new if new.dtype == old.dtype else new.astype(old.dtype)

    return jax.tree.map_with_path(conform, before, after)
