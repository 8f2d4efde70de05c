import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import jaxrl_fluct as jf
from jaxrl_fluct.prediction import cells
from jaxrl_fluct.prediction.gaussians import Gaussians, factor, fitted
from tests.prediction.models import REFERENCE, Autoregression, game, relative


def test_one_component_is_exact_for_a_linear_rule():
    model = Autoregression()
    result = jf.predict(model, 30, jf.Mixture(1))
    mean, var = model.moments(np.arange(31))
    assert np.allclose(result.mean[:, 0], mean, 1e-12)
    assert np.allclose(result.var[:, 0], var, 1e-12)


def test_observables_and_events_are_integrated_over_the_components():
    model = Autoregression()
    result = jf.predict(model, 20, jf.Mixture(24), [20], lambda q, s: [q > 0.95, jnp.exp(q)])
    mean, var = model.moments(20)
    assert result.mean[0, 0] == pytest.approx(norm.sf(0.95, mean, var**0.5), abs=0.01)
    assert result.mean[0, 1] == pytest.approx(np.exp(mean + var / 2), rel=1e-4)


def test_conditional_moments_follow_the_enumeration():
    result = jf.predict(game(variant="delayed"), 8, jf.Mixture(8), [8])
    wanted = REFERENCE["delayed"]["exact"]["8"]
    assert relative(result.state_probability[0], wanted["p_joint_action"]) < 1e-3
    assert relative(result.conditional_mean[0], wanted["cond_mean"]) < 1e-3
    assert relative(result.conditional_cov[0], wanted["cond_cov"]) < 1e-2


@pytest.mark.parametrize("seed", range(3))
def test_cutting_and_refitting_keep_the_moments_and_use_every_cell(seed):
    rng = np.random.default_rng(seed)
    weight, values = jnp.array(rng.dirichlet(np.ones(300))), jnp.array(rng.gamma(1, size=(3, 300)))
    guide = Gaussians(jnp.ones(6), jnp.array(rng.normal(size=(6, 3))), jnp.zeros((6, 3, 3)))
    parts = cells.refitted(weight, values, cells.cut(weight, values, guide), 6)
    assert (parts.weight > 0).all()
    for found, wanted in zip(parts.pooled(), fitted(weight, values.T, True), strict=True):
        assert np.allclose(found, wanted, 1e-12)


@pytest.mark.parametrize(("size", "rank"), [(4, 0), (4, 3), (10, 4)])
def test_singular_covariances_are_factored(size, rank):
    root = np.random.default_rng(0).normal(size=(size, rank))
    vectors = factor(jnp.array(root @ root.T))
    assert np.allclose(vectors.T @ vectors, root @ root.T, 0, 1e-10)
