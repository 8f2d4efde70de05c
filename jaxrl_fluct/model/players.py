"""What a learner knows of its place in an environment."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from .. import checks


@dataclasses.dataclass(frozen=True, init=False)
class Player:
    """A player's name, and its actions and observations, each given as a count or as names."""

    name: str
    actions: tuple[str, ...]
    observations: tuple[str, ...]

    def __init__(
        self, name: str, actions: int | Iterable[Any], observations: int | Iterable[Any] = 1
    ) -> None:
        object.__setattr__(self, "name", str(name))
        object.__setattr__(self, "actions", labels("actions", actions))
        object.__setattr__(self, "observations", labels("observations", observations))

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def n_observations(self) -> int:
        return len(self.observations)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of a table indexed `[observation, action]`."""
        return self.n_observations, self.n_actions

    @property
    def entries(self) -> tuple[str, ...]:
        """A label for each entry of such a table, leaving out an observation that never varies."""
        if self.n_observations == 1:
            return self.actions
        return tuple(f"{seen},{action}" for seen in self.observations for action in self.actions)


def labels(name: str, given: int | Iterable[Any], count: int | None = None) -> tuple[str, ...]:
    """Distinct names from a list of them, or "0", "1", ... from a count."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = range(checks.as_count(name, given, least=1))
    names = tuple(map(str, given))
    if not names or len(set(names)) < len(names) or count not in (None, len(names)):
        raise ValueError(f"{name} must be {count or 'some'} different names, got {list(names)}")
    return names
