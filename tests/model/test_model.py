import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

import jaxrl_fluct as jf
from jaxrl_fluct.model.coordinates import Coordinates
from jaxrl_fluct.model.smoothness import find_jump
from jaxrl_fluct.model.survey import survey
from jaxrl_fluct.model.timeline import saved_steps, scan_saving
from tests.simulation.models import RewardFollower


class Custom(jf.Model):
    rule: object
    start: object = lambda draw: ({"w": jnp.zeros(2), "b": 0}, 0)

    def init(self, draw):
        return self.start(draw)

    def step(self, t, params, state, draw):
        return self.rule(params, state, draw)


def test_numbers_become_float_leaves():
    model = RewardFollower([1.0, 2.0], step_size=1)
    assert [leaf.shape for leaf in jax.tree.leaves(model)] == [(2,), ()]
    assert eqx.filter_grad(lambda model: model.step_size**2)(model).step_size == 2


@pytest.mark.parametrize(
    "nested",
    [
        lambda draw: jax.vmap(lambda _: draw.normal())(jnp.zeros(2)),
        lambda draw: lax.scan(lambda c, _: (c, draw.uniform()), 0, length=2),
        lambda draw: lax.cond(True, lambda: draw.bernoulli(0.5), lambda: False),
        lambda draw: jax.jit(draw.key)(),
    ],
)
def test_a_draw_that_would_repeat_raises(nested):
    with pytest.raises(TypeError, match="draw outside, with a shape"):
        survey(Custom(lambda params, state, draw: (nested(draw), (params, state))[1]))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda p, s, draw: p, r"step must return \(params, state\)"),
        (lambda p, s, draw: (p["w"], s), "keep the structure of params"),
        (lambda p, s, draw: ({**p, "w": jnp.zeros(3)}, s), r"shape \(2,\) of params\['w'\]"),
        (lambda p, s, draw: (p, 0.5), "state must be one integer.*n_states = None"),
        (lambda p, s, draw: (p, draw.categorical(1.0)), "logits must have a last axis"),
    ],
)
def test_mistakes_in_a_step_are_named(rule, message):
    with pytest.raises((TypeError, ValueError), match=message):
        survey(Custom(rule))


def test_coordinates_are_named_and_observables_keep_their_order():
    model = Custom(lambda params, state, draw: (params, state))
    assert Coordinates(model, survey(model)).names == ("b", "w[0]", "w[1]")
    seen = Coordinates(model, survey(model), lambda t, p, s: {"z": t, "a": {"w": p["w"] > 1}})
    assert seen.names == ("z", "a.w[0]", "a.w[1]")
    np.testing.assert_array_equal(seen(7, {"w": jnp.array([0.0, 2.0])}, 0), [7, 0, 1])


def test_joined_indices_are_numpys():
    sizes = (3, 1, 5)
    for number, index in enumerate(np.ndindex(sizes)):
        assert jf.join_indices(index, sizes) == number and jf.split_index(number, sizes) == index
        assert jf.take(np.arange(15).reshape(sizes), *index) == number


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (jf.ExponentialDecay(2, np.log(2) / 10, end=1), [2, 1.5, 1.125]),
        (jf.PowerDecay(2, timescale=10, power=2), [2, 0.5, 0.125]),
        (jf.PiecewiseLinear([5, 15], [1, 3]), [1, 2, 3]),
    ],
)
def test_schedules(schedule, expected):
    np.testing.assert_allclose([schedule(t) for t in (0, 10, 30)], expected)


def test_a_schedule_is_held_to_the_domain_of_its_rate():
    with pytest.raises(ValueError, match="temperature schedule must be greater than 0, got 0"):
        jf.QLearning(0.1, jf.PiecewiseLinear([0, 10], [1, 0]))


@pytest.mark.parametrize(
    ("function", "jump"),
    [
        (lambda x: jnp.maximum(x, 0) + jnp.abs(x) + jnp.clip(x, 0, 1) + jnp.sort(x), None),
        (lambda x: jax.nn.softmax(x) + jax.nn.logsumexp(x) + jax.nn.softplus(x), None),
        (lambda x: jnp.where(jnp.isnan(x), 0, x) + jnp.interp(x, jnp.arange(3.0), x), None),
        (lambda x: (x.argmax(), x)[1], None),
        (lambda x: x[x.argmax()], "a greedy choice"),
        (lambda x: jnp.where(x > 0, 1.0, 0.0), "a comparison"),
        (lambda x: x.astype(int), "rounding"),
        (lambda x: jnp.argsort(x), "a ranking"),
        (lambda x: lax.fori_loop(0, 2, lambda _, y: jnp.sign(y), x), "a sign"),
        (lambda x: jnp.digitize(x, jnp.zeros(1)), "a comparison"),
        (lambda x: jnp.searchsorted(jnp.arange(3.0), x, method="compare_all"), "a comparison"),
        (lambda x: jnp.exp(x).sum() >= 2, "a comparison"),
        (lambda x: x.sum() >= 0, "a comparison"),
        (lambda x: jnp.copysign(1.0, x), "a sign or a bit pattern"),
        (lambda x: lax.sort_key_val(x, jnp.arange(3.0))[1], "a ranking"),
        (lambda x: x - 0.9 * lax.stop_gradient(x.max()), "a stop_gradient"),
        (jax.grad(lambda x: (x[0] - lax.stop_gradient(x[1])) ** 2), "a stop_gradient"),
        (jax.grad(lambda x: jax.nn.log_softmax(x)[0] + jf.softmax(x)[1]), None),
        (
            jax.grad(lambda x: optax.softmax_cross_entropy_with_integer_labels(x, jnp.int32(1))),
            None,
        ),
        (lambda x: jnp.linalg.solve(jnp.diag(x), x) + jnp.linalg.cholesky(jnp.diag(x)), None),
    ],
)
def test_jumps_are_found_and_kinks_are_not(function, jump):
    assert find_jump(function, jnp.ones(3)) == jump


@pytest.mark.parametrize("seed", range(6))
def test_any_saved_steps_are_recorded_at_the_right_time(seed):
    rng = np.random.default_rng(seed)
    steps, saves = saved_steps(n := 40 * seed, rng.integers(0, n + 1, 5) if seed % 2 else None)
    add, record = lambda t, x: x + t, lambda t, x: (t, x)
    last, (times, totals) = scan_saving(add, record, jnp.int32(0), steps, saves)
    assert last == steps * (steps - 1) // 2 and len(saves) <= 101
    np.testing.assert_array_equal(times, saves)
    np.testing.assert_array_equal(totals, saves * (saves - 1) // 2)


def test_a_model_prints_its_numbers(float32):
    printed = repr(jf.Learning(jf.Bandit([0.25, 0.7], 1.0), jf.QLearning(0.1, 2.0)))
    assert "step_size=0.1," in printed and "means=[0.25, 0.7]" in printed


@pytest.mark.parametrize(("dtype", "text"), [(jnp.bfloat16, "[0.5]"), (complex, "[(0.5+0j)]")])
def test_a_model_of_any_dtype_prints(dtype, text):
    class Holder(jf.Model):
        values: jax.Array
        init = step = None

    assert f"values={text}" in repr(Holder(jnp.array([0.5], dtype)))
