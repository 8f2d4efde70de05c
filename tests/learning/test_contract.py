"""A covering subset of `python -m benchmarks.contract`: every learner, and every environment."""

import pytest

import jaxrl_fluct as jf
from benchmarks import contract

CASES = [
    ("non-square", "cross", "natural"),
    ("delayed", "sarsa", "no-baseline"),
    ("memory", "greedy"),
    ("three-players", "adjusted", "attraction", "gradient"),
    ("episodes", "counterfactual"),
    ("gaussian", "cross"),
    ("instances", "boltzmann"),
]


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_contract(case):
    print(contract.check(*case))
