"""Each smooth learner's predicted gradient against central differences, in float64."""

import jax
import jax.numpy as jnp

import jaxrl_fluct as jf

from .contract import environments, learners, moved

SOLVERS = {
    "Taylor": lambda model: jf.predict(model, 10, jf.Taylor(), [10], throw=False),
    "Exact": lambda model: jf.predict(model, 3, jf.Exact(), [3], throw=False),
    "Lyapunov": lambda model: jf.stationary(model, jf.Lyapunov(), t=0, throw=False),
    "fixed point": lambda model: jf.stationary(model, jf.Taylor(), t=0, throw=False),
}
H = 1e-5


def gap(solver, model):
    """The relative gap along a direction that moves every setting, or why there is no answer."""

    def moments(x):
        result = solver(moved(model, x))
        return jnp.concatenate([result.mean.ravel(), result.cov.ravel()]), result.reason

    along = jax.jit(lambda x: jax.jvp(moments, (x,), (1.0,), has_aux=True))
    (down, _, _), (_, slope, reason), (up, _, _) = map(along, (-H, 0.0, H))
    if reason.any():
        return jf.Reason(int(reason.max())).name.lower()
    differences = (up - down) / (2 * H)
    return f"{jnp.linalg.norm(slope - differences) / jnp.linalg.norm(differences):.0e}"


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_disable_most_optimizations", True)
    pairs = [("non-square", name) for name in learners() if name != "greedy"]
    pairs += [
        (name, "boltzmann") for name in environments() if name not in ("non-square", "instances")
    ]
    for environment, learner in pairs:
        model = jf.Learning(environments()[environment], learners()[learner])
        gaps = ", ".join(f"{name} {gap(solver, model)}" for name, solver in SOLVERS.items())
        print(f"{environment:14} {learner:15} {gaps}", flush=True)
        jax.clear_caches()
