"""Command-line options as changes to an experiment's settings."""

from typing import Any

from ..experiments.settings import parse_value

Change = tuple[str, Any]


def setting(text: str) -> Change:
    """`NAME=VALUE`."""
    name, value = _split("--set", text, "NAME=VALUE")
    return name, parse_value(value)


def sweep_grid(axes: list[str]) -> Change:
    """The grid whose axes are each `NAME=1,2,5`, `NAME=FROM:TO:COUNT` or that with `:log`."""
    return "sweep.grid", dict(map(_axis, axes))


def _axis(text: str) -> Change:
    form = "NAME=1,2,5 or NAME=FROM:TO:COUNT[:log]"
    name, values = _split("--sweep", text, form)
    try:
        if ":" not in values:
            return name, [float(value) for value in values.strip("[]").split(",")]
        start, stop, count = map(float, values.removesuffix(":log").split(":"))
    except ValueError as error:
        raise ValueError(f"--sweep must be {form}, got {text!r}") from error
    return name, {"from": start, "to": stop, "count": count, "log": values.endswith(":log")}


def _split(option: str, text: str, form: str) -> tuple[str, str]:
    name, _, value = map(str.strip, text.partition("="))
    if not name or not value:
        raise ValueError(f"{option} must be {form}, got {text!r}")
    return name, value
