import numpy as np
import pytest

import jaxrl_fluct as jf
from jaxrl_fluct.prediction import exact
from tests.prediction.models import REFERENCE, Ruin, bandit, game, greedy_game, relative


@pytest.mark.parametrize("variant", ["simultaneous", "memory"])
def test_games_match_an_independent_enumeration(variant):
    result = jf.predict(game(variant=variant), 8, jf.Exact(), [1, 2, 8])
    for row, wanted in enumerate(REFERENCE[variant]["exact"].values()):
        assert relative(result.mean[row], wanted["mean"]) < 1e-10
        assert relative(result.cov[row], wanted["cov"]) < 1e-10
    if variant == "memory":
        assert relative(result.state_probability[-1], wanted["p_joint_action"]) < 1e-10
        assert relative(result.conditional_cov[-1], wanted["cond_cov"]) < 1e-10


@pytest.mark.parametrize("model", [game(variant="memory"), Ruin()], ids=["game", "stopping"])
def test_stages_change_nothing(model, monkeypatch):
    def moments():
        # A new function for each call, so that no compiled answer is reused.
        return jf.predict(model, 5, jf.Exact(), [0, 2, 3, 5], lambda params, state: params)

    whole = moments()
    monkeypatch.setattr(exact, "_STAGE_WORK", 30)
    assert len(jf.Exact()._stage_ends(jf.Exact().dynamics(model), 5)) > 2
    staged = moments()
    assert np.allclose(staged.mean, whole.mean, 1e-12, 1e-14)
    assert np.allclose(staged.conditional_cov, whole.conditional_cov, 1e-12, 1e-14)


def test_quadrature_gives_the_bandits_finite_variances():
    result = jf.predict(bandit(2, 1.0), 2, jf.Exact(nodes=5))
    lead = np.array([1, -1])
    assert np.allclose(lead @ result.cov @ lead, [0, 4e-4, 8.00160026669e-4], 1e-9, 1e-18)


def test_stopped_runs_keep_their_values():
    result = jf.predict(Ruin(), 5, observable=lambda params, state: params <= -1)
    assert result.method == "Exact()"
    # The Catalan numbers count the paths that first reach -1 at each odd step.
    assert np.allclose(result.mean[:, 0], [0, 1 / 2, 1 / 2, 5 / 8, 5 / 8, 11 / 16])


def test_greedy_ties_are_shared_as_in_a_simulation():
    result = jf.predict(greedy_game(), 5, jf.Exact(), [5])
    runs = jf.simulate(greedy_game(), 5, 50_000, save_at=[5])
    assert (abs(result.mean - runs.mean) < 4 * runs.mean_se).all()
    assert (abs(result.cov - runs.cov) < 4 * runs.cov_se).all()


def test_a_jump_across_continuous_noise_is_not_called_exact():
    model = jf.Learning(jf.Bandit([0.1, 0.0], 1.0), jf.QLearning(0.1, epsilon=0.1))
    assert jf.predict(model, 2, jf.Exact(), throw=False).ok.tolist() == [True, True, False]


@pytest.mark.parametrize("steps", [12, 10**9])
def test_too_many_paths_are_refused(steps):
    with pytest.raises(ValueError, match=r"paths of Exact.* at most 4,194,304.*fewer steps"):
        jf.predict(game(), steps, jf.Exact())
