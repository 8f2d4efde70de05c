"""What simulated gradients and sweeps cost, and how honest their intervals are.

`python -m benchmarks.gradients [cost] [differences] [coverage] [memory] [sweeps]`
"""

import resource
import sys
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import jaxrl_fluct as jf

from .features import covariance
from .models import delayed_game, fifty_arms, scipy_stationary
from .timing import once, race


def total_variance(model, steps, runs, key=0):
    return jf.simulate(model, steps, runs, key, [steps]).var.sum()


def five_by_five(numbers):
    game = jf.MatrixGame(*numbers["payoffs"])
    return jf.Learning(game, jf.QLearning(numbers["step_size"], numbers["temperature"]))


def five_by_five_numbers():
    payoffs = jnp.asarray(np.random.default_rng(0).random((2, 5, 5)))
    return {"payoffs": payoffs, "step_size": jnp.asarray(0.1), "temperature": jnp.asarray(0.5)}


def cost():
    print("\nThe gradient for all parameters, over the jitted forward call")
    for name, model, steps, runs in [
        ("delayed game", delayed_game(), 100, 32_768),
        ("delayed game", delayed_game(), 1000, 16_384),
        ("5x5 game", five_by_five(five_by_five_numbers()), 100, 16_384),
        ("50 arms", fifty_arms(), 100, 4096),
    ]:
        forward = partial(total_variance, steps=steps, runs=runs)
        calls = {"forward": forward, "gradient": eqx.filter_grad(forward)}
        times = race({key: partial(eqx.filter_jit(call), model) for key, call in calls.items()})
        (_, plain), (first, gradient) = times.values()
        print(
            f"{name:13} {runs:7,} runs of {steps:5,} steps: {gradient / plain:4.1f}x "
            f"({1e3 * plain:.0f} ms, {1e3 * gradient:.0f} ms; compiling {first - gradient:.1f} s)"
        )


def differences(steps=100, runs=2048, seeds=24):
    """Time multiplied by squared error is the cost of any given error, so it ranks the methods."""
    numbers, unravel = ravel_pytree(five_by_five_numbers())

    def metric(numbers, key, runs):
        return total_variance(five_by_five(unravel(numbers)), steps, runs, key)

    @jax.jit
    def by_differences(relative_step, key):
        moves = jnp.diag(relative_step * jnp.where(jnp.arange(len(numbers)) < 50, 1, numbers))
        ends = jax.lax.map(lambda x: metric(x, key, runs), numbers + jnp.vstack([moves, -moves]))
        return (ends[: len(moves)] - ends[len(moves) :]) / (2 * moves.diagonal())

    gradient = jax.jit(jax.grad(metric), static_argnums=2)
    truth = np.mean([gradient(numbers, 1000 + seed, runs) for seed in range(40 * seeds)], 0)
    methods = {"gradient": lambda key: gradient(numbers, key, runs)}
    methods |= {f"differences, step {h}": partial(by_differences, h) for h in (0.01, 0.05, 0.2)}
    print(f"\n5x5 game, {len(numbers)} parameters, {runs:,} runs of {steps} steps")
    costs = {}
    for name, (_, seconds) in race({k: partial(f, 0) for k, f in methods.items()}).items():
        error = np.mean([((methods[name](seed) - truth) ** 2).sum() for seed in range(seeds)])
        costs[name] = seconds * error
        relative = np.sqrt(error) / np.linalg.norm(truth)
        print(f"{name:24} {1e3 * seconds:7.1f} ms, error {relative:.1%}")
    ours = costs.pop("gradient")
    print(f"to the same error, {min(costs.values()) / ours:.1f}x cheaper than the best differences")


def coverage(seeds=200):
    def moments(result):
        return result.mean[-1], result.cov[-1][np.triu_indices(4)]

    model = delayed_game(0.3, 0.5)
    table = partial(jf.sensitivity, model, moments, steps=6, save_at=[6], progress=False)
    truth = table(jf.predict, method=jf.Exact()).derivative
    tables = [table(runs=16_384, key=seed) for seed in range(seeds)]
    errors = np.array([t.derivative_se for t in tables])
    # Some derivatives are zero in every run.
    is_random = errors.mean(0) > 1e-7
    scores = ((np.array([t.derivative for t in tables]) - truth) / errors)[:, is_random]
    covered = (abs(scores) < 1.96).mean(0)
    print(
        f"\n95% intervals of {covered.size} derivatives over {seeds} seeds cover Exact() "
        f"{covered.mean():.1%} of the time; {((covered >= 0.92) & (covered <= 0.98)).mean():.0%} "
        f"of them lie within 92-98% (range {covered.min():.1%} to {covered.max():.1%})"
    )


def memory():
    gradient = eqx.filter_jit(eqx.filter_grad(partial(total_variance, steps=100_000, runs=1024)))
    seconds = once(partial(gradient, delayed_game()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"\nA gradient through 100,000 steps: {seconds:.1f} s, peak of the process {peak:.0f} MB")


def sweeps():
    grid = {"step_size": np.linspace(0.01, 0.3, 100), "temperature": np.linspace(0.5, 2, 100)}
    sweep = partial(jf.sweep, delayed_game, metric=covariance, progress=False)
    ours = partial(sweep, grid, jf.stationary, method=jf.Lyapunov())

    def loop():
        return np.array(
            [[scipy_stationary(a, t) for t in grid["temperature"]] for a in grid["step_size"]]
        )

    calls = {"ours": ours, "one start": partial(ours, starts=1), "scipy": loop}
    (first, warm), (_, single), (_, theirs) = race(calls, repeats=2).values()
    print(
        f"\n100x100 Lyapunov sweep: {warm:.3f} s (first call {first:.1f} s), "
        f"SciPy loop {theirs:.2f} s: {theirs / warm:.1f}x; "
        f"from one start, as SciPy searches, {theirs / single:.1f}x; "
        f"largest difference {abs(ours().metric.values - loop()).max():.1e}"
    )
    for side, runs in [(20, 1024), (8, 8192), (2, 131_072)]:
        small = {name: values[:: 100 // side][:side] for name, values in grid.items()}
        options = {"steps": 1000, "save_at": [1000]}
        swept = partial(sweep, small, runs=runs, **options)
        plain = partial(jf.simulate, delayed_game(), runs=side**2 * runs, progress=False, **options)
        (_, swept), (_, plain) = race({"swept": swept, "plain": plain}, repeats=2).values()
        print(f"{side}x{side} sweep of {runs:,} runs a cell: {plain / swept:.0%} of the plain rate")


if __name__ == "__main__":
    # Memory goes first, since the peak of a process never falls.
    for study in (memory, cost, differences, coverage, sweeps):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
