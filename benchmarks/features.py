"""Every feature at three sizes, each with its best baseline. `benchmarks.suite` times these."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np

import jaxrl_fluct as jf

from .models import ARM_MEANS, delayed_game, fifty_arms, scipy_stationary
from .plain_jax import PAPER_A, PAPER_B

# So many runs give the delayed game's covariance to about 1%.
RUNS_FOR_ONE_PERCENT = 32_768
# Baselines run at a steady rate, so a longer job is timed at this many steps and scaled up.
LONGEST_BASELINE = 2**25


class Race(NamedTuple):
    """`baseline` does `1 / scale` of the job."""

    size: str
    ours: Callable
    rival: str
    baseline: Callable
    scale: float = 1


def theirs(name, *args):
    """A call of a baseline, imported only then, so that numba is no part of our peak memory."""

    def call():
        from . import baselines

        return getattr(baselines, name)(*args)

    return call


def numba_game(runs, steps, step_size=0.1):
    timed = min(runs, max(LONGEST_BASELINE // steps, 2))
    return theirs(
        "delayed_game_numba", timed, steps, PAPER_A, PAPER_B, step_size, 1.0
    ), runs / timed


def simulate_game(level):
    runs = [1024, 131_072, 1_310_720][level]
    ours = partial(jf.simulate, delayed_game(), 1000, runs, save_at=[1000])
    return Race(f"{runs:,} runs of 1,000 steps", ours, "numba", *numba_game(runs, 1000))


def simulate_bandit(level):
    runs = [1024, 32_768, 327_680][level]
    ours = partial(jf.simulate, fifty_arms(), 200, runs, save_at=[200])
    timed = min(runs, 32_768)
    baseline = theirs("bandit_numba", timed, 200, ARM_MEANS, 0.1, 0.001)
    return Race(f"{runs:,} runs of 200 steps", ours, "numba", baseline, runs / timed)


def taylor(level):
    steps = [20, 200, 2000][level]
    ours = partial(jf.predict, fifty_arms(1e-4), steps, jf.Taylor(), [steps])
    baseline = theirs("bandit_closure_numpy", steps, ARM_MEANS, 0.1, 1e-4)
    return Race(f"50 arms, {steps:,} steps", ours, "NumPy, derived by hand", baseline)


def closure(method, sizes, level):
    steps = sizes[level]
    ours = partial(jf.predict, delayed_game(), steps, method)
    baseline = numba_game(RUNS_FOR_ONE_PERCENT, steps)
    return Race(f"{steps:,} steps", ours, "numba, to 1%", *baseline)


def stationary(method, level):
    step_size = [0.1, 0.01, 0.001][level]
    ours = partial(jf.stationary, delayed_game(step_size), method)
    # Three relaxation times from the start leave about 1% of the transient's covariance.
    baseline = numba_game(RUNS_FOR_ONE_PERCENT, round(18 / step_size), step_size)
    return Race(f"step size {step_size}", ours, "numba, to 1%", *baseline)


def gradient(level):
    runs = [1024, 16_384, 163_840][level]

    def spread(model):
        return jf.simulate(model, 200, runs, save_at=[200]).var.sum()

    model = delayed_game()
    ours = partial(eqx.filter_jit(eqx.filter_grad(spread)), model)
    calls = 2 * sum(leaf.size for leaf in jax.tree.leaves(model))
    baseline, scale = numba_game(runs, 200)
    return Race(f"{runs:,} runs of 200 steps", ours, "numba, differences", baseline, calls * scale)


def covariance(result):
    return result.cov


def lyapunov_sweep(level):
    side = [10, 100, 316][level]
    grid = {"step_size": np.linspace(0.01, 0.3, side), "temperature": np.linspace(0.5, 2, side)}
    ours = partial(jf.sweep, delayed_game, grid, jf.stationary, covariance, method=jf.Lyapunov())

    def ten_rows():
        return [scipy_stationary(a, t) for a in grid["step_size"][:10] for t in grid["temperature"]]

    return Race(f"{side}x{side} cells", ours, "SciPy loop", ten_rows, side / 10)


def simulated_sweep(level):
    cells = [10, 100, 1000][level]
    grid = {"temperature": np.linspace(0.5, 2, cells)}
    options = {"steps": 1000, "runs": 1024, "save_at": [1000]}
    ours = partial(jf.sweep, delayed_game, grid, metric=covariance, **options)
    return Race(f"{cells:,} cells of 1,024 runs", ours, "numba", *numba_game(cells * 1024, 1000))


def scheduler(level):
    import optax

    from .scheduler_cost import trainer

    width = [32, 256, 1280][level]
    shape = (784, width, width, 10), 128, 20, False
    ours = trainer(optax.chain(optax.adam(1e-5), jf.scale_by_fdr()), *shape)
    return Race(
        f"20 steps, MLP {width} wide", ours, "Adam alone", trainer(optax.adam(1e-5), *shape)
    )


def python(*args):
    return partial(subprocess.run, [sys.executable, *args], check=True, capture_output=True)


def command(level):
    runs = [1000, 100_000, 1_000_000][level]

    def ours():
        with tempfile.TemporaryDirectory() as out:
            python("-m", "jaxrl_fluct", "run", "delayed-game", "--runs", str(runs), "--out", out)()

    imports = python("-c", "import jax, equinox, optax, xarray, matplotlib.pyplot")
    return Race(f"{runs:,} runs", ours, "its imports alone", imports)


def importing(level):
    uses = ["", "; jf.simulate", "; [getattr(jf, name) for name in jf.__all__]"][level]
    ours = python("-c", f"import jaxrl_fluct as jf{uses}")
    size = ["the package", "and simulate", "and every name"][level]
    return Race(size, ours, "jax, equinox, optax", python("-c", "import jax, equinox, optax"))


FEATURES = {
    "simulate, game": simulate_game,
    "simulate, 50 arms": simulate_bandit,
    "Taylor": taylor,
    "Mixture(8)": lambda level: closure(jf.Mixture(8), [50, 500, 5000], level),
    "Auto": lambda level: closure(jf.Auto(), [50, 500, 5000], level),
    "Exact": lambda level: closure(jf.Exact(), [3, 7, 9], level),
    "stationary, Lyapunov": lambda level: stationary(jf.Lyapunov(), level),
    "stationary, Auto": lambda level: stationary(jf.Auto(), level),
    "gradient": gradient,
    "sweep, Lyapunov": lyapunov_sweep,
    "sweep, simulated": simulated_sweep,
    "scheduler": scheduler,
    "command": command,
    "import": importing,
}
