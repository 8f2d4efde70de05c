"""Argument checks. Shapes are always checked, and values whenever they are concrete."""

import operator
from collections.abc import Callable, Collection
from typing import Any, SupportsIndex, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float


def is_traced(tree: Any) -> bool:
    """Whether any leaf is being traced by `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(tree))


def as_floats(
    name: str, value: Any, ndim: int | Collection[int] | None = None
) -> Float[Array, "..."]:
    """`value` as a finite float array with `ndim` axes.

    Float arrays keep their dtype. A Python number stays weakly typed, so it follows the arrays
    it meets.
    """
    if isinstance(value, int | float) and not isinstance(value, bool):
        array = jnp.asarray(float(value))
    else:
        try:
            # NumPy reads integers in 64 bits, which JAX would wrap or refuse.
            array = (
                value
                if isinstance(value, Array)
                else (jnp if is_traced(value) else np).asarray(value)
            )
            is_exact = array.dtype.kind in "biu"
            array = jnp.asarray(array.astype(float) if is_exact else array)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{name} must be a number or a rectangular array of numbers, got {_brief(value)}"
            ) from error
        if jnp.iscomplexobj(array):
            raise TypeError(f"{name} must be real, got dtype {array.dtype}")
    allowed = [ndim] if isinstance(ndim, int) else ndim
    if allowed is not None and array.ndim not in allowed:
        expected = " or ".join(f"a {n}-D array" if n else "a single number" for n in allowed)
        raise ValueError(f"{name} must be {expected}, got shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} must not be empty, got shape {array.shape}")
    require(name, array, np.isfinite, "finite")
    return array


def require(name: str, value: Any, holds: Callable[[np.ndarray], Any], expected: str) -> None:
    """Raise unless `holds` is true of every entry of `value`. Traced values pass."""
    if is_traced(value):
        return
    values = np.asarray(value)
    failed = ~np.asarray(holds(values))
    if failed.any():
        index = np.argwhere(failed)[0].tolist()
        place = f" at index {index}" if index else ""
        raise ValueError(f"{name} must be {expected}, got {values[tuple(index)]:g}{place}")


def as_count(name: str, value: Any, least: int = 0, most: int | None = None) -> int:
    """`value` as a Python integer within bounds. A whole float such as `1e6` is accepted."""
    if is_traced(value):
        raise TypeError(f"{name} fixes array shapes, so it must be a Python integer, not traced")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, got {_brief(value)}")
    count = operator.index(cast(SupportsIndex, value))
    if count < least:
        raise ValueError(f"{name} must be at least {least:,}, got {count:,}")
    if most is not None and count > most:
        raise ValueError(f"{name} must be at most {most:,}, got {count:,}")
    return count


def one_of(name: str, value: Any, options: Collection[Any]) -> None:
    """Raise unless `value` is among `options`."""
    if value not in list(options):
        listed = ", ".join(repr(option) for option in options)
        raise ValueError(f"{name} must be one of {listed}, got {_brief(value)}")


def instance_of(name: str, value: Any, kind: type, expected: str) -> None:
    """Raise unless `value` is a `kind`, which `expected` describes to the user."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {expected}, got {_brief(value)}")


def require_callable(**functions: Any) -> None:
    """Raise unless each argument is a function."""
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function, got {_brief(function)}")


def _brief(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."
