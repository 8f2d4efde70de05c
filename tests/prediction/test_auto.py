import jax
import numpy as np
import pytest

import jaxrl_fluct as jf
from benchmarks.closure_error import errors
from tests.prediction.models import COORDINATION, Autoregression, bandit, game, greedy_game

pytestmark = pytest.mark.usefixtures("float32")
STEPS = 200


def true_errors(model, result):
    truth = jf.simulate(model, STEPS, 2**17, key=1, throw=False)
    return errors(result.cov, truth.cov)


@pytest.mark.parametrize(
    "build",
    [
        lambda: game(0.3, 1.0),
        lambda: game(0.1, 0.3),
        lambda: game(0.1, 0.3, payoffs=COORDINATION),
        lambda: game(0.1, 0.3, "delayed"),
    ],
)
def test_it_holds_where_the_papers_closure_fails(build):
    result = jf.predict(build(), STEPS)
    assert result.ok.all()
    assert result.method.startswith("Mixture")
    assert true_errors(build(), result).max() < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_random_games_are_right_where_marked_ok(seed):
    rng = np.random.default_rng(seed)
    payoffs = rng.uniform(-1, 1, (2, 2, 2))
    temperature = rng.uniform(0.1, 0.3) * np.ptp(payoffs)
    model = game(rng.uniform(0.01, 0.3), temperature, payoffs=payoffs)
    result = jf.predict(model, STEPS, throw=False)
    assert result.ok.mean() > 0.9
    assert true_errors(model, result)[result.ok].max() < 0.1


def test_the_answer_is_the_closures_and_hard_inputs_stay_right():
    result = jf.predict(game(), STEPS)
    assert np.array_equal(result.cov, jf.predict(game(), STEPS, jf.Mixture(64)).cov)
    for model in game(0.1, 0.001), game(0.1, 0.1, payoffs=np.full((2, 2, 2), 71)):
        result = jf.predict(model, STEPS)
        assert true_errors(model, result).max() < 0.05


def test_a_greedy_rule_is_right_where_marked_ok():
    result = jf.predict(greedy_game(), STEPS, throw=False)
    assert result.ok.mean() > 0.5
    assert true_errors(greedy_game(), result)[result.ok].max() < 0.1


def test_the_bandits_infinite_variance_is_not_vouched_for():
    with pytest.raises(jf.UnreliableResult) as caught:
        jf.predict(bandit(2, 1.0), 400, save_at=[100, 400])
    assert caught.value.result.ok.tolist() == [True, False]


def test_a_wide_coordinate_cannot_hide_a_wrong_narrow_one():
    noisy = jf.MatrixGame([[2, 1], [0, 1]], [[1, 0.9], [0.9, 1]], noise=[30, 0])
    model = jf.Learning(noisy, jf.QLearning(0.1, 100.0), jf.QLearning(0.1, 0.15))
    result = jf.predict(model, STEPS, throw=False)
    truth = jf.simulate(model, STEPS, 2**17, key=1).var
    assert result.ok.mean() > 0.3
    np.testing.assert_allclose(result.var[result.ok], truth[result.ok], rtol=0.15)


class RareJump(Autoregression):
    """A jump in the tail of the noise, beyond every quadrature node."""

    def step(self, t, params, state, draw):
        return 0.9 * params + 0.1 * draw.normal() + (draw.uniform() > 0.95), state


def test_a_closure_that_misses_is_caught_alike_in_and_out_of_a_trace():
    def run(model):
        return jf.predict(model, 20, save_at=[0, 20], throw=False)

    eager, traced = run(RareJump()), jax.jit(run)(RareJump())
    assert eager.reason.tolist() == traced.reason.tolist() == [0, jf.Reason.INACCURATE]
    assert eager.error[1] > 0.5 and f"up to {eager.error[1]:.1%} off" in eager.problem
    assert traced.error[1] == pytest.approx(float(eager.error[1]), rel=1e-2)
