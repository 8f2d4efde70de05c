"""Price competition under logit demand."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from .. import checks
from ..model import REAL, setting
from .base import Average
from .matrix_game import MOST_REMEMBERED, MatrixGame

_ITERATIONS = 40


class PricingDuopoly(MatrixGame):
    """Two firms that choose prices. The defaults are those of Calvano et al. (2020).

    Firm `i` earns `(p[i] - cost) * q[i]`, where `q` is the softmax of
    `[quality - p[0], quality - p[1], outside] / differentiation`. The `n_prices` evenly spaced
    `prices` span the Nash price to the monopoly price, widened on each side by `margin` times
    that gap. These numbers fix the payoffs at construction, so build a new game to vary one.
    """

    prices: Any = setting(REAL, ndim=1)
    nash_profit: Any = setting(REAL)
    monopoly_profit: Any = setting(REAL)

    def __init__(
        self,
        n_prices: int = 15,
        *,
        quality: Any = 2.0,
        cost: Any = 1.0,
        differentiation: Any = 0.25,
        outside: Any = 0.0,
        margin: Any = 0.1,
        memory: str = "all",
        noise: Any = None,
    ) -> None:
        count = checks.as_count("n_prices", n_prices, least=2, most=int(MOST_REMEMBERED**0.5))
        given = {"quality": quality, "cost": cost, "outside": outside}
        given |= {"differentiation": differentiation, "margin": margin}
        numbers = {name: checks.as_floats(name, value, 0) for name, value in given.items()}
        checks.require("differentiation", differentiation, lambda x: x > 0, "greater than 0")
        checks.require("margin", margin, lambda x: x >= 0, "at least 0")
        self.prices, profits, self.nash_profit, self.monopoly_profit = _market(count, **numbers)
        checks.require(
            "the monopoly profit over the Nash profit",
            self.monopoly_profit / self.nash_profit,
            lambda ratio: ratio > 1.001,
            "above 1.001 (raise quality, or lower cost or outside)",
        )
        names = ["firm1", "firm2"]
        super().__init__(profits, profits.T, memory=memory, noise=noise, player_names=names)

    @property
    def cycle_measures(self) -> dict[str, Callable[[Average], Any]]:
        own = {"profit_gain": self._profit_gain, "greedy_prices": self._prices}
        return {**super().cycle_measures, **own}

    def _profit_gain(self, average: Average) -> dict[str, Array]:
        profit = sum(average(self.mean_rewards)) / 2
        gain = (profit - self.nash_profit) / (self.monopoly_profit - self.nash_profit)
        return {"profit_gain": gain}

    def _prices(self, average: Average) -> dict[str, Array]:
        prices = average(lambda state, actions: [self.prices[action] for action in actions])
        return {f"{name}.price": p for name, p in zip(self.player_names, prices, strict=True)}


@jax.jit(static_argnums=0)
def _market(
    count: int, quality: Array, cost: Array, outside: Array, differentiation: Array, margin: Array
) -> tuple[Array, Array, Array, Array]:
    """The prices, the profits `[own price, rival's price]`, and the Nash and monopoly profits."""
    # Markups are in units of `differentiation`, which leaves one number to describe demand.
    appeal = (quality - cost - outside) / differentiation

    def profit(own: Array, rival: Array) -> Array:
        competition = jnp.logaddexp(0, appeal - rival)
        return differentiation * own * jax.nn.sigmoid(appeal - own - competition)

    def solve(improve: Callable[[Array], Array], guess: Array) -> Array:
        return lax.fori_loop(0, _ITERATIONS, lambda _, x: improve(x), guess)

    nash = solve(lambda markup: 1 + jax.nn.sigmoid(appeal - markup), jnp.ones_like(appeal))
    # The monopoly markup is 1 + exp(y), where exp(y) + y = level. Newton's method finds y.
    level = appeal - 1 + jnp.log(2.0)
    guess = jnp.log1p(jnp.abs(level))
    monopoly = 1 + jnp.exp(solve(lambda y: y - (jnp.exp(y) + y - level) / (jnp.exp(y) + 1), guess))
    markups = nash + (monopoly - nash) * jnp.linspace(-margin, 1 + margin, count)
    profits = profit(markups[:, None], markups)
    return cost + differentiation * markups, profits, profit(nash, nash), profit(monopoly, monopoly)
