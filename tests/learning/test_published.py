"""Results from the literature, and from other people's code."""

import jax
import numpy as np
import pyspiel
import pytest
from numpy.testing import assert_allclose
from open_spiel.python import rl_environment, rl_tools
from open_spiel.python.algorithms.boltzmann_tabular_qlearner import BoltzmannQLearner

import jaxrl_fluct as jf
from jaxrl_fluct.experiments import catalogue
from jaxrl_fluct.experiments.plan import Plan
from jaxrl_fluct.experiments.schema import read_experiment


@pytest.mark.parametrize(
    ("step_size", "baseline", "share"),
    [(0.1, True, 0.853), (0.4, True, 0.733), (0.1, False, 0.486), (0.4, False, 0.285)],
)
def test_the_gradient_bandit_testbed(float32, step_size, baseline, share):
    testbed = jf.RandomInstance(jf.Bandit([4.0] * 10, 1.0), normal={"means": 1.0})
    model = jf.Learning(testbed, jf.GradientBandit(step_size, baseline))
    result = jf.simulate(model, 999, 40_000, save_at=[999], observable="optimal_action")
    assert abs(result.mean[0, 0] - share) < 0.015


def test_the_shipped_collusion_study_on_a_few_runs(float32):
    source = catalogue.locate("collusion")
    experiment = read_experiment(source, [("runs", 16), ("save_at", [5_000_000])])
    result = Plan(experiment, source.parent).run()["simulation"]
    assert abs(result.mean[0, 0] - 0.849) < 4 * result.mean_se[0, 0] < 0.2
    millions = np.asarray(result.stopping_times) / 1e6
    assert abs(millions.mean() - 1.86) < 4 * millions.std(ddof=1) / 16**0.5 < 0.5


def openspiel_run(environment, settings, steps):
    agents = [
        BoltzmannQLearner(i, actions, alpha, temperature_schedule=rl_tools.ConstantSchedule(heat))
        for i, (actions, alpha, heat) in enumerate(settings)
    ]
    for _ in range(steps):
        start = environment.reset()
        end = environment.step([agent.step(start).action for agent in agents])
        for agent in agents:
            agent.step(end)
    rows = [
        agent._q_values[str(start.observations["info_state"][i])] for i, agent in enumerate(agents)
    ]
    return [
        row[a] for row, (actions, *_) in zip(rows, settings, strict=True) for a in range(actions)
    ]


def test_openspiels_learner_has_the_same_ensemble():
    game = pyspiel.create_matrix_game([[3, 0, 1], [1, 2, -1]], [[0, 2, 1], [3, -1, 0.5]])
    settings, steps, runs = [(2, 0.3, 0.7), (3, 0.15, 1.2)], 15, 1500
    learners = [jf.QLearning(alpha, heat) for _, alpha, heat in settings]
    ours = jf.simulate(jf.Learning(jf.from_openspiel(game), *learners), steps, 200_000, 0, [steps])
    np.random.seed(0)
    environment = rl_environment.Environment(game)
    theirs = np.array([openspiel_run(environment, settings, steps) for _ in range(runs)])
    widening = np.sqrt(1 + 200_000 / runs)
    assert (abs(theirs.mean(0) - ours.mean[0]) < 4 * widening * ours.mean_se[0]).all()
    assert (abs(np.cov(theirs.T) - ours.cov[0]) < 4 * widening * ours.cov_se[0]).all()


def test_the_mean_field_rest_point_is_that_of_openspiel_and_pycrld():
    game = jf.MatrixGame([[2, 1], [0, 1]], [[1, 2], [0, 2]])
    rest = jf.stationary(jf.Learning(game, jf.QLearning(0.1, 1.0)), jf.Lyapunov())
    first_actions = jax.nn.softmax(rest.mean.reshape(2, 2))[:, 0]
    assert_allclose(first_actions, [0.597443, 0.197411], atol=5e-7)
