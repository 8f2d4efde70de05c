"""Python objects from the tables of an experiment file.

A table with `type` calls the class or factory of that name, and one with `function` is the
function itself. Their other keys are arguments. Any other table is a dict, or None if empty.
"""

import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from .settings import Tables
from .spelling import unknown

_PACKAGE = "jaxrl_fluct"
_KINDS = ("type", "function")


class Builder:
    """Builds the values of one experiment, whose files are found relative to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Each file is run once, so that every model of a sweep has the same class.
        self._modules: dict[Path, ModuleType] = {}

    def value(self, given: Any, place: str) -> Any:
        """What `given` describes. `place` is its dotted name, for errors."""
        if isinstance(given, list):
            return [self.value(item, f"{place}.{index}") for index, item in enumerate(given)]
        if not isinstance(given, dict):
            return given
        if any(kind in given for kind in _KINDS):
            return self.object(given, place)
        return {key: self.value(item, f"{place}.{key}") for key, item in given.items()} or None

    def object(self, table: Tables, place: str) -> Any:
        """The object or function that `table` names."""
        kind = next((kind for kind in _KINDS if kind in table), None)
        if kind is None:
            raise ValueError(f'[{place}] needs a type, as in type = "NAME", beside its arguments')
        target = self._named(table[kind], place)
        rest = {key: item for key, item in table.items() if key != kind}
        arguments = self.arguments(target, rest, place, complete=kind == "type")
        if kind == "function":
            return functools.partial(target, **arguments) if arguments else target
        try:
            return _call(target, arguments)
        except (ValueError, TypeError) as error:
            bare = [key for key, item in arguments.items() if isinstance(item, dict)]
            hint = f"; perhaps [{place}.{bare[0]}] needs a type" if bare else ""
            raise ValueError(f"[{place}] {error}{hint}") from error

    def arguments(
        self,
        function: Callable[..., Any],
        table: Tables,
        place: str,
        *,
        supplied: Collection[str] = (),
        complete: bool = True,
    ) -> dict[str, Any]:
        """The arguments in `table`, checked against those of `function` less the `supplied`."""
        parameters = inspect.signature(function).parameters
        valid = {
            name: parameter
            for name, parameter in parameters.items()
            if name not in supplied and parameter.kind != parameter.VAR_KEYWORD
        }
        takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
        for key in table:
            if key not in valid and not takes_any:
                raise unknown("key", key, valid, f"[{place}]")
        for name, parameter in valid.items():
            optional = parameter.default is not parameter.empty or _is_starred(parameter)
            if complete and not optional and name not in table:
                raise ValueError(f"[{place}] lacks the key {name!r}")
        return {
            key: self.folder / item
            if isinstance(item, str) and _is_path(item, valid.get(key))
            else self.value(item, f"{place}.{key}")
            for key, item in table.items()
        }

    def _named(self, name: Any, place: str) -> Callable[..., Any]:
        """A public name of this package, `optax.NAME`, or `FILE.py:NAME`."""
        if not isinstance(name, str):
            raise ValueError(f"[{place}] must name its type or function in quotes, got {name!r}")
        if name.endswith(".py"):
            raise ValueError(f"[{place}] must say what to take from the file, as in '{name}:NAME'")
        file, _, dotted = name.rpartition(":")
        parts = dotted.split(".")
        if file:
            found, place = self._module(self.folder / file), file
        else:
            package = parts.pop(0) if parts[0] in ("optax", _PACKAGE) else _PACKAGE
            found, place = importlib.import_module(package), f"[{place}]"
        for part in parts:
            public = [entry for entry in dir(found) if file or not entry.startswith("_")]
            if part not in public:
                raise unknown("name", part, public, place)
            found = getattr(found, part)
        if not callable(found):
            raise ValueError(f"{name!r} is neither a class nor a function")
        return found

    def _module(self, path: Path) -> ModuleType:
        path = path.resolve()
        if path not in self._modules:
            spec = importlib.util.spec_from_file_location(f"_experiment_{path.stem}", path)
            if not path.is_file() or spec is None or spec.loader is None:
                raise FileNotFoundError(f"{path} is not a Python file")
            # Like a script, the file can import its neighbours.
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            self._modules[path] = module
        return self._modules[path]


def _call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Call `function`. The key of a `*parameter` holds a list of its values, or a single one."""
    keywords, positional = dict(arguments), []
    parameters = list(inspect.signature(function).parameters.values())
    for index, starred in enumerate(parameters):
        if _is_starred(starred) and starred.name in keywords:
            values = keywords.pop(starred.name)
            positional = [keywords.pop(p.name, p.default) for p in parameters[:index]]
            positional += values if isinstance(values, list) else [values]
    return function(*positional, **keywords)


def _is_starred(parameter: inspect.Parameter) -> bool:
    return parameter.kind == parameter.VAR_POSITIONAL


def _is_path(text: str, parameter: inspect.Parameter | None) -> bool:
    return text.endswith(".nfg") or (parameter is not None and "Path" in str(parameter.annotation))
