import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fluct as jf
from tests.prediction.models import COORDINATION, PAPER, REFERENCE, game


def test_the_drift_is_the_papers():
    values = np.array([0.3, -0.2, 1.0, 0.4])
    row, column = (np.exp(half) / np.exp(half).sum() for half in np.split(values, 2))
    rewards = np.concatenate([PAPER[0] @ column, row @ PAPER[1]])
    wanted = 0.1 * np.concatenate([row, column]) * (rewards - values)
    assert np.allclose(jf.drift(game(variant="delayed"), values), wanted, 1e-12)


def test_the_path_ends_at_the_rest_point():
    path = jf.mean_field(game(variant="delayed"), 2000)
    assert np.allclose(path.mean[-1], REFERENCE["delayed"]["leading_order_stationary"]["mean"])


def test_starts_can_be_mapped_over():
    model = game(0.1, 0.3, payoffs=COORDINATION)
    starts = jnp.array([[0.1, 0, 0.1, 0], [0, 0.1, 0, 0.1]])
    ends = jax.vmap(lambda start: jf.mean_field(model, 5000, start, [5000], "policies").mean)(
        starts
    )
    assert np.allclose(ends[:, 0, 0], [0.953666, 0.046334], 0, 1e-5)


def test_a_start_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="start must hold 4 numbers, like params, got 3"):
        jf.mean_field(game(), 5, [0, 0, 0])
