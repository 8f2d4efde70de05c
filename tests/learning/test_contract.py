"""Every learner once, in a subset of the environments of `python -m benchmarks.contract`."""

import pytest

import jaxrl_fluct as jf
from benchmarks import contract

KEPT = ["exact to step 3", "prediction agrees", "gradient right"]
CASES = {
    ("markov", "cross", "natural"): KEPT,
    ("delayed", "sarsa", "no-baseline"): KEPT,
    ("three-players", "adjusted", "attraction", "gradient"): KEPT,
    ("episodes", "counterfactual"): KEPT,
    ("bernoulli", "greedy"): [*KEPT[:2], "gradient refused"],
    ("instances", "boltzmann"): ["only simulated", "gradient right"],
    ("gaussian", "cross"): ["incompatible"],
}


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_contract(case):
    assert contract.check(*case) == CASES[case]


def test_the_cases_seat_every_learner():
    assert {name for _, *names in CASES for name in names} == set(contract.learners())


@pytest.mark.parametrize("solve", [lambda model: jf.predict(model, 100), jf.stationary])
@pytest.mark.parametrize("until", [None, jf.StableGreedy(100)])
def test_what_cannot_be_predicted_is_sent_to_simulate(solve, until):
    model = jf.Learning(jf.PricingDuopoly(), jf.QLearning(0.1, 1.0), until=until)
    with pytest.raises(ValueError, match="simulate"):
        solve(model)
