import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fluct as jf
from tests.simulation.models import A, B, Walk, assert_within, paper_game


def assert_unbiased(estimate, truth, keys=4000):
    estimates = jax.jit(jax.vmap(estimate))(jax.random.split(jax.random.key(0), keys))
    assert_within(estimates.mean(0), truth, estimates.std(0) / keys**0.5)
    return estimates.std(0) / keys**0.5


def test_first_and_second_derivatives_are_unbiased_even_with_five_runs():
    def simulated(x, key):
        result = jf.simulate(Walk(*x), 4, 5, key, save_at=[4])
        return jnp.stack([result.mean[0, 0], result.var[0, 0]])

    def exact(x):
        return 4 * x[0] * x[1] * jnp.stack([1, (1 - x[0]) * x[1]])

    def both(function, *args):
        x = jnp.array([0.3, 2.0])
        orders = jax.jacrev(function)(x, *args), jax.hessian(function)(x, *args)
        return jnp.concatenate([order.ravel() for order in orders])

    errors = assert_unbiased(lambda key: both(simulated, key), both(exact), keys=40_000)
    # Leaving out the baseline's factor of 5/4 would be dozens of standard errors.
    assert errors[0] < 0.05


def test_gradients_of_a_game_match_enumeration():
    def moments(solve, x):
        result = solve(paper_game(x[0], x[1], A=jnp.array(A) + x[2] * jnp.eye(2), delayed=True))
        return jnp.concatenate([result.mean[-1], result.cov[-1].ravel()])

    x = jnp.array([0.4, 0.5, 0.1])
    truth = jax.jacfwd(moments, 1)(lambda model: jf.predict(model, 4, jf.Exact(), [4]), x)

    def estimate(key):
        return jax.jacfwd(moments, 1)(lambda model: jf.simulate(model, 4, 600, key, [1, 4]), x)

    errors = assert_unbiased(estimate, truth, keys=200)
    assert np.linalg.norm(errors) < 0.02 * np.linalg.norm(truth)


def greedy_mean(step_size, epsilon, key=0):
    model = jf.Learning(
        jf.MatrixGame(A, B), jf.QLearning(step_size, epsilon=epsilon, initial=[1, 0])
    )
    return jf.simulate(model, 1, 100, key, [1]).mean[0, 1]


def test_a_greedy_choice_has_a_gradient_for_epsilon_alone():
    # The second action is tried with probability e/2, and pays 1 against the rival's second.
    assert_unbiased(lambda key: jax.grad(greedy_mean, 1)(0.5, 0.4, key), 0.5 * 0.4 / 2, keys=300)
    with pytest.raises(jf.BiasedGradient, match=r"greedy choice.*sensitivity"):
        jax.grad(greedy_mean, 0)(0.5, 0.4)
    assert np.isnan(jax.jit(jax.grad(greedy_mean, 1))(0.5, 0.0))


@pytest.mark.parametrize("wrap", [jax.grad, lambda f: jax.grad(jax.jit(f)), jax.jacfwd])
def test_an_indicator_that_moves_with_the_parameter_is_refused(wrap):
    def held_by_model(size):
        return jf.simulate(Walk(0.5, size), 3, 10, observable=lambda x, _: x > 1.5).mean.sum()

    def held_by_closure(level):
        return jf.simulate(Walk(0.5), 3, 10, observable=lambda x, _: x > level).mean.sum()

    for function in (held_by_model, held_by_closure):
        with pytest.raises(jf.BiasedGradient, match="a comparison"):
            wrap(function)(1.0)


def test_outputs_without_a_score_term_have_nan_derivatives():
    def run(p):
        event = lambda x, _: x[0] > 1.5  # noqa: E731
        result = jf.simulate(Walk(p), 3, 10, paths=2, observable=event, first_passage=event)
        return result.mean, result.paths, result.mean_se, result.passage_probability

    for jacobian in (
        jax.jacfwd,
        lambda f: lambda p: [jax.jacrev(lambda p, i=i: f(p)[i])(p) for i in (0, 1)],
    ):
        mean, *others = jax.jit(jacobian(run))(0.5)
        assert np.isfinite(mean).all() and all(np.isnan(other).all() for other in others)


class LateChance(jf.Model):
    """From step 50 on, adds `size` with probability `p`."""

    p: float
    size: float

    def init(self, draw):
        return self.size, 0

    def step(self, t, params, state, draw):
        return params + self.size * draw.bernoulli(jnp.where(t >= 50, self.p, 0)), state


def test_a_probability_of_zero_or_one_has_a_nan_derivative_and_spares_the_rest():
    slopes = jax.jit(jax.grad(lambda model: jf.simulate(model, 60, 500, 0, [60]).mean.sum()))
    for p in (0.0, 1.0):
        found = slopes(LateChance(p, 2.0))
        assert np.isnan(found.p) and found.size == pytest.approx(1 + 10 * p)
    assert np.isfinite(slopes(LateChance(0.5, 2.0)).p)

    def learned(means):
        model = jf.Learning(jf.BernoulliBandit(means), jf.QLearning(0.5, 1.0))
        return jf.simulate(model, 3, 100, 0, [3]).mean.sum()

    assert np.isnan(jax.jit(jax.grad(learned))(jnp.array([0.5, 0.0]))).tolist() == [False, True]


def test_a_gradient_through_many_steps_stores_few_of_them(float32):
    def spread(temperature):
        return jf.simulate(paper_game(0.1, temperature), 100_000, 10_000, 0, [100_000]).var.sum()

    memory = jax.jit(jax.grad(spread)).lower(1.0).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 100e6


def test_grad_without_jit_compiles_once(caplog):
    gradient = jax.grad(lambda p: jf.simulate(Walk(p), 2, 3000, save_at=[2]).mean[0, 0])
    gradient(0.3)
    with jax.log_compiles():
        slope = float(gradient(0.6))
    assert "Compiling" not in caplog.text and abs(slope - 2) < 0.2


def test_a_schedule_has_a_gradient_among_three_players():
    payoffs = np.ones((3, 2, 2, 2))

    def learned(start):
        learner = jf.QLearning(jf.PowerDecay(start), 1.0)
        return jf.simulate(jf.Learning(jf.MatrixGame(*payoffs), learner), 1, 16, 0, [1]).mean.sum()

    np.testing.assert_allclose(jax.jit(jax.grad(learned))(0.5), 3)
