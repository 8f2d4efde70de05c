"""Settings addressed by dotted names, as the command line and sweeps give them.

A name is a path such as `model.learners.temperature`, or any ending of it that is unambiguous.
List entries are numbered from 0, and a name that skips the number means every table in the list.
"""

import copy
import tomllib
from collections.abc import Collection, Iterator
from typing import Any

from .spelling import unknown

Tables = dict[str, Any]
Address = tuple[str | int, ...]


def parse_value(text: str) -> Any:
    """`text` as a TOML value. Words need no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        if text.startswith(("[", "{", '"', "'")):
            raise ValueError(f"{text} is not a TOML value") from error
        return text


def with_setting(tables: Tables, name: str, value: Any, roots: Collection[str] = ()) -> Tables:
    """A copy of `tables` with `name` set to `value`. The top-level keys `roots` may be new."""
    for address in _addresses_to_set(tables, name, roots):
        tables = _replaced(tables, address, value)
    return tables


def without_setting(tables: Tables, name: str) -> Tables:
    """A copy of `tables` that lacks the setting or table `name`."""
    found, tables = _find(tables, name), copy.deepcopy(tables)
    if not found:
        raise _unknown_setting(tables, name, ())
    for *parents, last in reversed(found):
        del _at(tables, tuple(parents))[last]
    return tables


def _addresses_to_set(tables: Tables, name: str, roots: Collection[str]) -> list[Address]:
    if name in roots:
        return [(name,)]
    if found := _find(tables, name):
        return found
    parent, _, key = name.rpartition(".")
    if parent in roots and parent not in tables:
        return [(parent, key)]
    homes = [
        (*address, *within)
        for address in _find(tables, parent)
        for within in _tables_in(_at(tables, address))
    ]
    if not homes:
        raise _unknown_setting(tables, name, roots)
    return [(*home, key) for home in homes]


def _tables_in(value: Any) -> list[Address]:
    if isinstance(value, list):
        return [(index,) for index, item in enumerate(value) if isinstance(item, dict)]
    return [()] if isinstance(value, dict) else []


def _find(tables: Tables, name: str) -> list[Address]:
    """The addresses that `name` means: those it spells in full, or else those it ends."""
    # A grid's keys are names of other settings, so only their full names reach them.
    spelt = [(address, text) for address in _walk(tables) for text in _spellings(address)]
    found = [address for address, text in spelt if text == name] or [
        address
        for address, text in spelt
        if text.endswith(f".{name}") and address[:2] != ("sweep", "grid")
    ]
    meanings = sorted({_spellings(address)[-1] for address in found})
    if len(meanings) > 1:
        raise ValueError(f"{name!r} is ambiguous; write {' or '.join(meanings)}")
    return list(dict.fromkeys(found))


def _spellings(address: Address) -> list[str]:
    """The dotted name of `address`, in full and without the numbers of tables in lists."""
    last_key = max(i for i, part in enumerate(address) if isinstance(part, str))
    short = [part for i, part in enumerate(address) if isinstance(part, str) or i > last_key]
    return [".".join(map(str, parts)) for parts in (address, short)]


def _walk(value: Any, address: Address = ()) -> Iterator[Address]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*address, key)
            yield from _walk(item, (*address, key))


def _at(tables: Tables, address: Address) -> Any:
    value: Any = tables
    for part in address:
        value = value[part]
    return value


def _replaced(container: Any, address: Address, value: Any) -> Any:
    first, *rest = address
    container = copy.copy(container)
    if rest:
        inner = container.get(first, {}) if isinstance(container, dict) else container[first]
        value = _replaced(inner, tuple(rest), value)
    container[first] = value
    return container


def _unknown_setting(tables: Tables, name: str, roots: Collection[str]) -> ValueError:
    paths = [_spellings(a)[-1].split(".") for a in _walk(tables) if isinstance(a[-1], str)]
    endings = [".".join(path[-name.count(".") - 1 :]) for path in paths]
    error = unknown("setting", name, [*endings, *roots])
    return ValueError(
        f"{error} (to add a setting, give its table too: TABLE.{name.split('.')[-1]})"
    )
