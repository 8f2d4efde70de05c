"""Figure 2 of Brandenberger & McCracken: Algorithm 1 as printed, beside the corrected rule."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import fdr
from ..learning import Reinforce
from ..plot.axes import colors, foreground, legend
from ..simulation import simulate

UPDATES = 4096
STEP_SIZE = 0.01


def printed_rule(
    step_size: float, delta: float = 0.01, cut: float = 0.5, temperature_step: float = 0.01
) -> optax.GradientTransformation:
    """Algorithm 1 to the letter. Its state is the step size. The paper gives no delta, X or Y.

    The quantity it tests is zero at every step, so it cuts at every step, and it moves the
    temperature down the return.
    """

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        ascent = {name: -gradient for name, gradient in updates.items()}
        fires = fdr.policy_gradient_relation(params, ascent, step_size).left < delta
        updates = {
            "preferences": state * ascent["preferences"],
            "temperature": jnp.where(fires, -temperature_step * ascent["temperature"], 0),
        }
        return updates, jnp.where(fires, cut * state, state)

    return optax.GradientTransformation(lambda params: jnp.asarray(step_size), update)


def ruin_figure(runs: int = 256) -> Figure:
    """The probability of stepping right and the step size, over `runs` runs of each rule."""
    printed = Reinforce(optimizer=printed_rule(STEP_SIZE), scheduler=False, exploration="trained")
    figure = Figure(figsize=(9.6, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.set(
        title="Algorithm 1 as printed", ylabel="probability of stepping right", ylim=(0.3, 0.9)
    )
    right.set_title("corrected")
    _draw(left, printed, lambda state: optax.tree.sum(state.inner), runs)
    entries = _draw(
        right,
        Reinforce(step_size=STEP_SIZE),
        lambda state: STEP_SIZE * fdr.read_schedule(state).scale,
        runs,
    )
    legend(right, entries, loc="lower left")
    return figure


def _draw(ax: Axes, model: Reinforce, step_size: Callable[[Any], Any], runs: int) -> list[Any]:
    """Draw one rule, and return the entries of a legend."""

    def observable(params: Any, state: Any) -> Any:
        return jnp.stack([model.policy(params)[0, 1], step_size(state.opt_state)])

    saves = np.unique(np.geomspace(1, UPDATES, 150).round().astype(int))
    # Only quantiles are drawn, so a variance that a few runs dominate is no reason to warn.
    result = simulate(model, UPDATES, runs, 0, saves, observable, paths=runs, throw=False)
    low, median, high = np.quantile(np.asarray(result.paths), [0.05, 0.5, 0.95], axis=0)
    episodes, (step_color, p_color) = model.batch * saves, colors(2)

    best = float(model.environment.best_probability())
    optimum = ax.axhline(best, color=foreground(), linestyle=":", linewidth=1)
    band = ax.fill_between(episodes, low[:, 0], high[:, 0], color=p_color, alpha=0.25, linewidth=0)
    (p_line,) = ax.plot(episodes, median[:, 0], color=p_color)
    ax.set(xscale="log", xlabel="episodes")
    twin = ax.twinx()
    (step_line,) = twin.plot(episodes, np.maximum(median[:, 1], 1e-12), color=step_color)
    twin.set(yscale="log", ylim=(1e-5, 1))
    twin.set_ylabel("step size", color=step_color)
    return [
        (p_line, "median probability"),
        (band, "90% of runs"),
        (optimum, f"best, {best:.3f}"),
        (step_line, "median step size"),
    ]
