import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_fluct as jf
from tests.simulation.models import (
    RewardFollower,
    StoppedWalk,
    Walk,
    assert_within,
    paper_game,
)

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
VARIANTS = {
    "simultaneous": {},
    "delayed": {"delayed": True},
    "state_dependent": {"delayed": True, "memory": "others"},
}
pytestmark = pytest.mark.usefixtures("float32")


@pytest.mark.parametrize("variant", VARIANTS)
def test_games_match_enumeration_and_monte_carlo(variant):
    result = jf.simulate(paper_game(**VARIANTS[variant]), 50, 300_001, save_at=[8, 50])
    exact, sampled = REFERENCE[variant]["exact_step_8"], REFERENCE[variant]["monte_carlo_step_50"]
    for name in ("mean", "cov"):
        values, errors = getattr(result, name), getattr(result, f"{name}_se")
        assert_within(values[0], exact[name], errors[0], floor=1e-6)
        both = np.hypot(errors[1], np.array(sampled[f"{name}_se"]))
        assert_within(values[1], sampled[name], both, floor=1e-6)
    np.testing.assert_allclose(result.mean_se[1] * 0.3**0.5, sampled["mean_se"], rtol=0.02)
    np.testing.assert_allclose(result.cov_se[1] * 0.3**0.5, sampled["cov_se"], rtol=0.15, atol=1e-9)


def two_arms(initial=0.0):
    return jf.Learning(jf.Bandit([1, -1], [1, 1]), jf.NaturalPolicyGradient(0.01, initial=initial))


def difference(params, state):
    return params[0][0, 0] - params[0][0, 1]


@pytest.mark.parametrize("initial", [0.0, 1500.0])
def test_two_armed_bandit_matches_monte_carlo_at_any_offset_of_the_logits(initial):
    truth = REFERENCE["two_armed_step_100"]
    levels = truth["quantile_levels"]
    result = jf.simulate(two_arms(initial), 100, 250_000, 1, [100], difference, quantiles=levels)
    assert_within(result.mean[0], truth["mean_q"], np.hypot(result.mean_se[0], truth["mean_q_se"]))
    assert_within(result.var[0], truth["var_q"], np.hypot(result.var_se[0], truth["var_q_se"]))
    errors = np.array(truth["quantiles_q_se"]) * 5**0.5
    assert_within(result.quantiles[0, :, 0], truth["quantiles_q"], errors)
    assert not result.dominated.any()


def test_a_result_says_when_a_few_runs_dominate():
    with pytest.warns(jf.DominatedStatistic, match="step 300"):
        result = jf.simulate(two_arms(), 300, 250_000, 1, [300], difference, quantiles=[0.5] * 7)
    assert result.dominated.all() and "dominate" in repr(result)


def test_fifty_armed_bandit_matches_monte_carlo():
    truth = REFERENCE["fifty_armed_step_10"]
    model = jf.Learning(jf.Bandit(np.linspace(1, -1, 50), 0.1), jf.NaturalPolicyGradient(0.01))
    result = jf.simulate(model, 10, 100_000, save_at=[10])
    for name in ("mean", "var"):
        errors = np.hypot(getattr(result, f"{name}_se")[0], np.array(truth[f"{name}_se"]))
        assert_within(getattr(result, name)[0], truth[name], errors)


def test_a_users_model_needs_nothing_else():
    result = jf.simulate(RewardFollower([1, 0.5], 0.2), 1, 50_000)
    assert result.names == ("params[0]", "params[1]") and list(result.steps) == [0, 1]
    assert_within(result.mean[1], [0.1, 0.05], result.mean_se[1])
    assert_within(result.cov[1], [[0.0102, -0.005], [-0.005, 0.0027]], result.cov_se[1])


def test_runs_depend_on_the_key_alone(monkeypatch):
    def final(runs=1500, **options):
        return jf.simulate(paper_game(delayed=True), 30, runs, final=True, **options)

    base = final(key=7, save_at=[30])
    others = [
        final(key=jax.random.key(7), save_at=[3, 11], tile=48),
        jax.jit(lambda key: final(key=key, save_at=[7, 30]))(7),
        final(key=jax.random.PRNGKey(7), save_at=[30], runs=1800),
    ]
    monkeypatch.setattr("jaxrl_fluct.simulation.eager.worker_count", lambda devices: 3)
    others.append(final(key=7, save_at=[30]))
    for other in others:
        np.testing.assert_allclose(other.final[:1500], base.final, atol=1e-6)
    for other in (others[1], others[3]):
        np.testing.assert_allclose(other.cov[-1], base.cov[-1], atol=1e-7)
        np.testing.assert_allclose(other.cov_se[-1], base.cov_se[-1], atol=1e-7)
    for key in (8, 7 + 2**32):
        assert np.abs(final(key=key, save_at=[30]).final - base.final).mean() > 0.05


def test_changing_a_number_compiles_nothing(caplog):
    jf.simulate(paper_game(), 50, 300, save_at=[8, 50])
    with jax.log_compiles():
        result = jf.simulate(paper_game(1, 3, A=np.eye(2)), 70, 400, key=5, save_at=[2, 9])
    assert result.ok.all() and "advance" not in caplog.text and "on_one" not in caplog.text
    with jax.log_compiles():
        jf.simulate(paper_game(), 50, 300, save_at=[1, 8, 50])
    assert "on_one" in caplog.text


@pytest.mark.parametrize("trace", [lambda function: function, jax.jit])
def test_kept_values_agree_with_the_paths(trace):
    def run():
        return jf.simulate(
            Walk(0.3),
            20,
            1100,
            paths=1100,
            final=True,
            quantiles=[0.1, 0.5],
            average_from=5,
            first_passage=lambda params, state: params[0] >= 8,
        )

    result = trace(run)()
    paths = np.asarray(result.paths)[..., 0]
    np.testing.assert_allclose(result.mean[:, 0], paths.mean(0), rtol=1e-5)
    np.testing.assert_allclose(result.var[:, 0], paths.var(0, ddof=1), rtol=1e-4)
    np.testing.assert_allclose(result.quantiles[..., 0], np.quantile(paths, [0.1, 0.5], 0).T, 1e-4)
    np.testing.assert_allclose(result.time_average[:, 0], paths[:, 6:].mean(1), rtol=1e-6)
    np.testing.assert_array_equal(result.final[:, 0], paths[:, -1])
    passed = paths >= 8
    np.testing.assert_array_equal(
        result.first_passage, np.where(passed[:, -1], passed.argmax(1), -1)
    )
    truth = stats.binom.sf(7, np.arange(21), 0.3)
    assert_within(result.passage_probability, truth, np.sqrt(truth / 1100), floor=1e-3)


@pytest.mark.parametrize("trace", [lambda function: function, jax.jit])
def test_runs_stop_and_keep_their_values(trace):
    result = trace(
        lambda: jf.simulate(StoppedWalk(0.01), 700, 5000, save_at=[150, 700], final=True)
    )()
    times = np.asarray(result.stopping_times)
    np.testing.assert_array_equal(times >= 0, result.final[:, 0] == 3)
    for step in (100, 300, 700):
        truth = stats.binom.sf(2, step, 0.01)
        share = ((times >= 0) & (times <= step)).mean()
        assert_within(share, truth, (truth * (1 - truth) / 5000) ** 0.5)
    expected = stats.binom.sf([0, 1, 2], 150, 0.01).sum()
    assert_within(result.mean[0], expected, result.mean_se[0])


def test_large_tables_give_the_same_runs_in_place_as_under_vmap():
    payoffs = np.random.default_rng(0).random((2, 6, 6))
    learner = jf.QLearning(0.3, epsilon=0.4, discount=0.5)
    stop = lambda t, params, state: (state == 0) & (t > 20)  # noqa: E731
    model = jf.Learning(jf.MatrixGame(*payoffs, memory="all"), learner, until=stop)
    in_place, plain = (jf.simulate(model, 60, 37, 0, [60], final=True, tile=n) for n in (None, 4))
    assert in_place.cov is None and 0 < (in_place.stopping_times > 0).sum() < 37
    np.testing.assert_allclose(in_place.final, plain.final, atol=1e-6)
    np.testing.assert_allclose(in_place.var[0], np.var(plain.final, 0, ddof=1), atol=1e-6)


class TestHardInputs:
    @staticmethod
    def run(steps=50, runs=300, **settings):
        return jf.simulate(paper_game(**settings), steps, runs, save_at=[0, steps], throw=False)

    def test_a_tiny_temperature_locks_in_the_first_rewarded_action(self):
        result = self.run(temperature=0.001, A=np.ones((2, 2)), B=np.ones((2, 2)))
        top = 1 - 0.9**50
        assert result.ok.all()
        assert_within(result.mean[-1], top / 2, result.mean_se[-1])
        np.testing.assert_allclose(result.cov[-1, 0, :2], [top**2 / 4, -(top**2) / 4], rtol=0.05)

    @pytest.mark.parametrize(("payoff", "temperature"), [(71.0, 0.1), (1e6, 1.0), (1e15, 1.0)])
    def test_large_constant_payoffs(self, payoff, temperature):
        result = self.run(temperature=temperature, A=[[payoff] * 2] * 2, B=[[payoff] * 2] * 2)
        assert result.ok.all() and np.isfinite(result.cov_se[-1] / payoff).all()
        np.testing.assert_allclose(result.mean[-1, :2].sum(), payoff * (1 - 0.9**50), rtol=1e-5)

    def test_scaling_payoffs_and_temperature_scales_the_result(self):
        base = self.run()
        scaled = self.run(
            temperature=2.0**20,
            A=2.0**20 * np.array([[2, 1], [0, 1]]),
            B=2.0**20 * np.array([[1, 2], [0, 2]]),
        )
        np.testing.assert_allclose(scaled.cov / 2.0**40, base.cov, atol=1e-7)

    def test_one_action_and_one_run(self):
        result = self.run(runs=1, A=[[3]], B=[[1]])
        np.testing.assert_allclose(result.mean[-1], np.array([3, 1]) * (1 - 0.9**50), rtol=1e-5)
        assert result.ok.all() and not result.cov.any() and np.isinf(result.mean_se).all()

    def test_zero_steps(self):
        result = jf.simulate(paper_game(initial=0.5), 0, 300)
        assert list(result.steps) == [0] and (result.mean == 0.5).all() and not result.cov.any()

    @pytest.mark.parametrize("step_size", [1e-6, 1e-9])
    def test_steps_that_rounding_loses_are_refused(self, step_size):
        result = self.run(step_size=step_size, initial=0.7)
        assert list(result.reason) == [jf.Reason.OK, jf.Reason.STEPS_LOST]

    def test_tiny_steps_from_zero_and_no_steps_at_all_are_right(self):
        result = self.run(step_size=1e-12)
        assert result.ok.all() and self.run(step_size=0.0, initial=0.7).ok.all()
        assert_within(result.mean[-1] / 50e-12, [0.75, 0.25, 0.25, 1], result.mean_se[-1] / 50e-12)


class Growth(jf.Model):
    factor: float
    p: float = 0.5

    def init(self, draw):
        return jnp.ones(()), 0

    def step(self, t, params, state, draw):
        return params * jnp.where(draw.bernoulli(self.p), self.factor, 1), state


def test_non_finite_runs_raise_or_are_marked():
    def run(factor, **options):
        return jf.simulate(Growth(factor), 100, 100, save_at=[1, 100], **options)

    with pytest.raises(jf.UnreliableResult, match=r"infinite or NaN .*step 100"):
        run(1e5)
    with pytest.raises(jf.UnreliableResult, match="infinite"):
        run(1e5, observable=lambda params, state: jnp.tanh(params))
    assert list(run(1e5, throw=False).ok) == [True, False]
    traced = jax.vmap(run)(jnp.array([1.0, 1e5]))
    np.testing.assert_array_equal(traced.reason, [[0, 0], [0, jf.Reason.NON_FINITE]])
    np.testing.assert_array_equal(np.isnan(traced.mean[..., 0]), ~traced.ok)


@pytest.mark.parametrize("p", [1.5, np.nan])
def test_improper_probabilities_raise(p):
    with pytest.raises(jf.UnreliableResult, match="probabilities"):
        jf.simulate(Growth(1.0, p), 100, 100, save_at=[1, 100])


def test_a_schedule_that_leaves_its_range_raises():
    with pytest.raises(jf.UnreliableResult, match=r"step 20.*schedules"):
        jf.simulate(paper_game(temperature=lambda t: 1 - t / 10), 20, 50, save_at=[5, 20])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"steps": -1}, ValueError, "steps must be at least 0, got -1"),
        ({"steps": 2.5}, TypeError, "steps must be a whole number"),
        ({"runs": 0}, ValueError, "runs must be at least 1"),
        ({"save_at": [11]}, ValueError, "save_at must be at most 10, got 11"),
        ({"save_at": []}, ValueError, "save_at must name at least one"),
        ({"key": "seed"}, TypeError, "key must be an integer or one JAX key"),
        ({"quantiles": [50]}, ValueError, r"quantiles must be in \[0, 1\], got 50"),
        ({"observable": "polices"}, ValueError, "observable must be one of 'policies'"),
        ({"observable": lambda params: params}, TypeError, r"function of \(params, state\)"),
        ({"first_passage": lambda p, s: p[0][0]}, TypeError, "first_passage must return one bool"),
        ({"model": jf.QLearning(0.1, 1.0)}, TypeError, "model must be a jaxrl_fluct.Model"),
        ({"devices": 2}, ValueError, "devices must be a list"),
        ({"runs": 4e9, "paths": 4e9}, MemoryError, "keep fewer paths"),
    ],
)
def test_bad_requests_name_their_cause(options, error, message):
    with pytest.raises(error, match=message):
        jf.simulate(**{"model": paper_game(), "steps": 10, "runs": 10, **options})


def test_dtypes_follow_the_inputs():
    with jax.enable_x64(True):
        assert jf.simulate(paper_game(), 2, 10).mean.dtype == np.float64
        narrow = paper_game(A=np.eye(2, dtype=np.float32), B=np.eye(2, dtype=np.float32))
        assert jf.simulate(narrow, 2, 10).cov.dtype == np.float32
