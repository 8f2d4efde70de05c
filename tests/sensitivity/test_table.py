import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_fluct as jf
from jaxrl_fluct.sensitivity.parameters import list_parameters
from tests.simulation.models import Walk, assert_within, paper_game


def moments(result):
    return {"mean": result.mean[-1, 0], "std": result.std[-1, 0]}


def test_parameters_are_found_by_name_with_their_domains():
    model = paper_game(temperature=jf.ExponentialDecay(1.0, 0.1))
    found = {p.name: p.domain for p in list_parameters(model, ["temperature", "step_size"])}
    assert found == {
        "learners[0].step_size": jf.FRACTION,
        "learners[0].temperature.start": jf.POSITIVE,
        "learners[0].temperature.decay": jf.NON_NEGATIVE,
    }
    with pytest.raises(ValueError, match=r"no parameter 'temp'.*learners\[0\].step_size"):
        list_parameters(model, "temp")


TRUTH = np.array([[20, 3], [2 * 10**0.5 * 0.2 / 0.21**0.5, 2.1**0.5]])


def test_a_prediction_gives_exact_derivatives_and_elasticities():
    table = jf.sensitivity(Walk(0.3, 2.0), moments, jf.predict, steps=10, method=jf.Taylor())
    assert table.metrics == ("mean", "std") and table.parameters == ("p", "size")
    np.testing.assert_allclose(table.derivative, TRUTH)
    np.testing.assert_allclose(table.to_xarray().elasticity.sel(parameter="size"), 1)
    assert table.derivative_se is None and table.resolved.all()


def test_intervals_of_a_nonlinear_metric_cover_the_truth():
    def table(key):
        return jf.sensitivity(Walk(0.3, 2.0), moments, steps=10, runs=8192, key=key, save_at=[10])

    scores = np.array([(t.derivative - TRUTH) / t.derivative_se for t in map(table, range(25))])
    assert_within(scores.mean(0), 0, 25**-0.5)
    assert_within(scores.std(), 1, 0.1)


def test_an_indicator_takes_differences_only_where_it_must():
    class Drift(jf.Model):
        shift: float
        p: float

        def init(self, draw):
            return self.shift + draw.normal() + draw.bernoulli(self.p), 0

        def step(self, t, params, state, draw):
            return params, state

    table = jf.sensitivity(
        Drift(0.5, 0.4), lambda r: r.mean[-1], steps=0, runs=400_000, observable=lambda x, _: x > 1
    )
    assert list(table.by_differences) == [True, False] and "by differences" in repr(table)
    truth = [stats.norm.pdf(0.5), stats.norm.cdf(0.5) - stats.norm.cdf(-0.5)]
    assert_within(table.derivative[0], truth, table.derivative_se[0])
    assert (table.derivative_se < 0.01).all()


class Threshold(jf.Model):
    """A standard normal value about `level - origin`."""

    level: float
    origin: int

    def init(self, draw):
        return self.level - self.origin + draw.normal(), 0

    def step(self, t, params, state, draw):
        return params, state


@pytest.mark.parametrize("origin", [0, 20, 1000])
def test_differences_do_not_depend_on_the_origin(origin):
    def events(x, state):
        return {"above": x > 0, "near": abs(x) < 1}

    model, options = Threshold(origin + 0.5, origin), {"steps": 0, "observable": events}
    table = jf.sensitivity(model, lambda r: r.mean[-1], runs=200_000, **options)
    truth = stats.norm.pdf(0.5), stats.norm.pdf(1.5) - stats.norm.pdf(0.5)
    assert_within(table["level"], np.array(truth), table.derivative_se[:, 0])
    assert (table.derivative_se < 0.01).all()
    if origin == 1000:
        tuned = jf.tune(model, lambda r: -r.mean[-1, 1], "level", runs=20_000, **options)
        assert abs(tuned.model.level - origin) < 0.1


def test_a_metric_of_passage_times_and_a_probability_of_zero_take_differences():
    def run(p, metric, **options):
        return jf.sensitivity(Walk(p), metric, parameters="p", steps=3, runs=100_000, **options)

    passage = run(0.3, lambda r: r.passage_probability[-1], first_passage=lambda x, _: x[0] > 0)
    assert_within(passage["p"], 3 * 0.7**2, passage.derivative_se[0])
    at_zero = run(0.0, lambda r: r.mean[-1])
    assert_within(at_zero["p"], 3, at_zero.derivative_se[0])


def test_an_observable_bound_to_the_model_moves_with_it():
    model = paper_game(temperature=0.5, initial=[1, 0])
    table = jf.sensitivity(
        model,
        lambda r: r.mean[0, 0],
        jf.predict,
        steps=0,
        observable=model.policies,
        method=jf.Taylor(),
    )
    np.testing.assert_allclose(table["temperature"], -4 * stats.logistic.pdf(2))


def test_an_estimate_drowned_in_noise_says_so():
    table = jf.sensitivity(Walk(0.5, 2.0), moments, steps=10, runs=8192, save_at=[10])
    # The spread of a binomial is flat at p = 1/2.
    assert table.resolved.tolist() == [[True, True], [False, True]]
    assert repr(table).count("drowned in noise") == 1
    ax = jf.plot.sensitivity(table, metric="std")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["size", "p"]
    assert [bar.get_facecolor()[3] for bar in ax.patches] == [1, 0]
    np.testing.assert_allclose(
        [bar.get_width() for bar in ax.patches], jnp.flip(table.elasticity[1])
    )
