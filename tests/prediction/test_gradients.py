import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxrl_fluct as jf
from tests.prediction.models import Autoregression, Exchange, game, greedy_game

SOLVERS = {
    "Taylor": lambda model: jf.predict(model, 20, jf.Taylor(), [20]),
    "Exact": lambda model: jf.predict(model, 4, jf.Exact(), [4]),
    "Lyapunov": lambda model: jf.stationary(model, jf.Lyapunov()),
    "fixed point": lambda model: jf.stationary(model, jf.Taylor()),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_gradients_match_central_differences(name):
    """The game starts deterministically, and its stationary covariance is singular."""

    def metric(model):
        result = SOLVERS[name](model)
        slowness = getattr(result, "relaxation_time", 0) / 1000
        return 10 * (result.cov * np.arange(16).reshape(4, 4)).sum() + result.mean.sum() + slowness

    model = game(0.1, 0.8)
    flat, rebuild = ravel_pytree(model)

    def moved(change):
        shifted = jax.tree.map(
            lambda old, new: old + float(new) if old.weak_type else old + new,
            model,
            rebuild(change),
        )
        return metric(shifted)

    gradient = ravel_pytree(jax.jit(jax.grad(metric))(model))[0]
    differences = np.array([moved(h) - moved(-h) for h in 1e-5 * np.eye(len(flat))]) / 2e-5
    assert np.linalg.norm(gradient - differences) < 1e-6 * np.linalg.norm(differences)


@pytest.mark.parametrize(
    ("solve", "truth"),
    [
        (SOLVERS["Taylor"], lambda model: model.moments(20)[1]),
        (SOLVERS["Exact"], lambda model: model.moments(4)[1]),
        (lambda model: jf.predict(model, 9, jf.Mixture(1), [9]), lambda model: model.moments(9)[1]),
        (SOLVERS["Lyapunov"], lambda model: model.rate * model.noise**2 / 2),
        (SOLVERS["fixed point"], lambda model: model.rate * model.noise**2 / (2 - model.rate)),
    ],
)
def test_second_derivatives_match_closed_forms(solve, truth):
    def hessian(function):
        return jax.jit(jax.hessian(lambda x: function(Autoregression(x[0], noise=x[1]))))(at)

    at = jnp.array([0.1, 0.5])
    assert np.allclose(hessian(lambda model: solve(model).var.sum()), hessian(truth), 1e-8, 1e-12)


def test_a_conserved_total_passes_its_derivative_on():
    def mean(total):
        return jf.stationary(Exchange(total), jf.Lyapunov()).mean

    assert np.allclose(jax.jit(jax.jacfwd(mean))(3.0), 0.5)


def test_the_default_gradient_matches_an_unbiased_one_at_low_temperature(float32):
    def spread(solver, *options):
        return lambda temperature: solver(game(0.1, temperature), 100, *options).var[-1].sum()

    predicted = jax.jit(jax.grad(spread(jf.predict, jf.Mixture(64))))(0.3)
    simulated = jax.jit(jax.grad(spread(jf.simulate, 2**18)))(0.3)
    assert predicted == pytest.approx(float(simulated), rel=0.1)


def test_auto_composes_with_vmap_and_grad():
    def var(rate):
        return jf.predict(Autoregression(rate), 20, save_at=[20]).var[0, 0]

    rates = jnp.array([0.1, 0.2])
    wanted = jax.vmap(jax.grad(lambda rate: Autoregression(rate).moments(20)[1]))(rates)
    assert np.allclose(jax.jit(jax.vmap(jax.grad(var)))(rates), wanted, 1e-6)


def test_stationary_auto_composes_with_vmap_and_grad():
    def var(noise):
        return jf.stationary(Autoregression(0.3, noise=noise)).var[0]

    noises = jnp.array([0.5, 1.0])
    # Lyapunov() is 15% off at this rate, so the answer must come from the fixed point.
    assert np.allclose(jax.jit(jax.vmap(jax.grad(var)))(noises), 0.6 * noises / 1.7, 1e-6)


@pytest.mark.parametrize(
    "metric",
    [
        lambda x: jf.predict(greedy_game(x), 20, jf.Mixture(2), [20], throw=False).var.sum(),
        lambda x: jf.predict(Autoregression(x), 5, jf.Taylor(), [5], lambda q, s: q > 0).var.sum(),
        lambda x: jf.predict(Autoregression(), 2, jf.Exact(), [2], lambda q, s: q > x).mean.sum(),
    ],
)
def test_a_derivative_across_a_jump_is_refused(metric):
    with pytest.raises(jf.BiasedGradient):
        jax.make_jaxpr(jax.grad(jax.jit(metric)))(0.1)


def test_an_untrustworthy_value_has_a_nan_gradient():
    def var(rate):
        return jf.stationary(Autoregression(rate), jf.Lyapunov()).var[0]

    assert np.isnan(jax.jit(jax.value_and_grad(var))(2.5)).all()
