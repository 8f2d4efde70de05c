import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxrl_fluct import fdr

HESSIAN = np.array([[1.0, 0.3], [0.3, 2.0]])
NOISE = np.array([[1.0, 0.2], [0.2, 0.5]])
# Momentum, dampening, Nesterov; then <theta . g> and <|grad f|^2> at step 0.1, by Lyapunov solves.
EXACT = {
    "plain": (0.0, 0.0, False, 0.0807814922056, 0.115629844111),
    "heavy ball": (0.9, 0.0, False, 0.779166760517, 1.10833689964),
    "dampened": (0.9, 0.5, False, 0.382128719204, 0.541782659539),
    "moving average": (0.9, 0.9, False, 0.0752801634433, 0.106462108456),
    "nesterov": (0.9, 0.0, True, 0.451310365995, 0.609075463027),
}


def mean_loss(theta):
    return theta @ HESSIAN @ theta / 2


def loss(theta, key):
    return mean_loss(theta) + theta @ np.linalg.cholesky(NOISE) @ jax.random.normal(key, (2,))


def mean_and_error(series):
    """By batch means, without the first batch."""
    batches = np.asarray(series).reshape(50, -1).mean(axis=1)[1:]
    return batches.mean(), batches.std(ddof=1) / 7


@pytest.mark.parametrize("case", EXACT)
def test_both_sides_of_both_relations_match_the_exact_values(case):
    momentum, dampening, nesterov, first, second = EXACT[case]
    settings = {"momentum": momentum, "dampening": dampening, "nesterov": nesterov}
    seen = fdr.monitor(loss, jnp.zeros(2), 0.1, 200_000, mean_loss=mean_loss, **settings)
    for series, exact in zip([*seen.first, *seen.second], [first] * 2 + [second] * 2, strict=True):
        mean, error = mean_and_error(series)
        assert abs(mean - exact) < 4 * error < 0.06 * exact


def test_the_universal_relation_holds_for_adam_where_the_first_fails():
    optimizer = optax.adam(0.1)

    def step(carry, key):
        theta, state = carry
        grads = jax.grad(loss)(theta, key)
        updates, state = optimizer.update(grads, state)
        first = fdr.first_relation(theta, grads, updates, 0.1, momentum=0.9, dampening=0.9)
        return (theta + updates, state), (first, fdr.universal_relation(theta, updates), grads)

    start, keys = jnp.zeros(2), jax.random.split(jax.random.key(0), 100_000)
    (end, _), (first, universal, grads) = jax.lax.scan(step, (start, optimizer.init(start)), keys)
    assert np.isclose(np.sum(universal.right - universal.left), end @ end / 2)
    gap, error = mean_and_error(first.left - first.right)
    assert abs(gap) > 10 * error
    assert np.abs(fdr.gradient_moments(grads).mean).max() < 4 / 100_000**0.5


def test_gradient_moments_are_raw_and_span_the_tree():
    grads = {"a": jnp.array([1.0, 3.0]), "b": jnp.array([[2.0], [0.0]])}
    moments = fdr.gradient_moments(grads)
    np.testing.assert_allclose(moments.mean, [2, 1])
    np.testing.assert_allclose(moments.noise_matrix, [[5, 1], [1, 2]])


def test_running_mean_covers_the_latter_half():
    series = jnp.arange(1.0, 7.0)
    means = fdr.running_mean(fdr.Sides(series, jnp.stack([series, -series], axis=1)))
    np.testing.assert_allclose(means.left, [1, 2, 2.5, 3.5, 4, 5])
    np.testing.assert_allclose(means.right[:, 1], -means.left)


def test_the_policy_gradient_relation_is_the_first_with_the_sign_of_ascent():
    theta, ascent = jnp.array([1.0, -2.0]), jnp.array([0.5, 3.0])
    sides = fdr.policy_gradient_relation(theta, ascent, 0.1)
    np.testing.assert_allclose(sides, [-5.5, -0.4625])
    np.testing.assert_allclose(fdr.first_relation(theta, -ascent, 0.1 * ascent, 0.1), [5.5, 0.4625])


def test_the_temperature_term_cancels_the_rest_for_linear_preferences():
    theta, temperature = jnp.array([0.3, -1.2, 0.8]), 0.7
    score = jax.grad(lambda h, tau: jax.nn.log_softmax(h / tau)[1], (0, 1))(theta, temperature)
    sides = fdr.policy_gradient_relation(theta, score[0], 0.1, temperature, score[1])
    assert abs(sides.left) < 1e-14
    assert np.isclose(sides.right, -0.05 * (score[0] @ score[0] + score[1] ** 2))


def test_the_harmonic_test_is_not_fooled_by_noise_that_depends_on_the_parameters():
    def parabola(x):
        return x**2 / 2

    def noisy(x, key):
        return x**2 / 2 + x * jax.lax.stop_gradient(jnp.sqrt(1 + 2 * x**2)) * jax.random.normal(key)

    sizes = np.array([0.02, 0.2])
    found = fdr.harmonic_test(noisy, parabola, 0.0, sizes, steps=20_000)
    exact = sizes / (2 - 3 * sizes)
    assert (np.abs(found.gradient_square - exact) < 4 * found.gradient_square_se).all()
    assert found.gradient_square[1] > 1.25 * found.linear[1]
    assert (np.abs(found.anharmonicity) < 4 * found.anharmonicity_se).all()
    with pytest.raises(ValueError, match="small enough to converge, got 5"):
        fdr.harmonic_test(noisy, parabola, 0.0, np.array([0.1, 5]), steps=20_000)


def test_the_harmonic_test_detects_a_loss_that_is_not_quadratic():
    def bowl(x):
        return jnp.log(jnp.cosh(x))

    found = fdr.harmonic_test(
        lambda x, key: bowl(x) + x * jax.random.normal(key), bowl, 0.0, [0.01, 1.0], steps=20_000
    )
    assert abs(found.anharmonicity[0]) < 4 * found.anharmonicity_se[0]
    assert abs(found.anharmonicity[1]) > 10 * found.anharmonicity_se[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fdr.monitor(loss, jnp.zeros(2), -0.1, 10), "step_size must be positive"),
        (lambda: fdr.monitor(loss, jnp.zeros(2), 0.1, 10, momentum=1), "momentum must be"),
        (lambda: fdr.first_relation(1.0, 1.0, 1.0, 0.1, 0.9, 0.5, True), "dampening must be 0"),
        (lambda: fdr.policy_gradient_relation(1.0, 1.0, 0.1, temperature=1.0), "together"),
        (lambda: fdr.gradient_moments([jnp.ones(2), jnp.ones(3)]), "share a first axis"),
        (lambda: fdr.harmonic_test(loss, mean_loss, jnp.zeros(2), [0.1]), "at least two"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
