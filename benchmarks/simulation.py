"""`simulate` beside what a researcher would otherwise write: `python -m benchmarks.simulation`."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp

import jaxrl_fluct as jf

from . import baselines
from .models import ARM_MEANS, delayed_game, fifty_arms
from .plain_jax import PAPER_A, PAPER_B
from .timing import rates

RUNS, STEPS = 131_072, 1000
# The slow baselines run at a steady rate, so fewer runs measure them as well.
BASELINE_RUNS = 16_384


class IndexedGame(jf.Model):
    """The delayed game as a user would write it, in ordinary JAX indexing."""

    A: jax.Array
    B: jax.Array
    step_size: float
    temperature: float
    n_states = 4

    def init(self, draw):
        return (jnp.zeros(2), jnp.zeros(2)), draw.categorical(jnp.zeros(4))

    def step(self, t, params, state, draw):
        qa, qb = params
        a, b = draw.categorical(qa / self.temperature), draw.categorical(qb / self.temperature)
        qa = qa.at[a].add(self.step_size * (self.A[a, state % 2] - qa[a]))
        qb = qb.at[b].add(self.step_size * (self.B[state // 2, b] - qb[b]))
        return (qa, qb), 2 * a + b


class HelpedGame(IndexedGame):
    """The same, with the small-axis helpers."""

    def step(self, t, params, state, draw):
        (qa, qb), (last_a, last_b) = params, jf.split_index(state, (2, 2))
        a, b = (draw.categorical(q * (1 / self.temperature)) for q in params)
        change_a = self.step_size * (jf.take(self.A, a, last_b) - jf.take(qa, a))
        change_b = self.step_size * (jf.take(self.B, last_a, b) - jf.take(qb, b))
        return (jf.Add(a, change_a), jf.Add(b, change_b)), jf.join_indices((a, b), (2, 2))


def open_spiel_game(steps):
    """One run of OpenSpiel's learner on the paper's payoffs. Its matrix games have no delay."""
    import pyspiel
    from open_spiel.python import rl_environment, rl_tools
    from open_spiel.python.algorithms.boltzmann_tabular_qlearner import BoltzmannQLearner

    environment = rl_environment.Environment(
        pyspiel.create_matrix_game(PAPER_A.tolist(), PAPER_B.tolist())
    )
    agents = [BoltzmannQLearner(i, 2, 0.1, 1.0, rl_tools.ConstantSchedule(1.0)) for i in range(2)]
    for _ in range(steps):
        before = environment.reset()
        after = environment.step([agent.step(before).action for agent in agents])
        for agent in agents:
            agent.step(after)


def ours(model, steps, runs, **options):
    return partial(jf.simulate, model, steps, runs, progress=False, **options), steps * runs


def race_game():
    settings = PAPER_A, PAPER_B, 0.1, 1.0

    def theirs(baseline, runs=BASELINE_RUNS):
        return partial(baseline, runs, STEPS, *settings), runs * STEPS

    traced = jax.jit(lambda model: jf.simulate(model, STEPS, RUNS, save_at=[STEPS]))
    found = rates(
        f"Delayed game, {RUNS:,} runs of {STEPS:,} steps",
        {
            "simulate": ours(delayed_game(), STEPS, RUNS, save_at=[STEPS]),
            "simulate, 101 saved steps": ours(delayed_game(), STEPS, RUNS),
            "simulate under jit": (partial(traced, delayed_game()), RUNS * STEPS),
            "user's model, JAX indexing": ours(
                IndexedGame(*settings), STEPS, RUNS, save_at=[STEPS]
            ),
            "user's model, helpers": ours(HelpedGame(*settings), STEPS, RUNS, save_at=[STEPS]),
            "NumPy": theirs(baselines.delayed_game_numpy),
            "numba": theirs(baselines.delayed_game_numba),
            "vmap(scan)": theirs(baselines.delayed_game_jax),
            "hand-vectorised ceiling": theirs(baselines.delayed_game_ceiling, RUNS),
            "OpenSpiel": (partial(open_spiel_game, STEPS), STEPS),
        },
    )
    rate = found["simulate"]
    print(
        f"{rate / max(found['NumPy'], found['numba'], found['vmap(scan)']):.1f}x the best baseline"
    )
    print(f"{rate / found['hand-vectorised ceiling']:.2f} of the ceiling")
    print(f"{rate / found['simulate, 101 saved steps']:.2f}x the time with 101 saved steps")
    indexed, helped = found["user's model, JAX indexing"], found["user's model, helpers"]
    print(f"user's model: {indexed / found['vmap(scan)']:.1f}x vmap(scan)")
    print(f"user's model with helpers: {helped / rate:.2f} of the built-in one")


def race_bandit(runs=32_768, steps=200):
    found = rates(
        f"Bandit of 50 arms, {runs:,} runs of {steps} steps",
        {
            "simulate": ours(fifty_arms(), steps, runs, save_at=[steps]),
            "numba": (
                partial(baselines.bandit_numba, runs, steps, ARM_MEANS, 0.1, 0.001),
                runs * steps,
            ),
        },
        repeats=5,
    )
    print(f"{found['simulate'] / found['numba']:.2f}x numba")


if __name__ == "__main__":
    warnings.simplefilter("ignore", jf.DominatedStatistic)
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    race_game()
    race_bandit()
