"""The methods of the scheduler benchmark, each with one setting for every problem.

A method takes the problem, the initial step and a variant number, and returns a transformation
and a function that reads off its answer. Variants share one compilation. The published defaults
of the adaptive rivals hardly act within these budgets, so they run at settings tuned on the ruin.
"""

import jax
import jax.numpy as jnp
import optax

import jaxrl_fluct as jf

CHECK_EVERY = 100
BATCHES, STUDENT_95 = 16, 2.131


def base(problem, step_size):
    if problem.optimizer == "adam":
        return optax.adam(step_size)
    return optax.sgd(step_size, 0.9 if problem.optimizer == "momentum" else None)


def clipped(problem, *parts):
    return optax.chain(*parts, optax.clip_by_global_norm(problem.clip))


def last(params, state):
    return params


def fixed_schedule(problem, step_size, variant):
    cosine = optax.cosine_decay_schedule(1.0, problem.steps)

    def schedule(t):
        return step_size * jnp.array([1, 1 / (1 + t / 100), cosine(t)])[variant]

    return clipped(problem, base(problem, schedule)), last


def plateau(problem, step_size, variant):
    reduce = optax.contrib.reduce_on_plateau(0.5, patience=3, accumulation_size=CHECK_EVERY)
    return clipped(problem, base(problem, step_size), reduce), last


def schedule_free(problem, step_size, variant):
    """It replaces momentum, so a heavy ball's step is raised to travel as fast."""
    if problem.optimizer == "adam":
        inner = optax.adam(step_size, b1=0.0)
    else:
        inner = optax.sgd(step_size * (10 if problem.optimizer == "momentum" else 1))
    optimizer = optax.contrib.schedule_free(clipped(problem, inner), step_size)
    return optimizer, lambda params, state: optax.contrib.schedule_free_eval_params(state, params)


def stationarity_rule(problem, step_size, variant):
    """Halve the step on Yaida's ratio (tolerance 0.3) or on SASA+'s confidence interval.

    Both keep their whole history and use the latter half since the last cut. Both use the form of
    FDR1 that holds for any optimiser, which for plain SGD is Yaida's own.
    """

    def init(params):
        return jnp.ones(()), 0, 0, params, jnp.zeros((problem.steps + 1, 2))

    def update(updates, state, params):
        scale, t, last_cut, previous, sums = state
        sides = jf.fdr.universal_relation(previous, optax.tree.sub(params, previous))
        sums = sums.at[t + 1].set(sums[t] + jnp.array([sides.right - sides.left, sides.right]))
        t += 1
        width = (t - last_cut) // (2 * BATCHES)
        gaps, rights = jnp.diff(sums[t - width * jnp.arange(BATCHES, -1, -1)], axis=0).T

        yaida = jnp.abs(gaps.sum()) < 0.3 * rights.sum()
        holds_zero = jnp.abs(gaps.mean()) < STUDENT_95 * gaps.std(ddof=1) / BATCHES**0.5
        same_sign = gaps.reshape(2, -1).sum(axis=1).prod() > 0
        sasa = holds_zero & same_sign & (t - last_cut >= 2 * CHECK_EVERY)
        cut = (t % CHECK_EVERY == 0) & jnp.where(variant == 0, yaida, sasa)
        scale = jnp.where(cut, scale / 2, scale)
        return optax.tree.scale(scale, updates), (
            scale,
            t,
            jnp.where(cut, t, last_cut),
            params,
            sums,
        )

    rule = optax.GradientTransformation(init, update)
    return clipped(problem, base(problem, step_size), rule), last


def ours(problem, step_size, variant):
    scheduler = jf.scale_by_fdr(raise_factor=jax.lax.select(variant == 0, 2.0, 1.0))
    optimizer = clipped(problem, base(problem, step_size), scheduler)
    return optimizer, lambda params, state: jf.read_schedule(state).averaged_params


RIVALS = {
    "constant": (fixed_schedule, 0),
    "1/t": (fixed_schedule, 1),
    "cosine": (fixed_schedule, 2),
    "plateau": (plateau, 0),
    "schedule-free": (schedule_free, 0),
    "Yaida": (stationarity_rule, 0),
    "SASA+": (stationarity_rule, 1),
}
OURS = {"ours": (ours, 0), "ours, no raises": (ours, 1)}
