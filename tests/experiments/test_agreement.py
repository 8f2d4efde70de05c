import numpy as np
import pytest

from jaxrl_fluct.experiments.agreement import agreement
from tests.plot.results import STEPS, simulation


@pytest.mark.parametrize(("scale", "disagrees"), [(1.05, False), (1.12, False), (1.2, True)])
def test_an_error_counts_once_it_passes_the_tolerance_and_the_noise(scale, disagrees):
    judged = agreement(simulation(), simulation(scale=scale))
    np.testing.assert_allclose(judged.error[1:], scale - 1)
    np.testing.assert_allclose(judged.noise[1:], 0.01)
    assert judged.disagrees.tolist() == [False] + [disagrees] * (len(STEPS) - 1)
    assert not judged.mean_disagrees.any()


def test_a_wrong_mean_or_nan_disagrees():
    truth = simulation()
    shifted = agreement(truth, simulation(mean=truth.mean + np.sqrt(truth.var) / 2))
    assert shifted.mean_disagrees[1:].all() and shifted.disagrees[1:].all()
    assert agreement(truth, simulation(scale=np.nan)).disagrees[1:].all()
