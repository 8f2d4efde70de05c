"""Joining the processes of a cluster, among which the solvers then share their work."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class Launcher(NamedTuple):
    """JAX's name for a launcher, and the variables that it gives each process."""

    name: str
    marker: str
    size: str
    rank: str
    rank_on_host: str


_LAUNCHERS = [
    Launcher(
        "ompi",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_LOCAL_RANK",
    ),
    # Only `srun` sets the marker. A batch script has the other variables, but is one process.
    Launcher("slurm", "SLURM_STEP_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID"),
]


class ReportedElsewhere(Exception):
    """Another process has failed, or failed alike, and is the one to say why."""


@dataclasses.dataclass
class _Membership:
    stopping_together: bool = False


_membership = _Membership()


def join(coordinator: str | None, count: int | None, index: int | None, heartbeat: int) -> None:
    """Join the cluster that the arguments, or else a launcher's variables, describe, if any."""
    launcher = next((each for each in _LAUNCHERS if each.marker in os.environ), None)
    device = None
    if launcher is not None:
        count = int(os.environ.get(launcher.size, 1)) if count is None else count
        index = int(os.environ.get(launcher.rank, 0)) if index is None else index
        device = int(os.environ.get(launcher.rank_on_host, 0))
    if count == 1 or (coordinator, count, index) == (None, None, None):
        return
    if count is None or index is None or (coordinator is None and launcher is None):
        raise ValueError("a cluster needs all of --coordinator, --processes and --process-id")
    if index >= count:
        raise ValueError(f"--process-id must be below --processes, {count}, got {index}")
    host, _, port = (coordinator or "").rpartition(":")
    if coordinator is not None and not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise ValueError(f"--coordinator must be HOST:PORT, got {coordinator!r}")

    import jax

    # That service would swallow the SIGTERM with which a scheduler ends a job.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        count,
        index,
        local_device_ids=None if "JAX_LOCAL_DEVICE_IDS" in os.environ else device,
        # Left to itself, JAX would also look for cloud services.
        cluster_detection_method=launcher.name if launcher and not coordinator else "deactivate",
        # Its default listens on every interface, which a job on one machine does not need.
        coordinator_bind_address=coordinator if host in _LOOPBACK else None,
        heartbeat_timeout_seconds=heartbeat,
    )
    if index > 0:
        # The transport library prints too, and from below Python.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def is_joined() -> bool:
    jax = sys.modules.get("jax")
    return hasattr(jax, "distributed") and jax is not None and jax.distributed.is_initialized()


def is_leader() -> bool:
    """Whether this is the process that prints and writes."""
    return not is_joined() or sys.modules["jax"].process_index() == 0


def others_may_be_working() -> bool:
    return is_joined() and not _membership.stopping_together


@contextlib.contextmanager
def all_or_none() -> Iterator[None]:
    """If the block fails in any process, stop them all, and let the first that failed say why."""
    if not is_joined():
        yield
        return
    import jax
    import numpy as np

    from ..simulation.cluster import from_every_process

    failure = None
    try:
        yield
    except Exception as error:
        failure = error
    failed = np.flatnonzero(from_every_process(np.array(failure is not None)))
    if len(failed):
        _membership.stopping_together = True
        raise failure if failure and failed[0] == jax.process_index() else ReportedElsewhere
