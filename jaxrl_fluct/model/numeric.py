"""The base of everything that holds a user's numbers."""

import dataclasses
import functools
import re
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from .. import checks

_MOST_PRINTED = 32


class Numeric(eqx.Module):
    """A module whose floats become arrays, so they have gradients and never force a retrace.

    Fields declared with `setting` or `rate` are also checked against their domains.
    """

    def __check_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None or field.metadata.get("static"):
                continue
            convert = _checked if "domain" in field.metadata else _as_leaves
            object.__setattr__(self, field.name, convert(field, value))

    def at(self, name: str, t: Int[ArrayLike, ""]) -> Float[Array, ""]:
        """The `rate` field `name` after `t` steps. A schedule outside its domain gives NaN."""
        value = getattr(self, name)
        if not callable(value):
            return value
        now = jnp.asarray(value(t)).astype(float_dtype(self))
        domain = self.__dataclass_fields__[name].metadata["domain"]
        return _within(domain, now)

    def __repr__(self) -> str:
        return eqx.tree_pformat(jax.tree.map(_readable, self))


def _readable(leaf: Any) -> Any:
    """A small array as its numbers, in the fewest digits that identify them."""
    if checks.is_traced(leaf) or not eqx.is_inexact_array(leaf) or leaf.size > _MOST_PRINTED:
        return leaf
    # NumPy cannot write bfloat16 as text, or read a complex number back as a float.
    if not np.issubdtype(leaf.dtype, np.floating):
        return leaf.tolist()
    return np.asarray(leaf).astype(str).astype(float).tolist()


# With a derivative of its own, the comparison in this guard does not count as a jump.
@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _within(domain: Any, value: Array) -> Array:
    return jnp.where(domain.contains(value), value, jnp.nan)


_within.defjvp(lambda domain, values, tangents: (_within(domain, *values), *tangents))


def float_dtype(tree: Any) -> np.dtype:
    """The dtype in which to compute: that of the float arrays given, or else JAX's default."""
    floats = [leaf for leaf in jax.tree.leaves(tree) if eqx.is_inexact_array(leaf)]
    dtype = jnp.result_type(float, *floats)
    return np.dtype(dtype if dtype.itemsize >= 4 else np.float32)


def _checked(field: dataclasses.Field, value: Any) -> Any:
    domain = field.metadata["domain"]
    if callable(value) and field.metadata.get("scheduled"):
        levels = getattr(value, "levels", None)
        sample = levels() if levels else value(jnp.int32(0))
        checks.require(f"the {field.name} schedule", sample, domain.contains, str(domain))
        return value
    array = checks.as_floats(field.name, value, field.metadata["ndim"])
    checks.require(field.name, array, domain.contains, str(domain))
    return array


def _as_leaves(field: dataclasses.Field, value: Any) -> Any:
    declared = getattr(field.type, "__name__", str(field.type))
    if declared == "float" and type(value) is int:
        value = float(value)
    if isinstance(value, list | tuple) and re.match(r"([\w.]+\.)?Array$|Float\[", declared):
        value = jnp.asarray(value)
    return jax.tree.map(_as_array, value)


def _as_array(leaf: Any) -> Any:
    if isinstance(leaf, float):
        return jnp.asarray(float(leaf))
    if isinstance(leaf, np.ndarray | np.floating):
        return jnp.asarray(leaf)
    return leaf
