"""Where the spread test could be fooled: `python -m benchmarks.scheduler_noise`."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxrl_fluct as jf

STEPS, RUNS = 8192, 128
OPTIMIZERS = {"SGD": optax.sgd(0.5), "Adam": optax.adam(0.1)}


def trainer(inner, dimensions):
    """A function from curvatures, the share of steps with noise and a key, to the outcome."""
    optimizer = optax.chain(inner, jf.scale_by_fdr())

    def train(curvatures, rate, key):
        def step(carry, key):
            x, state = carry
            noise = jax.random.normal(key, (dimensions + 1,))
            present = jax.scipy.stats.norm.cdf(noise[0]) <= rate
            updates, state = optimizer.update(curvatures * x + present * noise[1:], state, x)
            return (x + updates, state), None

        start = jnp.ones(dimensions)
        keys = jax.random.split(key, STEPS)
        (x, state), _ = jax.lax.scan(step, (start, optimizer.init(start)), keys)
        return x, jf.read_schedule(state)

    return jax.jit(jax.vmap(train, (None, None, 0)))


if __name__ == "__main__":
    keys = jax.random.split(jax.random.key(2024), RUNS)
    print("| problem | optimiser | mean cuts | average | last iterate |\n|---|---|---|---|---|")
    for dimensions in (1, 20):
        cases = {
            "pure noise": (np.zeros(dimensions), 1.0),
            "noise at 2% of steps": (np.zeros(dimensions), 0.02),
            "a bowl": (np.ones(dimensions), 1.0),
        }
        if dimensions > 1:
            cases["half bowl, half flat"] = (np.arange(dimensions) % 2.0, 1.0)
        trainers = {name: trainer(inner, dimensions) for name, inner in OPTIMIZERS.items()}
        for case, (curvatures, rate) in cases.items():
            for name, train in trainers.items():
                x, schedule = train(curvatures, rate, keys)
                # The mean loss, over the least that any method can reach in this many steps.
                losses = [
                    f"{STEPS * np.mean(end[:, curvatures > 0] ** 2):.3g}"
                    if curvatures.any()
                    else ""
                    for end in (schedule.averaged_params, x)
                ]
                cells = [f"{dimensions}-D, {case}", name, f"{schedule.cuts.mean():.2f}", *losses]
                print(f"| {' | '.join(cells)} |", flush=True)
