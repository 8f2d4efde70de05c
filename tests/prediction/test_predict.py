import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fluct as jf
from tests.prediction.models import Autoregression, Ruin, Telegraph, Walk, game

CLOSURES = [jf.Taylor(), jf.Mixture(2), jf.Exact()]


class Keyed(Walk):
    def step(self, t, params, state, draw):
        return params + jax.random.normal(draw.key()), state


class Stateful(Walk):
    n_states = None


class Wide(Walk):
    def step(self, t, params, state, draw):
        return params + draw.bernoulli(0.5, 1000).sum(), state


@pytest.mark.parametrize("solver", [lambda m: jf.predict(m, 50), jf.stationary])
@pytest.mark.parametrize(
    ("kind", "cause"),
    [(Keyed, "draw.key"), (Stateful, "n_states = None"), (Wide, "too large"), (Ruin, "done")],
)
def test_models_that_can_only_be_simulated_are_refused(solver, kind, cause):
    with pytest.raises(ValueError, match=f"{cause}.*use simulate"):
        solver(kind())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jf.predict(Walk(), 5, jf.Taylor), TypeError, "method must be Auto"),
        (lambda: jf.predict(Walk(), 5, jf.Lyapunov()), TypeError, "method must be Auto"),
        (lambda: jf.stationary(Walk(), jf.Exact()), TypeError, "method must be Auto"),
        (lambda: jf.predict(game(), 5, jf.Mixture(2**20)), ValueError, "fewer components"),
        (lambda: jf.Mixture(0), ValueError, "n must be at least 1, got 0"),
        (lambda: jf.Auto(rtol=0), ValueError, "rtol must be positive, got 0"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("method", CLOSURES)
def test_faults_in_the_model_are_reported(method):
    outside = jf.predict(Walk(most=1), 2, method, throw=False)
    assert outside.reason.tolist() == [0, *[jf.Reason.INVALID_STATE] * 2]
    with pytest.raises(jf.UnreliableResult, match="negative or do not sum to one"):
        jf.predict(Walk(up=1.5, most=1), 2, method)


@pytest.mark.parametrize("method", [jf.Auto(), *CLOSURES])
def test_zero_steps_give_the_start(method):
    result = jf.predict(Telegraph(), 0, method)
    assert result.steps.tolist() == [0]
    assert np.allclose(result.state_probability, 0.5)


def test_changing_a_number_compiles_nothing(caplog):
    def solve(model):
        jf.predict(model, 20), jf.stationary(model), jf.mean_field(model, 20)

    solve(Autoregression(0.01))
    with jax.log_compiles():
        solve(Autoregression(0.02, 2.0, 0.3))
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize(
    "solver",
    [
        lambda model: jf.predict(model, 50),
        lambda model: jf.predict(model, 50, jf.Taylor()),
        lambda model: jf.predict(model, 3, jf.Exact()),
        jf.stationary,
    ],
)
def test_solvers_lower_for_cuda_at_full_precision_with_no_callback(solver, float32):
    function = jax.jit(lambda rate: solver(game(rate)).cov)
    text = jax.export.export(function, platforms=["cuda"])(jnp.float32(0.1)).mlir_module()
    assert not re.search(r"custom_call @\S*callback", text)
    assert all("HIGHEST" in line for line in text.splitlines() if "stablehlo.dot_general" in line)


def test_a_prediction_survives_a_file(tmp_path):
    result = jf.predict(Telegraph(), 0)
    result.save(tmp_path / "prediction.nc")
    loaded = jf.load(tmp_path / "prediction.nc")
    assert repr(loaded) == repr(result)
    assert loaded.method == "Exact()"
