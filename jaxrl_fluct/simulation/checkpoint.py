"""Saving long work as it goes, and resuming it.

A checkpoint is a NumPy `.npz` archive, whose checksums reveal damage. Its entry `header` is JSON:
the format version, the settings of the work, and plain facts about its progress.
"""

import dataclasses
import functools
import hashlib
import inspect
import json
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import checks
from ..results.files import writing

FORMAT_VERSION = 1

Snapshot = tuple[dict[str, Any], dict[str, PyTree]]


class Checkpoint:
    """A file that belongs to the work that `settings` describes, written every `seconds`."""

    def __init__(self, path: str | Path, seconds: float, settings: dict[str, PyTree]) -> None:
        checks.require("checkpoint_seconds", seconds, lambda s: s >= 0, "at least 0")
        # Each process of a cluster keeps its own part.
        suffix = f".{jax.process_index()}" if jax.process_count() > 1 else ""
        self.path, self._seconds = Path(f"{path}{suffix}"), seconds
        self._settings = {name: fingerprint(value) for name, value in settings.items()}
        self._due = time.monotonic() + seconds

    def read(self) -> tuple[dict[str, Any], Callable[[str, PyTree], PyTree]] | None:
        """If the file exists, its facts and a function `(name, like)` that gives each tree."""
        if not self.path.exists():
            return None
        try:
            with self.path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["header"].item())
            version, settings, facts = header["format_version"], header["settings"], header["facts"]
        except Exception as error:  # Damage can surface from any layer of zip, NumPy or JSON.
            raise self._refusal("is damaged, or is not a checkpoint") from error
        if version > FORMAT_VERSION:
            raise self._refusal(f"has format version {version}, which is newer than this release")
        names = {**settings, **self._settings}
        if changed := [name for name in names if settings.get(name) != self._settings.get(name)]:
            raise self._refusal(f"was written with other settings ({', '.join(changed)})")

        def restore(name: str, like: PyTree) -> PyTree:
            try:
                return jax.tree.map_with_path(lambda path, _: arrays[_entry(name, path)], like)
            except KeyError as error:
                raise self._refusal(f"is damaged: it lacks {error}") from error

        return facts, restore

    def write(self, snapshot: Callable[[], Snapshot], *, force: bool = False) -> None:
        """Replace the file with the facts and trees from `snapshot()`, if that is due."""
        if not force and time.monotonic() < self._due:
            return
        facts, trees = snapshot()
        header = {"format_version": FORMAT_VERSION, "settings": self._settings, "facts": facts}
        arrays = {
            _entry(name, path): np.asarray(leaf)
            for name, tree in trees.items()
            for path, leaf in jax.tree.leaves_with_path(tree)
        }
        with writing(self.path, overwrite=True) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)
        self._due = time.monotonic() + self._seconds

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"checkpoint {self.path} {cause}; move it away, or choose another name")


def fingerprint(value: PyTree) -> str:
    """A digest of the numbers, options and function names in `value`, stable across processes."""
    return hashlib.sha256(json.dumps(_described(value)).encode()).hexdigest()[:16]


def _described(value: Any) -> Any:
    if eqx.is_array(value):
        is_key = jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(value) if is_key else value)
        return [array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
    if isinstance(value, types.FunctionType):
        outside = inspect.getclosurevars(value)
        named = sorted({**outside.globals, **outside.nonlocals}.items())
        held = [*(item for _, item in named), *value.__code__.co_consts]
        return [value.__qualname__, _described(list(filter(_is_data, held)))]
    if isinstance(value, functools.partial):
        return _described([value.func, value.args, value.keywords])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        # Fields left at None are omitted, so a new option does not orphan old checkpoints.
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return [
            type(value).__name__,
            _described({k: v for k, v in fields.items() if v is not None}),
        ]
    if isinstance(value, dict):
        return sorted([str(key), _described(item)] for key, item in value.items())
    if isinstance(value, list | tuple | range):
        return (
            [value.start, value.stop] if isinstance(value, range) else list(map(_described, value))
        )
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__name__", type(value).__name__)


def _is_data(value: Any) -> bool:
    return eqx.is_array(value) or isinstance(value, float | eqx.Module) or type(value) is int


def _entry(name: str, path: Any) -> str:
    return f"{name}{jax.tree_util.keystr(path)}"
