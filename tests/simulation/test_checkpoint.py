import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxrl_fluct as jf
from jaxrl_fluct.simulation import eager
from jaxrl_fluct.simulation.checkpoint import Checkpoint, fingerprint
from tests.simulation.models import StoppedWalk, Walk, paper_game

pytestmark = pytest.mark.usefixtures("float32")


def simulation(path=None, p=0.05, **changes):
    settings = {"model": StoppedWalk(p), "steps": 40, "runs": 70_001, "save_at": [9, 40]}
    return jf.simulate(**settings | changes, paths=3, checkpoint=path, checkpoint_seconds=0)


def sweep(path=None, **changes):
    settings = {"grid": {"p": np.linspace(0, 1, 600)}, "steps": 3, "runs": 16, "save_at": [3]}
    return jf.sweep(Walk, **settings | changes, checkpoint=path, checkpoint_seconds=0).to_dict()


@pytest.mark.parametrize("work", [simulation, sweep])
def test_work_that_keeps_being_interrupted_ends_with_the_same_result(work, tmp_path, monkeypatch):
    expected, write, attempts = work(), Checkpoint.write, 0

    def write_then_die(*args, **options):
        write(*args, **options)
        writes.append(1)
        if len(writes) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "write", write_then_die)
    monkeypatch.setattr(eager, "_WINDOW_SECONDS", 1e-9)
    monkeypatch.setattr(eager, "_FIRST_WINDOW_WORK", 30 * 16384 * 5)
    result = None
    while result is None and attempts < 200:
        attempts, writes = attempts + 1, []
        try:
            result = work(tmp_path / "work.npz")
        except KeyboardInterrupt:
            continue
    assert 3 < attempts < 200
    np.testing.assert_equal(
        jax.tree.leaves(jax.device_get(result)), jax.tree.leaves(jax.device_get(expected))
    )


@pytest.mark.parametrize(
    ("changes", "named"),
    [({"key": 1}, "key"), ({"p": 0.06}, "model"), ({"runs": 70_002}, "runs")],
)
def test_other_settings_are_refused_by_name(changes, named, tmp_path):
    path = tmp_path / "work.npz"
    simulation(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=rf"work.npz was written with other settings \({named}\)"):
        simulation(path, **changes)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-9999] + b"\xff" * 8 + b[-9991:]],
)
def test_a_damaged_checkpoint_is_refused_and_left_alone(damage, tmp_path):
    path = tmp_path / "work.npz"
    simulation(path)
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"work\.npz is damaged"):
        simulation(path)
    assert path.read_bytes() == damaged


def test_fingerprints_see_numbers_options_and_what_functions_hold():
    def cooling(rate):
        return paper_game(temperature=lambda t: 1 / (1 + rate * t))

    models = [paper_game(), paper_game(0.2), paper_game(delayed=True), cooling(0.1), cooling(0.2)]
    models += [paper_game(temperature=eval("lambda t: level", {"level": x})) for x in (1.0, 2.0)]
    assert len(set(map(fingerprint, models))) == len(models)
    assert fingerprint(cooling(0.1)) == fingerprint(cooling(0.1))


def test_a_checkpoint_of_format_one_still_resumes(tmp_path):
    path = shutil.copy(Path(__file__).with_name("format-1.npz"), tmp_path)
    resumed, fresh = (jf.simulate(Walk(0.3), 9, 40_000, 0, [9], checkpoint=p) for p in (path, None))
    np.testing.assert_allclose(resumed.mean, fresh.mean, rtol=1e-6)
    np.testing.assert_allclose(resumed.var, fresh.var, rtol=1e-5)
