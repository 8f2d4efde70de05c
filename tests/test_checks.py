import subprocess
import sys

import numpy as np
import pytest

from jaxrl_fluct import checks


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1, 2], [3]], "A must be a number or a rectangular array"),
        ("two", "A must be a number or a rectangular array"),
        ([[1, np.nan]], r"A must be finite, got nan at index \[0, 1\]"),
        ([1, 2], r"A must be a 2-D array, got shape \(2,\)"),
        ([[]], "A must not be empty"),
        ([[1j]], "A must be real"),
    ],
)
def test_bad_arrays_are_named(value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        checks.as_floats("A", value, 2)


@pytest.mark.parametrize("value", [[[3_000_000_000]], np.array([[3_000_000_000]])])
def test_integers_past_32_bits_keep_their_size(value, float32):
    assert checks.as_floats("A", value, 2)[0, 0] == 3e9


def test_every_public_name_loads_and_no_setting_changes():
    program = """
import jax
before = dict(jax.config.values)
import jaxrl_fluct as jf
jf.sweep
assert callable(jf.sensitivity) and all(hasattr(jf, name) for name in jf.__all__)
assert {name: jax.config.values[name] for name in before} == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
