"""Telling users what they probably meant."""

import difflib
from collections.abc import Iterable

_LISTED = 12


def unknown(kind: str, name: str, valid: Iterable[str], place: str = "") -> ValueError:
    """The error for a `name` that is not `valid`, with the nearest one that is."""
    by_lower = {option.lower(): option for option in valid}
    cause = f"unknown {kind} {name!r}{place and f' in {place}'}"
    if not by_lower:
        return ValueError(f"{cause}, which has none")
    close = difflib.get_close_matches(name.lower(), by_lower, n=1)
    if close:
        return ValueError(f"{cause}; did you mean {by_lower[close[0]]!r}?")
    if len(by_lower) <= _LISTED:
        return ValueError(f"{cause}; choose from {', '.join(map(repr, by_lower.values()))}")
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0)[0]
    return ValueError(f"{cause}; the nearest is {by_lower[nearest]!r}")
