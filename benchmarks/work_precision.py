"""Error against time for every method and for simulation. Draws docs/images/work-precision.png."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxrl_fluct as jf

from .closure_error import errors, learning
from .timing import race

CHART = Path(__file__).parents[1] / "docs" / "images" / "work-precision.png"
STYLES = {
    "simulate (runs)": ("0.35", "o-"),
    "Mixture(n)": ("tab:blue", "s-"),
    "Taylor()": ("tab:orange", "^"),
    "Auto()": ("tab:green", "D"),
    "Exact()": ("tab:purple", "v"),
    "Lyapunov()": ("tab:red", "P"),
}
# Errors are drawn no lower than this, which is near the rounding of float32.
FLOOR = 1e-5


def simulations(model, steps, save_at):
    def run(runs, key=0):
        return jf.simulate(model, steps, runs, key, save_at, throw=False)

    return [("simulate (runs)", f"{runs:,}", partial(run, runs)) for runs in (1024, 16384, 262144)]


def transient(temperature, steps):
    model = learning(0.1, temperature)
    predict = partial(jf.predict, model, steps, throw=False)
    entries = simulations(model, steps, None)
    entries += [("Mixture(n)", str(n), partial(predict, jf.Mixture(n))) for n in (1, 8, 64, 256)]
    ways = [jf.Taylor(), jf.Auto()] if steps > 10 else [jf.Taylor(), jf.Exact()]
    entries += [(type(way).__name__ + "()", "", partial(predict, way)) for way in ways]
    truth = (
        predict(jf.Exact()) if steps <= 10 else jf.simulate(model, steps, 2**21, 99, throw=False)
    )
    return f"T = {temperature:g}, steps 0 to {steps}", entries, truth.cov


def settled():
    model, steps = learning(0.03, 1.0), 1200
    entries = simulations(model, steps, [steps])
    for way in jf.Lyapunov(), jf.Taylor(), jf.Auto():
        entries.append((type(way).__name__ + "()", "", partial(jf.stationary, model, way)))
    truth = jf.simulate(model, 2 * steps, 2**19, 99, range(1500, 2 * steps + 1, 100), throw=False)
    return "stationary state, step size 0.03", entries, truth.cov.mean(0, keepdims=True)


def draw_panel(ax, title, entries, truth):
    times = race({place: call for place, (_, _, call) in enumerate(entries)}, repeats=2)
    print(title)
    for family, (colour, style) in STYLES.items():
        points = []
        for place, (_, label, call) in [(i, e) for i, e in enumerate(entries) if e[0] == family]:
            results = [call(key) for key in range(3)] if "simulate" in family else [call()]
            error = np.mean([errors(result.cov, truth).max() for result in results])
            points.append((times[place][1] * 1e3, max(error, FLOOR)))
            print(f"  {family:16} {label:>8} {points[-1][0]:9.1f} ms {error:9.2g}", flush=True)
            shift, side = ((-2, -11), "right") if "simulate" in family else ((4, 4), "left")
            ax.annotate(
                label, points[-1], shift, textcoords="offset points", size=7, c=colour, ha=side
            )
        ax.loglog(*np.reshape(points, (-1, 2)).T, style, color=colour, label=family)
    ax.set(title=title, xlabel="warm time (ms)", ylabel="largest covariance error")
    ax.margins(0.15)


if __name__ == "__main__":
    figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
    panels = transient(1.0, 8), transient(1.0, 500), transient(0.3, 500), settled()
    for ax, panel in zip(axes.flat, panels, strict=True):
        draw_panel(ax, *panel)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(CHART, dpi=110)
