import numpy as np
import pytest

import jaxrl_fluct as jf

HESSIAN = np.array([[1.0, 0.3], [0.3, 2.0]])
NOISE = np.array([[1.0, 0.2], [0.2, 0.5]])
QUADRATIC = jf.NoisyQuadratic(HESSIAN, NOISE)


# The exact <theta . g> comes from separate Lyapunov solves.
@pytest.mark.parametrize(
    ("momentum", "dampening", "exact"),
    [(0.0, 0.0, 0.0807814922056), (0.9, 0.0, 0.779166760517), (0.9, 0.5, 0.382128719204)],
)
def test_the_stationary_state_satisfies_both_relations(momentum, dampening, exact):
    model = jf.SGD(QUADRATIC, [1, 1], 0.1, momentum, dampening)
    cov = np.asarray(jf.stationary(model, jf.Taylor(), start=np.ones(4)).cov)
    theta, velocity = cov[:2, :2], cov[2:, 2:]
    factor = 0.1 * (1 + momentum) / (2 * (1 - dampening))
    first = np.trace(HESSIAN @ theta), factor * np.trace(velocity)
    second = np.trace(HESSIAN @ HESSIAN @ theta), factor * np.trace(HESSIAN @ velocity)
    np.testing.assert_allclose(first, exact, rtol=1e-8)
    np.testing.assert_allclose(*second, rtol=1e-8)


def test_nesterov_on_minibatches_matches_the_exact_recursion():
    data, step_size, momentum = np.array([0.0, 1.0, 5.0]), 0.2, 0.5
    model = jf.SGD(
        lambda theta, rows: ((theta - rows) ** 2).mean() / 2,
        initial=0.0,
        step_size=step_size,
        momentum=momentum,
        nesterov=True,
        data=data,
        batch=2,
    )
    result = jf.simulate(model, 5, 10_000, save_at=[5])
    push = np.array([step_size * (1 + momentum), 1])
    linear = np.array([[1 - push[0], step_size * momentum**2], [-1, momentum]])
    mean, cov = np.zeros(2), np.zeros((2, 2))
    for _ in range(5):
        mean = linear @ mean + push * data.mean()
        cov = linear @ cov @ linear.T + np.outer(push, push) * data.var() / 2
    assert result.names == ("theta", "velocity")
    assert (np.abs(result.mean[0] - mean) < 4 * result.mean_se[0]).all()
    assert (np.abs(result.cov[0] - cov) < 4 * result.cov_se[0]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jf.NoisyQuadratic([[1, 2], [0, 1]]), "hessian must be symmetric"),
        (lambda: jf.NoisyQuadratic(HESSIAN, -NOISE), "eigenvalues of noise must be positive"),
        (lambda: jf.SGD(QUADRATIC, [1, 2, 3]), r"initial must have the shape \(2,\)"),
        (lambda: jf.SGD(QUADRATIC, [1, 2], nesterov=True), "momentum must be given"),
        (lambda: jf.SGD(min, 0.0, data=(np.ones(2), np.ones(3))), "data must share"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
