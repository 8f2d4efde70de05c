import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import jaxrl_fluct as jf
from tests.prediction.models import (
    REFERENCE,
    VARIANTS,
    Autoregression,
    Follower,
    bandit,
    game,
    greedy_game,
    relative,
)

SAVES = [1, 2, 8, 50, 200, 1000]
FIELDS = {
    "mean": "mean",
    "cov": "cov",
    "p_joint_action": "state_probability",
    "cond_mean": "conditional_mean",
    "cond_cov": "conditional_cov",
}


def assert_matches(result, variant, tolerance):
    for row, step in enumerate(SAVES):
        for key, wanted in REFERENCE[variant]["closure"][str(step)].items():
            found = np.asarray(getattr(result, FIELDS[key])[row], float)
            # Appendix B's covariance decays to where the reference's raw moments cancel.
            assert np.linalg.norm(found - wanted) < tolerance * np.linalg.norm(wanted) + 1e-13


@pytest.mark.parametrize("variant", VARIANTS)
def test_games_match_the_hand_derived_closure(variant):
    assert_matches(jf.predict(game(variant=variant), 1000, jf.Taylor(), SAVES), variant, 1e-9)


def test_float32_keeps_a_covariance_that_decays_to_nothing(float32):
    result = jf.predict(game(variant="memory"), 1000, jf.Taylor(), SAVES)
    assert result.cov.dtype == np.float32
    assert_matches(result, "memory", 1e-3)


def test_fifty_arms_match_the_hand_derived_closure():
    result = jf.predict(bandit(50, 0.1), 200, jf.Taylor(), [1, 10, 200])
    arms = np.ix_(*[[0, 12, 24, 37, 49]] * 2)
    for row, wanted in enumerate(REFERENCE["fifty_arms"].values()):
        assert relative(result.mean[row], wanted["mean"]) < 1e-9
        assert relative(result.var[row], wanted["var"]) < 1e-9
        assert relative(result.cov[row][arms], wanted["cov_selected_arms"]) < 1e-9


def test_two_arms_and_their_policy_match_equations_21_to_24():
    def seen(params, state):
        lead = params[0][0, 0] - params[0][0, 1]
        return {"q": lead, "x": 1 / (1 + jnp.exp(-lead))}

    saves = [*map(int, REFERENCE["two_arms"]), 300]
    result = jf.predict(bandit(2, 1.0), 300, jf.Taylor(), saves, seen, throw=False)
    for row, wanted in enumerate(REFERENCE["two_arms"].values()):
        assert np.allclose(result.mean[row], [wanted["mean_q"], wanted["mean_x"]], 1e-9, 0)
        assert np.allclose(result.var[row], [wanted["var_q"], wanted["var_x"]], 1e-9, 0)
    # Eq. 24 turns negative at step 271.
    assert result.reason.tolist() == [0] * 5 + [jf.Reason.NEGATIVE_VARIANCE]


def test_whole_and_contracted_hessians_and_dense_and_sparse_steps_agree():
    rewards = jnp.array([1.0, -0.5, 0.3])
    whole = jf.predict(Follower(rewards, 0.2), 30, jf.Taylor(contracted=False), [30])
    contracted = jf.predict(Follower(rewards, 0.2, True), 30, jf.Taylor(contracted=True), [30])
    assert relative(contracted.mean, whole.mean) < 1e-12
    assert relative(contracted.cov, whole.cov) < 1e-12


@pytest.mark.parametrize(
    ("variant", "reason"),
    [("simultaneous", "negative variance"), ("delayed", "negative probability")],
)
def test_an_invalid_closure_raises(variant, reason):
    with pytest.raises(jf.UnreliableResult, match=f"{reason}.*step 200") as caught:
        jf.predict(game(0.1, 0.3, variant), 1000, jf.Taylor(), SAVES)
    assert caught.value.result.ok.tolist() == [True] * 4 + [False] * 2


def test_a_greedy_choice_is_not_passed_off_as_smooth():
    with pytest.raises(jf.UnreliableResult, match="jumps"):
        jf.predict(greedy_game(), 5, jf.Taylor(), [5])


def test_an_event_is_integrated_not_differentiated():
    model = Autoregression()
    result = jf.predict(model, 20, jf.Taylor(), [20], lambda q, state: q > 0.95)
    mean, var = model.moments(20)
    assert result.mean[0, 0] == pytest.approx(norm.sf(0.95, mean, var**0.5), abs=1e-3)


def test_tiny_steps_are_kept_or_refused(float32):
    learner = jf.QLearning(1e-8, 1.0, initial=1.0)
    model = jf.Learning(jf.Bandit([11.0], 0.0), learner)
    result = jf.predict(model, 10_000, jf.Taylor(), [10_000])
    assert result.mean[0, 0] - 1 == pytest.approx(1e-3, rel=1e-3)
    with pytest.raises(jf.UnreliableResult, match="rounding"):
        jf.predict(Autoregression(1e-8, 11.0, first=1.0), 10_000, jf.Taylor(), [10_000])
