"""A different random environment for each run."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from .. import checks
from ..model import REAL, Draw, Player, Step
from .base import Actions, Average, Environment, Rewards


class Instance(NamedTuple):
    """One run's own values of the fields that vary, and its environment's state."""

    fields: dict[str, Any]
    state: Any


class RandomInstance(Environment):
    """`environment`, with some of its fields drawn afresh for each run. It can only be simulated.

    Args:
        normal: by field name, the standard deviation of normal noise added to each entry.
        uniform: by field name, the half-width of uniform noise added to each entry.
        sample: for any other distribution, a function from `draw` to `{field name: values}`.
    """

    environment: Environment
    normal: dict[str, Array]
    uniform: dict[str, Array]
    sample: Callable[[Draw], Mapping[str, Any]] | None
    n_states = None

    def __init__(
        self,
        environment: Environment,
        *,
        normal: Mapping[str, Any] | None = None,
        uniform: Mapping[str, Any] | None = None,
        sample: Callable[[Draw], Mapping[str, Any]] | None = None,
    ) -> None:
        checks.instance_of("environment", environment, Environment, "an Environment")
        if isinstance(environment, RandomInstance):
            raise ValueError("environment must not be a RandomInstance; name all its fields in one")
        if not (normal or uniform or sample):
            raise ValueError("give at least one of normal, uniform and sample, got none")
        if sample is not None and not callable(sample):
            raise TypeError(f"sample must be a function of draw, got {type(sample).__name__}")
        self.environment, self.sample = environment, sample
        self.normal = _checked_spreads("normal", normal or {}, environment)
        self.uniform = _checked_spreads("uniform", uniform or {}, environment)

    def __check_init__(self) -> None:
        for name in self.normal:
            domain = self.environment.__dataclass_fields__[name].metadata.get("domain", REAL)
            if domain != REAL:
                raise ValueError(
                    f"{name} must stay {domain}, which normal noise would not; "
                    "use uniform or sample"
                )
        for extreme in self._extremes():
            try:
                for kind in type(extreme).__mro__:
                    vars(kind).get("__check_init__", lambda _: None)(extreme)
            except ValueError as error:
                raise ValueError(
                    f"some instances would be invalid, so narrow the noise or use sample: {error}"
                ) from None

    @property
    def players(self) -> tuple[Player, ...]:
        return self.environment.players

    @property
    def cycle_measures(self) -> dict[str, Callable[[Average], Any]]:
        return self.environment.cycle_measures

    def instance(self, state: Instance) -> tuple[Environment, Any]:
        return self.environment.with_fields(state.fields), state.state

    def init(self, draw: Draw) -> Instance:
        fields = {} if self.sample is None else self._sampled(self.sample(draw))
        for spreads, noise in [
            (self.normal, draw.normal),
            (self.uniform, lambda shape: 2 * draw.uniform(shape) - 1),
        ]:
            fields = self._shifted(fields, spreads, noise)
        return Instance(fields, self.environment.with_fields(fields).init(draw))

    def observe(self, state: Instance) -> Sequence[Int[Array, ""]]:
        return self.instance(state)[0].observe(state.state)

    def mean_rewards(self, state: Instance, actions: Actions) -> Rewards:
        return self.instance(state)[0].mean_rewards(state.state, actions)

    def step(self, t: Step, state: Instance, actions: Actions, draw: Draw) -> tuple[Any, Rewards]:
        after, rewards = self.instance(state)[0].step(t, state.state, actions, draw)
        return state._replace(state=after), rewards

    def is_terminal(self, state: Instance) -> Bool[Array, ""] | None:
        return self.instance(state)[0].is_terminal(state.state)

    def restart(self, state: Instance, draw: Draw) -> Instance:
        return state._replace(state=self.instance(state)[0].restart(state.state, draw))

    def expect(self, state: Instance, actions: Actions, value: Callable[[Any], Array]) -> Array:
        own, place = self.instance(state)
        return own.expect(place, actions, lambda after: value(state._replace(state=after)))

    def reward_range(self, player: int) -> tuple[Any, Any] | None:
        ranges = [extreme.reward_range(player) for extreme in self._extremes()]
        if self.sample is not None or None in ranges:
            return None
        bounds, usual = jnp.array(ranges), jnp.array(self.environment.reward_range(player))
        # Normal noise has no extremes: if it moves the range at all, it leaves no bound.
        nudged = self.environment.with_fields(self._shifted({}, self.normal, jnp.ones))
        reach = jnp.where((jnp.array(nudged.reward_range(player)) != usual).any(), jnp.inf, 0)
        return bounds.min() - reach, bounds.max() + reach

    def _extremes(self) -> list[Environment]:
        """The instances in which all the uniform noise is lowest, and highest."""
        fields = [self._shifted({}, self.uniform, lambda _, end=end: end) for end in (-1, 1)]
        return [self.environment.with_fields(own) for own in fields]

    def _shifted(self, fields: dict, spreads: dict, noise: Callable[..., Any]) -> dict[str, Any]:
        return fields | {
            name: jax.tree.map(
                lambda leaf, spread=spread: leaf + spread * noise(leaf.shape),
                fields.get(name, getattr(self.environment, name)),
            )
            for name, spread in sorted(spreads.items())
        }

    def _sampled(self, given: Any) -> dict[str, Any]:
        checks.instance_of("the result of sample", given, Mapping, "a dict of fields")
        fields = {}
        for name, values in given.items():
            checks.one_of("each field from sample", name, _numeric_fields(self.environment))
            usual, values = getattr(self.environment, name), jnp.asarray(values, float)
            if values.shape != jnp.asarray(usual).shape:
                raise ValueError(
                    f"sample must give {name} the shape {jnp.asarray(usual).shape}, "
                    f"got {values.shape}"
                )
            fields[name] = tuple(values) if isinstance(usual, tuple) else values
        return fields


def _numeric_fields(environment: Environment) -> list[str]:
    names = [field.name for field in dataclasses.fields(environment)]
    leaves = {name: jax.tree.leaves(getattr(environment, name)) for name in names}
    return [name for name, own in leaves.items() if own and all(map(eqx.is_inexact_array, own))]


def _checked_spreads(kind: str, given: Any, environment: Environment) -> dict[str, Array]:
    checks.instance_of(kind, given, Mapping, 'a dict such as {"means": 1.0}')
    spreads = {}
    for name, spread in given.items():
        checks.one_of(f"each field in {kind}", name, _numeric_fields(environment))
        spreads[name] = spread = checks.as_floats(f"{kind}[{name!r}]", spread)
        checks.require(f"{kind}[{name!r}]", spread, lambda x: x >= 0, "at least 0")
        shape = jax.tree.leaves(getattr(environment, name))[0].shape
        if spread.shape not in [(), shape]:
            raise ValueError(
                f"{kind}[{name!r}] must be one number or have shape {shape}, got {spread.shape}"
            )
    return spreads
