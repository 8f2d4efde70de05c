import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_fluct as jf
from tests.simulation.models import Walk, paper_game

PREDICTED = {"solver": jf.predict, "steps": 10, "save_at": [10], "method": jf.Taylor()}


def test_a_prediction_is_tuned_to_the_known_optimum():
    def miss(result):
        return (result.mean[0, 0] - 14) ** 2 + (result.var[0, 0] - 8.4) ** 2

    tuned = jf.tune(Walk(0.5, 1.0), miss, ["p", "size"], iterations=400, **PREDICTED)
    np.testing.assert_allclose([tuned.model.p, tuned.model.size], [0.7, 2.0], rtol=0.01)
    assert tuned.history[tuned.chosen] == tuned.history.min() and len(tuned.history) == 401
    np.testing.assert_array_equal(jf.plot.tuning(tuned).lines[0].get_ydata(), tuned.history)


def test_a_simulation_is_tuned_through_its_choices():
    tuned = jf.tune(Walk(0.9), lambda r: -r.var[-1], "p", steps=10, runs=4000, save_at=[10])
    assert abs(tuned.model.p - 0.5) < 0.03 and tuned.model.size == 1


def test_values_stay_inside_their_domains(float32):
    options = {"optimizer": optax.sgd(1e4), "iterations": 10, **PREDICTED, "steps": 1, "save_at": 1}
    model, wanted = paper_game(1.0, initial=[1, 0]), ["temperature", "step_size"]
    tuned = jf.tune(model, lambda r: -r.mean[0, 0], wanted, **options)
    step_size, temperature = tuned.values.T
    assert ((step_size > 0) & (step_size <= 1) & (temperature > 0)).all()
    assert temperature[-1] < 0.1


def test_the_search_retreats_from_failures():
    def cliff(result):
        return -result.mean[0, 0] + 0 * jnp.sqrt(6 - result.mean[0, 0])

    tuned = jf.tune(Walk(0.5), cliff, "p", iterations=40, **PREDICTED)
    assert np.isnan(tuned.history).any() and 0.57 < tuned.model.p <= 0.6


def test_the_metric_must_be_one_number():
    with pytest.raises(ValueError, match="one number to minimise, got 2"):
        jf.tune(Walk(0.5), lambda r: (r.mean, r.var), "p", **PREDICTED)
