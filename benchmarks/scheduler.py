"""`scale_by_fdr` against seven rivals, from initial steps over three decades.

    python -m benchmarks.scheduler              # the six main problems
    python -m benchmarks.scheduler held-out     # four on which no constant was tuned

Each figure is the median excess loss over seeds. A run that diverges counts as having made no
progress. In each cell a rival is scored by its own answer or by the mean of its last half,
whichever does better, so that averaging alone cannot win.
"""

import functools
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from .scheduler_problems import HELD_OUT, PROBLEMS
from .scheduler_rivals import OURS, RIVALS

DECADES = np.array([1e-3, 1e-2, 1e-1, 1])


def train(problem, method, variant, step_size, key):
    """The excess loss of the method's answer, of the last iterate, and of the last half's mean."""
    optimizer, answer = method(problem, step_size, variant)
    half = problem.steps // 2

    def step(carry, t):
        params, state, mean = carry
        value, grads = problem.sample(params, jax.random.fold_in(key, t), t)
        updates, state = optimizer.update(grads, state, params, value=value)
        params = optax.apply_updates(params, updates)
        mean = optax.incremental_update(params, mean, 1 / jnp.maximum(t + 1 - half, 1))
        return (params, state, mean), None

    start = problem.params, optimizer.init(problem.params), problem.params
    (params, state, mean), _ = jax.lax.scan(step, start, jnp.arange(problem.steps))
    return jax.tree.map(lambda *xs: jnp.stack(xs), answer(params, state), params, mean)


def compare(problem):
    """Each method's median excess loss at each initial step."""
    keys = jax.random.split(jax.random.key(2024), problem.seeds)
    excess = jax.jit(jax.vmap(jax.vmap(jax.vmap(lambda params: problem.excess(params)))))
    untrained = float(eqx.filter_jit(problem.excess)(problem.params))

    @functools.partial(jax.jit, static_argnums=0)
    def ensemble(method, variant):
        seeds = jax.vmap(functools.partial(train, problem, method, variant), (None, 0))
        return jax.vmap(seeds, (0, None))(problem.largest_step * DECADES, keys)

    rows = {}
    for name, (method, variant) in (RIVALS | OURS).items():
        losses = np.fmin(excess(ensemble(method, variant)), untrained)
        answer, final, mean = np.median(losses, axis=1).T
        rows[name] = np.minimum(answer, mean) if name in RIVALS else answer
        if name == "ours":
            rows["ours, last iterate"] = final
    return rows


def print_row(label, cells):
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main(problems):
    tables = []
    for title, build in problems.items():
        problem = build()
        tables.append(rows := compare(problem))
        if len(tables) == 1:
            print_row("problem | step", rows)
            print("|---" * (len(rows) + 2) + "|")
        for i, step_size in enumerate(problem.largest_step * DECADES):
            cells = [f"{row[i]:.2g}" for row in rows.values()]
            print_row(f"{'' if i else title} | {step_size:g}", cells)

    for label, pick in [("worst", np.max), ("best", np.min)]:
        scores = {
            name: np.exp(np.mean([np.log(pick(rows[name])) for rows in tables]))
            for name in tables[0]
        }
        print_row(f"geometric mean | {label}", [f"{score:.2g}" for score in scores.values()])
        if label == "worst":
            rival = min(RIVALS, key=scores.get)
            verdict = f"worst case: ours is {scores['ours'] / scores[rival]:.3f} of {rival}'s"
    print(f"\n{verdict} (target: at most 0.5)")


if __name__ == "__main__":
    main(HELD_OUT if sys.argv[1:] == ["held-out"] else PROBLEMS)
