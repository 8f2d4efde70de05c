"""`run`: from a checked experiment to its tables and files."""

import contextlib
import shutil
from pathlib import Path
from typing import Any

from ..experiments.plan import Plan
from ..experiments.schema import Experiment
from ..results import save
from . import cluster, report
from .outputs import Outputs

UNRELIABLE = 3
_COSTLY = {"simulation", "sweep"}


def run_experiment(
    experiment: Experiment, path: Path, outputs: Outputs, checkpoint_seconds: float | None
) -> int:
    """Do the work of `experiment`, which was read from `path`. Returns the exit status."""
    leads, results_path = cluster.is_leader(), outputs.folder / "results.nc"
    checkpoints = None if checkpoint_seconds is None else outputs.folder / "checkpoint"
    with cluster.all_or_none():
        if leads:
            outputs.require_writable(results_path, outputs.figure_path("figure"))
        plan = Plan(
            experiment, path.parent, checkpoints, checkpoint_seconds or 0, None if leads else False
        )

    results: dict[str, Any] = {}

    def write_results() -> None:
        settings = experiment.model_dump_json(exclude_none=True)
        attributes = {"experiment": path.stem, "seed": experiment.seed, "settings": settings}
        parts = {k: v.to_xarray() if k == "sensitivity" else v for k, v in results.items()}
        save(results_path, parts, attributes=attributes, overwrite=outputs.overwrite)

    for label, task in plan.tasks.items():
        try:
            results[label] = task()
        except Exception:
            if leads and _COSTLY & results.keys():
                write_results()
                print(f"The {label} failed. What came before it is in {results_path}")
            raise
    if not leads:
        return 0

    write_results()
    if checkpoints is not None:
        _remove_checkpoints(checkpoints)
    is_sound = report.print_report(path.stem, experiment.description, results, plan.coordinates)
    from ..experiments.overview import overview

    figure_path = outputs.write_figure(overview(results, plan.coordinates), "figure")
    print(f"\nWrote {results_path} and {figure_path}")
    return 0 if is_sound else UNRELIABLE


def _remove_checkpoints(folder: Path) -> None:
    for label in _COSTLY:
        for file in [*folder.glob(f"{label}.npz"), *folder.glob(f"{label}.npz.[0-9]*")]:
            file.unlink()
    # SIGKILL can leave the draft of a checkpoint behind.
    for draft in folder.glob(".draft-*"):
        shutil.rmtree(draft)
    with contextlib.suppress(OSError):
        folder.rmdir()
