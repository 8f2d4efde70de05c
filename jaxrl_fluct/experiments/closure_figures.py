"""Figures 1b to 6 of Galstyan & Saakian, Phys. Rev. E 107, 034112 (2023), by their own method.

The models are the shipped experiments'. The paper gives no step size for Figure 4, so it has
that of Figure 5.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import jaxrl_fluct as jf

from .. import plot
from ..model import Model
from ..plot.axes import colors, foreground, legend, move_legend_below
from . import catalogue
from .agreement import TOLERANCE, agreement, dominated_steps
from .plan import Plan
from .schema import read_experiment

RUNS = 100_000
_PANEL_INCHES = (4.6, 4.2)
_GAME_PAIRS = [(0, 0), (1, 1), (2, 2), (0, 2)]
_INSET_STEP_SIZES = (0.02, 0.04, 0.06, 0.08, 0.1)


class Comparison:
    """A simulation beside the paper's closure."""

    def __init__(self, model: Model, steps: int, runs: int, observable: Any = None) -> None:
        shared = {"save_at": np.arange(0, steps + 1, 2), "observable": observable, "throw": False}
        self.simulation = jf.simulate(model, steps, runs, paths=10, **shared)
        self.closure = jf.predict(model, steps, method=jf.Taylor(), **shared)

    def draw(self, ax: Axes, statistic: str, names: Any = None) -> Axes:
        """Shade from the first step at which the closure is invalid or off the simulation."""
        judged, dominated = (
            agreement(self.simulation, self.closure),
            dominated_steps(self.simulation),
        )
        # Where a few runs dominate, the standard error is no excuse: it is as unsteady as the rest.
        is_off = judged.disagrees | (dominated & (judged.error > TOLERANCE))
        faults = ~np.asarray(self.closure.ok) | (
            judged.mean_disagrees if statistic == "mean" else is_off
        )
        unreliable, labels = np.logical_or.accumulate(faults), ("simulation", "closure")
        plot.compare(
            self.simulation,
            self.closure,
            statistic,
            names,
            unreliable=unreliable,
            labels=labels,
            ax=ax,
        )
        if statistic != "mean" and dominated.any():
            first = np.asarray(self.simulation.steps)[dominated][0]
            line = ax.axvline(first, color=foreground(), linestyle=":", linewidth=1)
            legend(ax, [(line, "a few runs dominate")])
        move_legend_below(ax, columns=3 if statistic == "mean" else 2)
        return ax

    def draw_over_runs(self, ax: Axes) -> Axes:
        return self.draw(plot.paths(self.simulation, ax=ax), "mean")


def shipped_model(name: str, **changes: Any) -> Model:
    path = catalogue.locate(name)
    experiment = read_experiment(path, [("precision", "float64"), *changes.items()])
    return Plan(experiment, path.parent).model


@jax.enable_x64(True)
def figure_1b() -> Figure:
    """One run of the delayed game."""
    figure, [ax] = _panels(1, 1)
    run = jf.simulate(shipped_model("delayed-game"), 300, 1, save_at=np.arange(301), paths=1)
    plot.paths(run, ax=ax).set_ylabel("Q")
    move_legend_below(ax, columns=2)
    return figure


@jax.enable_x64(True)
def figure_2(runs: int = RUNS) -> Figure:
    """The means and covariances of the delayed game."""
    return _game_figure("delayed-game", runs, _GAME_PAIRS)


@jax.enable_x64(True)
def figure_3(runs: int = RUNS) -> Figure:
    """The stationary covariances of the delayed game by Eq. 16, and their growth with the step."""
    simulated, errors, solved = np.stack([_stationary(a, runs) for a in _INSET_STEP_SIZES], 1)
    figure = Figure(figsize=(5.2, 4.8), layout="constrained")
    ax, upper = figure.add_subplot(), np.triu_indices(simulated.shape[-1])
    ax.axline((0, 0), slope=1, color=foreground(), linewidth=0.8, linestyle="--")
    points = simulated[-1][upper], solved[-1][upper]
    hollow = {"fmt": "o", "color": foreground(), "fillstyle": "none"}
    others = ax.errorbar(*points, xerr=errors[-1][upper], **hollow).lines[0]
    ax.set(xlabel="simulated stationary covariance", ylabel="covariance by Eq. 16")
    ax.locator_params(nbins=5)

    inset, entries = ax.inset_axes((0.62, 0.13, 0.35, 0.33)), []
    for (i, j), color in zip(_GAME_PAIRS, colors(len(_GAME_PAIRS)), strict=True):
        [dot] = ax.plot(simulated[-1, i, j], solved[-1, i, j], "o", color=color)
        inset.plot(_INSET_STEP_SIZES, simulated[:, i, j], "o", color=color, markersize=3.5)
        inset.plot([0, *_INSET_STEP_SIZES], [0, *solved[:, i, j]], color=color, linewidth=0.8)
        names = shipped_model("delayed-game").names or ()
        entries.append((dot, ", ".join(dict.fromkeys([names[i], names[j]]))))
    inset.set_xlabel("step size", fontsize="small", labelpad=1)
    inset.set_ylabel("covariance", fontsize="small", labelpad=1)
    inset.tick_params(labelsize="x-small")
    legend(ax, [*entries, (others, "other pairs")], loc="upper left")
    return figure


@jax.enable_x64(True)
def figure_4(runs: int = RUNS) -> Figure:
    """The two-armed bandit: its policy parameter q, and the first arm's probability x."""
    figure, axes = _panels(2, 2)
    model = shipped_model("two-armed-bandit")
    for column, (symbol, observable) in enumerate({"q": _gap, "x": _first_arm}.items()):
        comparison = Comparison(model, 300, runs, observable)
        comparison.draw_over_runs(axes[column]).set_ylabel(symbol)
        if symbol == "q":
            axes[2].set_yscale("log", nonpositive="mask")
        comparison.draw(axes[2 + column], "var").set_ylabel(f"variance of {symbol}")
    return figure


@jax.enable_x64(True)
def figure_5(runs: int = RUNS) -> Figure:
    """The fifty-armed bandit: means, variances and covariances of a few arms."""
    figure, axes = _panels(1, 3)
    comparison = Comparison(shipped_model("fifty-armed-bandit"), 100, runs)
    arms = [0, 8, 16, 32, 49]
    comparison.draw(axes[0], "mean", arms)
    comparison.draw(axes[1], "var", arms)
    comparison.draw(axes[2], "cov", [(0, 1), (0, 16), (0, 32), (0, 49)])
    return figure


@jax.enable_x64(True)
def figure_6(runs: int = RUNS) -> Figure:
    """The means and covariances of the game whose Q values depend on the state."""
    return _game_figure("game-with-memory", runs, [(0, 0), (2, 2), (4, 4), (0, 4)])


def _game_figure(name: str, runs: int, pairs: Sequence[tuple[int, int]]) -> Figure:
    figure, axes = _panels(1, 2)
    comparison = Comparison(shipped_model(name), 300, runs)
    comparison.draw_over_runs(axes[0]).set_ylabel("Q")
    comparison.draw(axes[1], "cov", pairs)
    return figure


def _stationary(step_size: float, runs: int) -> np.ndarray:
    """The simulated covariance, its standard error, and the solution of Eq. 16."""
    model = shipped_model("delayed-game", step_size=step_size)
    # The slowest mode relaxes in about 5 / step_size steps.
    steps = round(50 / step_size)
    simulation = jf.simulate(model, steps, runs, save_at=[steps], throw=False)
    solved = np.asarray(jf.stationary(model, method=jf.Lyapunov()).cov)
    return np.stack([np.asarray(simulation.cov)[0], np.asarray(simulation.cov_se)[0], solved])


def _gap(params: Any, state: Any) -> dict[str, Any]:
    first, second = params[0].ravel()
    return {"q": first - second}


def _first_arm(params: Any, state: Any) -> dict[str, Any]:
    return {"x": jax.nn.sigmoid(_gap(params, state)["q"])}


def _panels(rows: int, columns: int) -> tuple[Figure, list[Axes]]:
    size = _PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows
    figure = Figure(figsize=size, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for letter, ax in zip("abcd", axes if len(axes) > 1 else [], strict=False):
        ax.set_title(f"({letter})", loc="left")
    return figure, axes
