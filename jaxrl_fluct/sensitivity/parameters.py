"""The floats in a model, with their names and domains."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from ..model import REAL, Domain, Model, Schedule
from ..model.coordinates import entry_names


class Parameter(NamedTuple):
    """One float leaf. `position` is its place in `jax.tree.leaves(model)`."""

    name: str
    position: int
    shape: tuple[int, ...]
    domain: Domain

    @property
    def entries(self) -> tuple[str, ...]:
        return entry_names([(self.name, self)], self.name)


def list_parameters(model: Model, wanted: str | Sequence[str] | None = None) -> list[Parameter]:
    """The parameters whose names, such as `learners[0].temperature`, have a part in `wanted`."""
    leaves = zip(jax.tree.leaves_with_path(model), _domains(model, REAL), strict=True)
    found = [
        Parameter(jax.tree_util.keystr(path).lstrip("."), position, leaf.shape, domain)
        for position, ((path, leaf), domain) in enumerate(leaves)
        if eqx.is_inexact_array(leaf)
    ]
    if wanted is None:
        return found
    chosen = set()
    for part in [wanted] if isinstance(wanted, str) else wanted:
        pattern = rf"(^|\.){re.escape(str(part))}($|[.\[])"
        matches = {parameter for parameter in found if re.search(pattern, parameter.name)}
        if not matches:
            names = ", ".join(parameter.name for parameter in found)
            raise ValueError(f"the model has no parameter {part!r}; it has {names}")
        chosen |= matches
    return [parameter for parameter in found if parameter in chosen]


def within_domains(model: Model) -> Bool[Array, ""]:
    """The check that construction makes, for a model whose numbers are traced."""
    leaves = jax.tree.leaves(model)
    inside = [p.domain.contains(leaves[p.position]).all() for p in list_parameters(model)]
    return jnp.array(inside, bool).all()


def _domains(node: Any, inherited: Domain) -> Iterator[Domain]:
    """The domain of each leaf. A schedule's levels inherit that of the rate they schedule."""
    if jax.tree_util.all_leaves([node]):
        yield inherited
        return
    fields = dataclasses.fields(node) if dataclasses.is_dataclass(node) else ()
    declared = {field.name: field.metadata.get("domain", REAL) for field in fields}
    for (key, *_), child in jax.tree.leaves_with_path(node, is_leaf=lambda x: x is not node):
        own = declared.get(getattr(key, "name", ""), REAL)
        is_level = isinstance(node, Schedule) and own == REAL
        yield from _domains(child, inherited if is_level else own)
