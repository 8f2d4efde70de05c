import equinox as eqx
import jax
import numpy as np
import optax
import pytest

import jaxrl_fluct as jf
from jaxrl_fluct.learning.preferences import log_policy

BEST_P = 0.758669056479
RUNS = 64


def train(observable="recommended_p", **settings):
    result = jf.simulate(jf.Reinforce(**settings), 4096, RUNS, 0, [4096], observable, paths=RUNS)
    return np.asarray(result.paths).ravel()


def median_regret(p):
    """By the curvature of J at its peak, 16.79 in logits."""
    return np.median(16.79 / 2 * (np.log(p / (1 - p)) - 1.145396) ** 2)


@pytest.mark.filterwarnings("ignore::jaxrl_fluct.DominatedStatistic")
@pytest.mark.parametrize(
    ("settings", "most"),
    [
        ({"step_size": 1e-4}, 1e-3),
        ({"step_size": 1.0, "preferences": 1000.0}, 1e-3),
        # At a fixed temperature the penalty's own optimum has a regret of 0.033.
        ({"step_size": 1e-3, "penalty": 1.0}, 0.033 / 2),
    ],
)
def test_algorithm_one_solves_the_ruin(settings, most, float32):
    p = train(**settings)
    assert np.mean(np.abs(p - BEST_P) < 0.02) > 0.95
    assert median_regret(p) < most


@eqx.filter_jit
def gradients(model):
    """4,000 sampled gradients of the loss, and the exact one."""
    params, keys = model.initial_params(), jax.random.split(jax.random.key(0), 4000)
    sampled = jax.vmap(lambda key: jax.grad(model.loss, has_aux=True)(params, key)[0])(keys)
    return sampled, jax.grad(lambda params: -model.expected_return(params))(params)


def network_on_a_random_process():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(size=(5, 3))
    process = jf.EpisodicMDP(transitions, rewards, [4], [0.5, 0.5, 0, 0, 0], [0, 1, 2, 1, 0])
    network = eqx.nn.Sequential([eqx.nn.Linear(2, 3, key=jax.random.key(0)), eqx.nn.Lambda(abs)])
    features = rng.normal(size=(3, 2))
    return jf.Reinforce(process, preferences=network, features=features, discount=0.8, batch=4)


def greedy_in_the_corridor():
    return jf.Reinforce(jf.ShortCorridor(), epsilon=0.5, preferences=[0, 1], baseline=False)


@pytest.mark.parametrize("build", [network_on_a_random_process, greedy_in_the_corridor])
def test_the_sampled_gradient_is_unbiased(build):
    sampled, exact = (list(map(np.asarray, jax.tree.leaves(tree))) for tree in gradients(build()))
    errors = [samples.std(axis=0) / 4000**0.5 for samples in sampled]
    for samples, truth, error in zip(sampled, exact, errors, strict=True):
        assert (np.abs(samples.mean(axis=0) - truth) < 4 * error).all()
    assert max(np.max(np.abs(t) / e) for t, e in zip(exact, errors, strict=True)) > 10


def test_the_temperature_score_matches_the_papers_appendices():
    score = jax.jit(jax.jacfwd(lambda tau, table: log_policy(table, tau, None)[0]))
    x, tau = 0.4, 1.3
    # A.1: the mean preference less the chosen one, over the squared temperature.
    table = np.array([[0.2, -1.1]])
    weights = np.exp(table[0] / tau)
    mean = weights @ table[0] / weights.sum()
    np.testing.assert_allclose(score(tau, table), (mean - table[0]) / tau**2)
    # B.1, whose policy is (1 + tanh(x / tau)) / 2.
    printed = -x / np.cosh(x / tau) ** 2 / (tau**2 * (np.tanh(x / tau) + np.array([-1, 1])))
    np.testing.assert_allclose(score(tau, np.array([[-x, x]])), printed)


def test_linear_preferences_and_epsilon_mix_as_stated():
    model = jf.Reinforce(
        preferences=[[0, 1], [0, 2]], features=[[1, 0.5]], epsilon=0.2, temperature=4
    )
    right = 0.8 / (1 + np.exp(-0.5)) + 0.1
    np.testing.assert_allclose(eqx.filter_jit(model.policy)({}), [[1 - right, right]])


def test_a_finished_optimizer_keeps_its_own_scheduler():
    model = jf.Reinforce(optimizer=optax.chain(optax.adam(0.1), jf.scale_by_fdr(cut_factor=0.1)))
    summary = eqx.filter_eval_shape(lambda: model.observables["summary"](*model.init(None)))
    assert {"recommended_regret", "scale", "temperature", "truncated"} < set(summary)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"environment": jf.Bandit([0, 1], 1)}, TypeError, "environment must be an episodic"),
        ({"batch": 1}, ValueError, "batch must be at least 2 for a baseline"),
        ({"epsilon": 0.0}, ValueError, r"epsilon must be in \(0, 1\]"),
        ({"optimizer": "newton"}, ValueError, "optimizer must be one of"),
        ({"optimizer": optax.sgd(0.1), "step_size": 0.1}, ValueError, "step_size must be left out"),
        ({"preferences": [1, 2, 3]}, ValueError, "preferences must be a number"),
        ({"features": [[1], [2]]}, ValueError, "features must have a row for each"),
        ({"scheduler": False, "exploration": "scheduled"}, ValueError, "without a scheduler"),
    ],
)
def test_bad_arguments_are_named(settings, error, message):
    with pytest.raises(error, match=message):
        jf.Reinforce(**settings)
