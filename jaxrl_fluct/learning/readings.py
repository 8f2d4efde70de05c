"""The observables of `Reinforce`."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from .. import fdr

_RECOMMENDED = "recommended_"
_OF_SCHEDULE = ("scale", "cuts", "statistic")


class Reading(eqx.Module):
    """Named figures of one run. As a module, it compiles once for all models of one structure."""

    model: Any
    names: tuple[str, ...] = eqx.field(static=True)

    def __call__(self, params: Any, state: Any) -> dict[str, Array]:
        return {name: self._read(name, params, state) for name in self.names}

    def _read(self, name: str, params: Any, state: Any) -> Array:
        model = self.model
        if name.startswith(_RECOMMENDED):
            name, params = name.removeprefix(_RECOMMENDED), model.recommended(params, state)
        match name:
            case "policy":
                return model.policy(params)
            case "p":
                return model.policy(params)[0, 1]
            case "return":
                return model.expected_return(params)
            case "regret":
                return model.regret(params)
            case "truncated":
                return state.truncated
            case "temperature" | "epsilon":
                return jnp.asarray(params.get(name, getattr(model, name)))
            case _:
                return getattr(fdr.read_schedule(state.opt_state), name)


def readings(model: Any) -> dict[str, Callable[..., Any]]:
    """Every reading that applies to `model`, and a summary of those that are single numbers."""
    environment = model.environment
    of_params = [
        *(["p"] if environment.policy_shape == (1, 2) else []),
        "return",
        *(["regret"] if environment.knows_best else []),
    ]
    numbers = [
        *of_params,
        *(_RECOMMENDED + name for name in of_params),
        model.explorer,
        *(_OF_SCHEDULE if model.scheduler else ()),
        "truncated",
    ]
    single = {name: Reading(model, (name,)) for name in ["policy", "recommended_policy", *numbers]}
    return {"summary": Reading(model, tuple(numbers)), **single}
