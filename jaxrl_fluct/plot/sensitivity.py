"""Pictures of derivative tables and of tuning."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from .. import checks
from ..results import Sensitivity, Tuning
from .axes import axes_for, colors, foreground, legend, literal


def sensitivity(
    table: Sensitivity,
    ax: Axes | None = None,
    *,
    metric: str | None = None,
    quantity: str = "elasticity",
    top: int = 15,
) -> Axes:
    """Ranked bars of the `top` parameters, with 95% intervals. Those drowned in noise are hollow.

    `quantity` is "elasticity", which leaves out parameters that are zero, or "derivative".
    `metric` is by default the first.
    """
    checks.instance_of("table", table, Sensitivity, "the result of sensitivity")
    checks.one_of("quantity", quantity, ["elasticity", "derivative"])
    checks.one_of("metric", metric, [None, *table.metrics])
    row = 0 if metric is None else table.metrics.index(metric)
    sizes, errors = getattr(table, quantity)[row], getattr(table, f"{quantity}_se")
    order = np.argsort(-abs(sizes), kind="stable")
    if quantity == "elasticity" and table.at.any():
        # A parameter at zero has no elasticity, however much it matters.
        order = order[table.at[order] != 0]
    shown = order[: checks.as_count("top", top, least=1)]
    ax, (color,), resolved = axes_for(ax), colors(1), table.resolved[row, shown]
    ax.barh(
        np.arange(len(shown)),
        sizes[shown],
        xerr=None if errors is None else 1.96 * errors[row, shown],
        color=[color if is_clear else "none" for is_clear in resolved],
        edgecolor=color,
        ecolor=foreground(),
    )
    ax.set_yticks(range(len(shown)), [literal(table.parameters[i]) for i in shown])
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel=f"{quantity} of {literal(table.metrics[row])}")
    ax.axvline(0, color=foreground(), linewidth=0.8)
    if not resolved.all():
        # An empty strip below the bars holds the legend.
        ax.set_ylim(bottom=1.15 * len(shown))
        hollow = Patch(facecolor="none", edgecolor=color)
        legend(ax, [(hollow, "drowned in noise")], loc="lower right")
    return ax


def tuning(result: Tuning, ax: Axes | None = None) -> Axes:
    """The metric at each iteration of `tune`, with the chosen one marked."""
    checks.instance_of("result", result, Tuning, "the result of tune")
    ax = axes_for(ax)
    (line,) = ax.plot(result.history)
    ax.plot(result.chosen, result.history[result.chosen], "o", color=line.get_color())
    ax.set(xlabel="iteration", ylabel="metric")
    return ax
