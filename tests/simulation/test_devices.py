import dataclasses
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxrl_fluct as jf
from jaxrl_fluct.simulation import chunk, layout
from jaxrl_fluct.simulation.eager import EagerDriver
from tests.simulation.models import Walk, paper_game

PROGRAM = """
import sys, jax
path, devices, port, rank = sys.argv[1], *map(int, sys.argv[2:])
jax.config.update("jax_num_cpu_devices", devices)
if port:
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
import jaxrl_fluct as jf
from tests.simulation.test_devices import solve
results = solve()
if rank == 0:
    jf.save(path, results)
"""


def solve():
    grid = {"p": np.linspace(0.1, 0.9, 7)}
    return {
        "runs": jf.simulate(paper_game(delayed=True), 20, 5003, 3, [5, 20], final=True, paths=2600),
        "cells": jf.sweep(Walk, grid, steps=5, runs=50, save_at=[5]),
    }


def start(*args):
    command = [sys.executable, "-c", PROGRAM, *map(str, args)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2])


def test_devices_and_processes_give_the_same_runs(tmp_path, float32):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    jobs = [start(tmp_path / "devices.nc", 4, 0, 0)]
    jobs += [start(tmp_path / "processes.nc", 1, port, rank) for rank in (0, 1)]
    try:
        alone = solve()
        assert [job.wait(240) for job in jobs] == [0, 0, 0]
    finally:
        for job in jobs:
            job.kill()
    for name in ("devices.nc", "processes.nc"):
        shared = jf.load(tmp_path / name)
        for field in ("final", "paths", "mean", "cov", "cov_se"):
            got, expected = (getattr(results["runs"], field) for results in (shared, alone))
            np.testing.assert_allclose(got, expected, atol=3e-7)
        np.testing.assert_allclose(shared["cells"]["var"], alone["cells"]["var"], rtol=1e-5)


@pytest.fixture
def gpu_layout(monkeypatch):
    """The layout that a GPU would get, on whatever device runs the tests."""
    module = sys.modules[jf.simulate.__module__]

    def for_gpu(shapes, runs, platform, tile):
        return layout.choose_layout(shapes, runs, "gpu", tile)

    return lambda: monkeypatch.setattr(module, "choose_layout", for_gpu)


def test_the_gpu_layout_gives_the_same_runs(gpu_layout, float32):
    def final():
        return jf.simulate(paper_game(delayed=True), 21, 1500, 7, [21], final=True).final

    on_cpu = final()
    gpu_layout()
    np.testing.assert_allclose(final(), on_cpu, atol=1e-6)


def test_both_drivers_and_gradients_lower_for_cuda(gpu_layout, monkeypatch, float32):
    gpu_layout()
    model, modules = paper_game(delayed=True), []

    def lower(function, *args):
        return jax.export.export(jax.jit(function), platforms=["cuda"])(*args).mlir_module()

    def lower_instead(driver, *_):
        def work(first, end):
            opened = chunk.open_chunk(driver.job, driver.saves, 0, first, np.int32(5))
            return jax.tree.leaves(chunk.advance_chunk(driver.job, driver.saves, 0, end, opened))

        assert dataclasses.astuple(driver.job.layout)[1:] == (2**20, 2**20, False, 8)
        modules.append(lower(work, np.uint32(0), np.int32(100)))
        raise InterruptedError

    monkeypatch.setattr(EagerDriver, "run", lower_instead)
    with pytest.raises(InterruptedError):
        jf.simulate(model, 100, 10**7)
    spread = lambda t: jf.simulate(paper_game(0.1, t), 100, 10**7).cov.sum()  # noqa: E731
    modules.append(lower(jax.value_and_grad(spread), 1.0))
    for module in modules:
        products = re.findall(r"stablehlo.dot_general.*", module)
        assert products and all("HIGHEST" in product for product in products)
        assert "custom_call" not in module


@pytest.fixture
def interruptible():
    """A job started in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_long_work_and_progress_is_shown(capsys, interruptible):
    jf.simulate(Walk(0.5), 10, 100, save_at=[10], progress=True)
    assert "100%" in capsys.readouterr().err
    before = set(threading.enumerate())
    interrupt = threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT])
    interrupt.start()
    with pytest.raises(KeyboardInterrupt):
        jf.simulate(Walk(0.5), 2e9, 100, save_at=[10])
    interrupt.join()
    assert set(threading.enumerate()) <= before
