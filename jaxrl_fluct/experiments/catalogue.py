"""Finding an experiment file, shipped or a user's, and reading its tables."""

import tomllib
from pathlib import Path
from typing import Any

from .spelling import unknown

_SHIPPED = Path(__file__).with_name("shipped")


def shipped() -> dict[str, Path]:
    """The file of each shipped experiment, by name."""
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}


def locate(source: str | Path) -> Path:
    """The shipped experiment called `source`, or else the file at that path."""
    path, known = Path(source), shipped()
    if source in known:
        return known[str(source)]
    if path.is_file():
        return path
    if path.suffix or path.name != str(source):
        raise FileNotFoundError(f"{source} is not a file")
    raise unknown("experiment", str(source), known)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_tables(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from error
