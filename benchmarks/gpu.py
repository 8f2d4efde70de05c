"""`simulate` beside plain `vmap(scan)` on the default device, with a scan of tile widths.

`make gpu` runs this after the engine's tests. It needs no package beyond the project's own.
"""

import argparse
from functools import partial

import jax

import jaxrl_fluct as jf

from .models import delayed_game, fifty_arms
from .plain_jax import PAPER_A, PAPER_B, delayed_game_jax
from .timing import rates


def race(runs, steps):
    def ours(model, runs, **options):
        call = partial(jf.simulate, model, steps, runs, 0, [steps], throw=False, **options)
        return call, runs * steps

    def spread(temperature):
        return jf.simulate(delayed_game(0.1, temperature), steps, runs, 0, [steps]).var.sum()

    # The baseline holds a key for every step of every run, which limits its size.
    plain_runs = runs // 4
    plain = partial(delayed_game_jax, plain_runs, steps, PAPER_A, PAPER_B, 0.1, 1.0)
    entries = {"simulate": ours(delayed_game(), runs), "vmap(scan)": (plain, plain_runs * steps)}
    entries |= {
        f"simulate, tile={runs // n:,}": ours(delayed_game(), runs, tile=runs // n)
        for n in (4, 16, 64)
    }
    entries["simulate, 50 arms"] = ours(fifty_arms(), runs // 16)
    entries["gradient"] = partial(jax.jit(jax.grad(spread)), 1.0), runs * steps
    found = rates(f"Delayed game, {runs:,} runs of {steps:,} steps", entries)
    print(f"{found['simulate'] / found['vmap(scan)']:.1f}x vmap(scan)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2**22)
    parser.add_argument("--steps", type=int, default=500)
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    race(**vars(parser.parse_args()))
