import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxrl_fluct import fdr
from jaxrl_fluct.fdr import steps as step_log

STEPS = 4096


def train(optimizer, gradient, params, key, steps=STEPS, state=None):
    def step(carry, key):
        params, state = carry
        updates, state = optimizer.update(gradient(params, key), state, params)
        return (optax.apply_updates(params, updates), state), None

    state = optimizer.init(params) if state is None else state
    return jax.lax.scan(step, (params, state), jax.random.split(key, steps))[0]


def bowl(params, key):
    """The gradient of |x|^2 / 2 with unit noise. No method's mean x^2 beats 1 / steps."""
    return optax.tree.add(params, optax.tree.random_like(key, params))


def scheduled(inner, *after, **settings):
    return optax.chain(inner, fdr.scale_by_fdr(**settings), *after)


@eqx.filter_jit
def sixteen_runs(build, settings, curvatures, noise):
    def gradient(x, key):
        return curvatures * x + noise * jax.random.normal(key, x.shape)

    def run(key):
        params, state = train(build(*settings), gradient, jnp.full(8, 5.0), key)
        return params, fdr.read_schedule(state)

    return jax.vmap(run)(jax.random.split(jax.random.key(0), 16))


def descend(build, *settings, curvatures=(1.0,) * 8, noise=1.0):
    arrays = (jnp.asarray(x, jnp.float32) for x in (settings, curvatures, noise))
    return sixteen_runs(build, *arrays)


def sgd(step_size, momentum, clip):
    inner = optax.sgd(step_size, momentum, nesterov=True)
    return scheduled(inner, optax.clip_by_global_norm(clip))


def adamw(step_size, warm_up):
    return scheduled(optax.adamw(lambda t: step_size * jnp.minimum(t / warm_up, 1)))


@pytest.mark.parametrize(
    ("build", "step_sizes", "settings"),
    [
        (sgd, [1e-4, 1e-2, 1, 30], (0, np.inf)),
        (sgd, [1e-5, 1e-3, 0.1], (0.9, np.inf)),
        (sgd, [1e-4, 1, 1e4], (0, 0.5)),
        (adamw, [1e-4, 1e-2, 1], (1,)),
    ],
    ids=["sgd", "nesterov", "clipped", "adamw"],
)
def test_any_initial_step_ends_near_the_statistical_floor(build, step_sizes, settings, float32):
    ends = [descend(build, step_size, *settings) for step_size in step_sizes]
    for params, schedule in ends:
        # The floor is 1, and 128 squares give each mean a standard error of 12%.
        assert STEPS * np.mean(schedule.averaged_params**2) < 3
        assert STEPS * np.mean(params**2) < 60
    assert (ends[0][1].raises >= 4).all()
    assert (ends[-1][1].cuts >= 3).all()


def test_raising_stops_at_the_edge_of_stability(float32):
    curvatures = np.logspace(-4, 0, 8)
    params, schedule = descend(sgd, 1e-3, 0, np.inf, curvatures=curvatures, noise=1e-6)
    assert 0.4 < 1e-3 * schedule.scale[0] < 2.1
    assert np.sum(curvatures * params[0] ** 2) < 1e-4 * np.sum(curvatures * 25)


def test_a_raise_beyond_the_edge_is_undone_before_it_does_harm(float32):
    for step_size in np.geomspace(1e-5, 0.1, 5):
        params, _ = descend(
            sgd, step_size, 0.9, np.inf, curvatures=np.logspace(-4, 0, 8), noise=1e-4
        )
        assert np.abs(params).max() < 5


def test_outliers_are_not_taken_for_instability():
    def step(log, proposal):
        log = step_log.record(log, jnp.zeros(1), proposal)
        return step_log.rescale(log, jnp.ones(())), step_log.is_unstable(log)

    noise = np.random.default_rng(0).standard_t(3, (100_000, 1))
    assert not jax.lax.scan(step, step_log.empty_log(jnp.zeros(1)), noise)[1].any()


def test_a_warm_up_does_not_leave_the_step_raised(float32):
    _, schedule = descend(adamw, 0.3, STEPS)
    assert (schedule.raises > 0).all()
    assert (schedule.scale <= 1).all()
    assert STEPS * np.mean(schedule.averaged_params**2) < 3


def test_zero_gradients_change_nothing(float32):
    params, schedule = descend(sgd, 0.1, 0, np.inf, curvatures=np.zeros(8), noise=0)
    assert (schedule.scale == 1).all()
    assert (schedule.statistic == 1).all()
    np.testing.assert_array_equal(schedule.averaged_params, params)


class Clock(fdr.StationarityTest):
    """Stationary at every fourth step, or drifting."""

    drifts: bool = False

    def init(self, params):
        return jnp.zeros((), int)

    def update(self, params, state):
        due = state % 4 == 3
        return fdr.Verdict(due & (not self.drifts), due & self.drifts, 1.0 * state), state + 1


def push(params, key):
    return optax.tree.ones_like(params)


@pytest.mark.parametrize(
    ("settings", "scale", "cuts", "raises"),
    [
        ({"test": Clock(), "cut_factor": 0.1}, 1e-3, 3, 0),
        ({"test": Clock(), "min_scale": 0.3}, 0.3, 2, 0),
        ({"test": Clock(drifts=True), "raise_factor": 1.5, "max_scale": 2}, 2, 0, 2),
    ],
)
def test_a_users_test_drives_the_scale_within_its_bounds(settings, scale, cuts, raises):
    _, state = train(scheduled(optax.sgd(0.1), **settings), push, 0.0, jax.random.key(0), 12)
    np.testing.assert_allclose(fdr.read_schedule(state)[:4], [scale, cuts, raises, 11])


def test_updates_are_scaled_and_never_clipped():
    optimizer = fdr.scale_by_fdr()
    assert jax.jit(lambda x: optimizer.update(x, optimizer.init(x), x)[0])(1e9) == 1e9


def test_wrappers_bfloat16_and_none_leaves_work_together(float32):
    module = eqx.nn.MLP(
        40,
        1,
        40,
        1,
        use_bias=False,
        use_final_bias=False,
        key=jax.random.key(0),
        dtype=jnp.bfloat16,
    )
    params = eqx.filter(module, eqx.is_inexact_array)
    inner = optax.inject_hyperparams(fdr.scale_by_fdr)(cut_factor=0.5)
    optimizer = optax.apply_if_finite(optax.MultiSteps(optax.chain(optax.sgd(0.5), inner), 2), 5)

    def spoiled(params, key):
        noise = jax.random.normal(key, (40, 40))
        noise = jnp.where(noise[0, 0] > 2.3, jnp.nan, noise).astype(jnp.bfloat16)
        return jax.tree.map(lambda leaf: leaf + noise[: len(leaf)], params)

    final, state = train(optimizer, spoiled, params, jax.random.key(1), 1000)
    schedule = fdr.read_schedule(state)
    assert final.layers[0].weight.dtype == jnp.bfloat16
    assert schedule.cuts >= 3
    assert np.mean(schedule.averaged_params.layers[0].weight ** 2) < 3 / 1000


def test_a_checkpoint_resumes_exactly_with_runs_on_the_last_axis(tmp_path):
    optimizer = scheduled(optax.sgd(0.5))

    def advance(params, state, key):
        return train(optimizer, bowl, params, key, 300, state)

    advance = jax.jit(jax.vmap(advance, (-1, -1, 0), -1), donate_argnums=1)
    start, keys = jnp.ones((8, 3)), jax.random.split(jax.random.key(0), 3)
    init = jax.vmap(optimizer.init, -1, -1)
    params, state = advance(start, init(start), keys)
    eqx.tree_serialise_leaves(tmp_path / "state.eqx", state)
    restored = eqx.tree_deserialise_leaves(tmp_path / "state.eqx", init(start))
    assert (fdr.read_schedule(restored).cuts > 0).all()
    assert eqx.tree_equal(advance(params, restored, keys), advance(params, state, keys))


def test_memory_is_one_copy_of_the_parameters_and_a_constant():
    state = jax.eval_shape(fdr.scale_by_fdr().init, jnp.zeros((1000, 1000)))
    assert sum(leaf.size for leaf in jax.tree.leaves(state)) < 1_010_000


def explore(kind, slope, start, steps=12, **settings):
    optimizer = fdr.schedule_exploration(
        scheduled(optax.sgd(0.1), test=Clock()), lambda params: params["x"], kind, **settings
    )
    params = {"weights": jnp.zeros(2), "x": jnp.array(start)}

    def gradient(params, key):
        return {"weights": jnp.ones(2), "x": slope / params["x"]}

    return train(optimizer, gradient, params, jax.random.key(0), steps)[0]["x"]


@pytest.mark.parametrize(
    ("kind", "slope", "settings", "expected"),
    [
        ("temperature", 0.5, {"steps": 3}, 0.9),
        ("temperature", 0.5, {"step_size": 0.1}, 0.9 * np.exp(-0.15)),
        ("temperature", -100, {"largest_move": 0.2}, 0.9 * np.exp(0.6)),
        ("epsilon", -100, {}, 1.0),
        ("temperature", 100, {"every_step": True, "largest_move": 0.1}, 0.9 * np.exp(-1.2)),
    ],
)
def test_exploration_moves_down_the_loss_and_stays_in_its_domain(kind, slope, settings, expected):
    assert np.isclose(explore(kind, slope, 0.9, **settings), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fdr.scale_by_fdr(cut_factor=2), ValueError, "cut_factor must be between"),
        (lambda: fdr.scale_by_fdr(max_scale=0.5), ValueError, "max_scale must be at least 1"),
        (lambda: fdr.scale_by_fdr(test="yaida"), TypeError, "test must be a StationarityTest"),
        (lambda: fdr.scale_by_fdr().init({"n": jnp.arange(2)}), TypeError, r"params\['n'\]"),
        (lambda: fdr.scale_by_fdr().update(1.0, None), ValueError, "params must be given"),
        (lambda: fdr.SpreadTest(threshold=0), ValueError, "threshold must be between"),
        (lambda: fdr.read_schedule(optax.sgd(0.1).init(1.0)), ValueError, "exactly one"),
        (lambda: explore("epsilon", 0, 1.5), ValueError, "epsilon must be above 0 and at most 1"),
        (lambda: explore("entropy", 0, 0.5), ValueError, "kind must be one of"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
