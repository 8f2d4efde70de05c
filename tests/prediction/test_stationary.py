import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fluct as jf
from tests.prediction.models import (
    COORDINATION,
    REFERENCE,
    Autoregression,
    Exchange,
    Telegraph,
    bandit,
    game,
    relative,
)


@pytest.mark.parametrize("variant", ["simultaneous", "delayed"])
@pytest.mark.parametrize(
    ("method", "key"),
    [(jf.Lyapunov(), "leading_order_stationary"), (jf.Taylor(), "closure_fixed_point")],
)
def test_the_papers_games_match_the_reference(variant, method, key):
    result, wanted = jf.stationary(game(variant=variant), method), REFERENCE[variant][key]
    assert relative(result.mean, wanted["mean"]) < 1e-8
    assert relative(result.cov, wanted["cov"]) < 1e-8


def test_relaxation_and_autocovariance_follow_the_jacobian():
    result = jf.stationary(game(), jf.Lyapunov())
    jacobian = np.array(REFERENCE["simultaneous"]["leading_order_stationary"]["jacobian"])
    step = np.eye(4) + 0.1 * jacobian
    radius = abs(np.linalg.eigvals(step)).max()
    assert result.stable
    assert result.relaxation_time == pytest.approx(-1 / np.log(radius), rel=1e-8)
    lagged = [np.linalg.matrix_power(step, lag) @ result.cov for lag in (0, 37)]
    assert relative(result.autocovariance([0, 37]), lagged) < 1e-8


def test_the_default_is_within_its_tolerance_of_long_simulations():
    result = jf.stationary(game(), jf.Auto(rtol=0.04))
    wanted = REFERENCE["simultaneous"]["stationary_time_average"]["cov"]
    # Lyapunov() is 4.9% off here, so the default must have gone on.
    assert result.method == "Taylor()"
    assert relative(result.cov, wanted) < 0.02
    assert result.error < 0.03


def test_appendix_b_has_no_stationary_spread():
    result = jf.stationary(game(variant="memory"), jf.Lyapunov())
    assert np.allclose(result.mean, [2, 0, 1, 1, 1, 2, 0, 2], 0, 1e-12)
    assert abs(result.cov).max() < 1e-24


def test_coordination_splits_at_one_half():
    def at(temperature, method=jf.Lyapunov(), **options):  # noqa: B008
        return jf.stationary(game(0.1, temperature, payoffs=COORDINATION), method, **options)

    assert np.allclose(at(0.51).stable_points, [[0.5] * 4])
    assert at(0.5, throw=False).reason == jf.Reason.NOT_STABLE
    with pytest.raises(jf.UnreliableResult, match="more than one stable point") as caught:
        at(0.49, jf.Auto(rtol=0.04))
    points = caught.value.result.stable_points
    chances = jax.nn.softmax(points[:, :2] / 0.49)[:, 0]
    assert np.allclose(np.sort(chances), [0.378509, 0.621491], 0, 1e-6)


def test_a_batch_agrees_with_single_calls():
    def solve(temperature):
        model = game(0.1, temperature, payoffs=COORDINATION)
        result = jf.stationary(model, jf.Lyapunov(), throw=False)
        return result.reason, result.n_stable, result.cov, result.relaxation_time

    temperatures = jnp.linspace(0.2, 1.0, 40)
    batch = jax.vmap(solve)(temperatures)
    assert batch[1].tolist() == [2 if value < 0.5 else 1 for value in temperatures]
    for member in (0, 20, 39):
        for found, wanted in zip(batch, solve(float(temperatures[member])), strict=True):
            assert np.allclose(found[member], wanted, 1e-7, 1e-14)


def test_the_bandit_has_no_stationary_state():
    with pytest.raises(jf.UnreliableResult, match=r"no stationary state.*drift.*use predict"):
        jf.stationary(bandit(2, 1.0), jf.Lyapunov())


def test_noise_that_the_state_carries_over_is_counted():
    model = Telegraph()
    memory = 1 - 2 * model.flip
    wanted = model.rate / 2 * (1 + memory) / (1 - memory)
    assert jf.stationary(model, jf.Lyapunov()).var[0] == pytest.approx(float(wanted), rel=1e-10)


@pytest.mark.parametrize(
    ("method", "rate"), [(jf.Lyapunov(), 0.2), (jf.Taylor(), 0.19), (jf.Mixture(2), 0.19)]
)
def test_conserved_directions_keep_their_first_mean_and_spread(method, rate):
    result = jf.stationary(Exchange(), method)
    total, gap = np.array([1, 1]), np.array([1, -1])
    assert np.allclose(result.mean, 1.5)
    assert total @ result.cov @ total == pytest.approx(0.25)
    assert gap @ result.cov @ gap == pytest.approx(0.01 / rate)


def test_steps_so_long_that_they_overshoot_are_unstable():
    assert jf.stationary(Autoregression(rate=1.9), jf.Lyapunov()).stable
    with pytest.raises(jf.UnreliableResult, match="unstable"):
        jf.stationary(Autoregression(rate=2.1), jf.Lyapunov())


def test_a_schedule_must_be_held_at_a_step():
    learner = jf.QLearning(jf.PowerDecay(0.5), 1.0)
    model = jf.Learning(jf.Bandit([1.0], 2.0), learner)
    with pytest.raises(ValueError, match=r"changes with the step.*pass t="):
        jf.stationary(model, jf.Lyapunov())
    assert jf.stationary(model, jf.Lyapunov(), t=49).var[0] == pytest.approx(0.01 * 4 / 2)


def test_results_survive_a_file(tmp_path):
    result = jf.stationary(game(), jf.Lyapunov())
    result.save(tmp_path / "state.nc")
    result.to_csv(tmp_path / "state.csv")
    assert repr(jf.load(tmp_path / "state.nc")) == repr(result)
    assert "relaxation time 57.11" in repr(result)
