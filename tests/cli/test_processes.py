"""What only separate processes can show: imports, the cache, signals and clusters on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import jaxrl_fluct as jf
from jaxrl_fluct.experiments.plan import Plan
from jaxrl_fluct.experiments.schema import read_experiment
from tests.experiments.files import write_walk

PATIENCE = 300
ENDLESS = "--runs", "1e9", "--steps", "1e6"
CHECKPOINTED = "--checkpoint", "--checkpoint-seconds", "0"
# Tests that run in the background would pass on their deafness to Ctrl-C.
COMMAND = """
import signal, sys
from jaxrl_fluct.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main())
"""
COUNT_COMPILATIONS = """
import collections, sys, jax
from jaxrl_fluct.cli import main
events = collections.Counter()
def count(event, *args, **kwargs):
    events[event.rpartition("/")[2]] += 1
jax.monitoring.register_event_listener(count)
jax.monitoring.register_event_duration_secs_listener(count)
assert main(sys.argv[1:]) == 0
print(events["backend_compile_duration"] - events["cache_hits"])
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One compilation cache for all these processes, apart from the user's."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def start(tmp_path, home):
    started = []
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "OMPI", "JAX"))}
    inherited |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache"), "JAX_PLATFORMS": "cpu"}

    def launch(*arguments, python=("-c", COMMAND), **variables):
        process = subprocess.Popen(
            [sys.executable, *python, *map(str, arguments)],
            cwd=tmp_path,
            env=inherited | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield launch
    for process in started:
        process.kill()
        process.communicate()


def finish(process):
    output, errors = process.communicate(timeout=PATIENCE)
    return process.returncode, output, errors


def wait_for(path, process):
    deadline = time.monotonic() + PATIENCE
    while not path.exists():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def cluster_flags():
    shared = "--coordinator", f"127.0.0.1:{free_port()}", "--processes", 2
    return [(*shared, "--process-id", index) for index in range(2)]


def assert_same_as_alone(folder, path, **changes):
    alone = Plan(read_experiment(path, changes.items()), path.parent).run()["simulation"]
    written = jf.load(folder / "results.nc")["simulation"]
    np.testing.assert_allclose(written.mean, alone.mean, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(written.var, alone.var, rtol=1e-5)


@pytest.mark.parametrize("arguments", ["--help", "run --help", "list", "show delayed-game"])
def test_looking_around_imports_no_jax(start, arguments):
    python = "-X", "importtime", "-m", "jaxrl_fluct"
    status, _, imports = finish(start(*arguments.split(), python=python))
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert status == 0 and "typer" in modules
    assert not modules & {"jax", "matplotlib", "numpy"}


def test_a_repeated_run_compiles_nothing(start):
    def compilations(*options):
        arguments = "run", "delayed-game", "--overwrite", *options
        status, output, errors = finish(start(*arguments, python=("-c", COUNT_COMPILATIONS)))
        assert (status, errors) == (0, "")
        return int(output.split()[-1])

    assert compilations() > 0
    assert compilations() == 0


def test_ctrl_c_is_clean_and_a_checkpoint_resumes(start, tmp_path):
    path, checkpoint = write_walk(tmp_path), tmp_path / "out" / "checkpoint" / "simulation.npz"
    arguments = "run", path, "--out", "out", "--steps", 50_000, *CHECKPOINTED
    process = start(*arguments)
    wait_for(checkpoint, process)
    process.send_signal(signal.SIGINT)
    status, _, errors = finish(process)
    assert (status, errors.strip()) == (130, "interrupted")
    assert [file for file in (tmp_path / "out").rglob("*") if file.is_file()] == [checkpoint]

    status, _, errors = finish(start(*arguments, "--seed", 1))
    assert status == 1 and "other settings (key)" in errors
    assert finish(start(*arguments))[0] == 0
    assert not checkpoint.parent.exists()
    assert_same_as_alone(tmp_path / "out", path, steps=50_000)


def test_two_processes_started_as_slurm_would_give_the_result_of_one(start, tmp_path):
    path, port = write_walk(tmp_path), free_port()
    job = {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": "2",
        "JAX_COORDINATOR_PORT": str(port),
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
    }
    processes = [
        start("run", path, "--out", f"out{i}", **job, SLURM_PROCID=str(i), SLURM_LOCALID=str(i))
        for i in range(2)
    ]
    first, second = map(finish, processes)
    assert first[0] == 0 and "4,001 runs" in first[1], first
    assert second[:2] == (0, "") and not (tmp_path / "out1").exists()
    assert_same_as_alone(tmp_path / "out0", path)


def test_a_refusal_in_one_process_stops_them_all(start, tmp_path):
    path = write_walk(tmp_path)
    (tmp_path / "results.nc").touch()
    processes = [start("run", path, "--out", ".", *ENDLESS, *own) for own in cluster_flags()]
    first, second = map(finish, processes)
    assert first[0] == 1 and first[2].startswith("error: results.nc already exists")
    assert second == (1, "", "")


def test_a_lost_process_ends_the_job_with_an_error(start, tmp_path):
    arguments = "run", write_walk(tmp_path), "--out", "out", *ENDLESS, *CHECKPOINTED
    processes = [start(*arguments, "--heartbeat", 5, *own) for own in cluster_flags()]
    for index, process in enumerate(processes):
        wait_for(tmp_path / "out" / "checkpoint" / f"simulation.npz.{index}", process)
    processes[1].kill()
    status, _, errors = finish(processes[0])
    assert status != 0 and errors and "Traceback" not in errors
    assert not (tmp_path / "out" / "results.nc").exists()
