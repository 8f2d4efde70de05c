"""Memory, SIGKILL and processes: `python -m benchmarks.scale [memory] [kills] [processes]`.

Each measurement runs in processes of its own. Linux only.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import jaxrl_fluct as jf

from .models import delayed_game

PRELUDE = """
import json, os, resource, time, warnings
warnings.simplefilter("ignore")
{before}
import numpy as np
import jaxrl_fluct as jf
from benchmarks.models import delayed_game
"""


def launch(code, before=""):
    command = [sys.executable, "-c", PRELUDE.format(before=before) + code]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def answer(process):
    return json.loads(process.communicate()[0].splitlines()[-1])


def memory():
    for runs, steps, saves in [(1e5, 100, None), (1e7, 100, None), (1e3, 1e6, None), (1e8, 6, [6])]:
        code = f"""
start = time.perf_counter()
r = jf.simulate(delayed_game(), {steps}, {runs}, save_at={saves})
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
arrays = [x[-1].ravel().tolist() for x in (r.mean, r.mean_se, r.cov, r.cov_se)]
print(json.dumps([peak, time.perf_counter() - start, *arrays]))"""
        # What the compiler leaves in the heap moves a peak by 30 MB either way, so take a median.
        megabytes, seconds, *moments = sorted(answer(launch(code)) for _ in range(5))[2]
        print(f"{runs:11,.0f} runs of {steps:9,.0f} steps: {megabytes:.0f} MB, {seconds:.1f} s")
    with jax.enable_x64(True):
        exact = jf.predict(delayed_game(), 6, jf.Exact(), [6])
    mean, mean_se, cov, cov_se = map(np.array, moments)
    scores = (mean - np.ravel(exact.mean)) / mean_se, (cov - np.ravel(exact.cov)) / cov_se
    print(
        "largest distances from Exact(), in standard errors:",
        *(f"{abs(z).max():.2f}" for z in scores),
    )


def kills(count=10):
    jobs = {
        "simulation": "jf.simulate(delayed_game(), 4000, 1e6, 0, [9, 4000], paths=3, **options)",
        "sweep": 'jf.sweep(delayed_game, {"temperature": np.linspace(0.5, 2, 1000)}, '
        "steps=1000, runs=4096, save_at=[1000], **options)",
    }
    rng = np.random.default_rng(0)
    for name, job in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            whole, resumed, file = (Path(folder, name) for name in ("a.nc", "b.nc", "work.npz"))
            launch(f"options = {{}}\njf.save({str(whole)!r}, {job})").wait()
            options = {"checkpoint": str(file), "checkpoint_seconds": 0.02}
            code, killed = f"options = {options}\njf.save({str(resumed)!r}, {job})", 0
            while not resumed.exists():
                process, seen = launch(code), modified(file)
                # The clock starts at the first write, so that no kill falls in compilation.
                while killed < count and modified(file) == seen and process.poll() is None:
                    time.sleep(0.01)
                if killed < count:
                    time.sleep(rng.uniform(0, 0.6))
                    process.kill()
                status = process.wait()
                killed += status == -9
                if status > 0:
                    sys.exit(f"the {name} failed")
            a, b = (x if name == "sweep" else x.to_xarray() for x in map(jf.load, (whole, resumed)))
            print(f"{name}: killed {killed} times; identical result: {a.identical(b)}")


def modified(path):
    return path.stat().st_mtime_ns if path.exists() else None


def processes():
    code = """
times = []
for _ in range(4):
    start = time.perf_counter()
    jf.simulate(delayed_game(), 1000, 2**19, save_at=[1000])
    times.append(time.perf_counter() - start)
print(min(times[1:]))"""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    on_core = "os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[{}]])\n".format
    join = "import jax\njax.distributed.initialize({0!r}, 2, {1}, coordinator_bind_address={0!r})"
    alone = answer(launch(code, on_core(0)))
    pair = [launch(code, on_core(rank) + join.format(address, rank)) for rank in (0, 1)]
    together = max(map(answer, pair))
    print(f"one process {alone:.2f} s, two {together:.2f} s: {alone / together:.2f}x")


if __name__ == "__main__":
    for study in (memory, kills, processes):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
