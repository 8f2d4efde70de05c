"""Refusing a request that cannot fit in memory, before any work is done."""

import psutil

from ..model.survey import Survey
from ..results.base import MAX_COVARIANCE_SIZE
from .kernel import Job
from .totals import Keep

# Per-run values exist in pieces, joined, and as the result.
_COPIES = 3


def require_room(job: Job, shapes: Survey, saves: int, runs: int, keep: Keep, workers: int) -> None:
    """Raise `MemoryError`, naming the largest need, if the request exceeds this machine."""
    size, width = len(job.coordinates.names), job.coordinates.dtype.itemsize
    per_save = 3 * size * (size if size <= MAX_COVARIANCE_SIZE else 1) + 8 * size
    counters = shapes.stops + (job.event is not None)
    needs = {
        "save fewer steps, or use a smaller observable": saves * per_save * (64 + 16 * workers),
        "keep fewer paths, or save fewer steps": _COPIES * keep.samples * saves * size * width,
        "use fewer runs, or final=False": _COPIES * keep.final * runs * shapes.size * width,
        "use fewer runs, or no average_from": (
            _COPIES * (job.average_from is not None) * runs * size * width
        ),
        "use fewer runs, since each keeps its stopping or passage time": _COPIES
        * counters
        * runs
        * 4,
        "use a smaller model or tile": 4 * workers * job.layout.capacity * shapes.size * width,
    }
    require_memory(needs)


def require_memory(needs: dict[str, int]) -> None:
    """Raise if the bytes in `needs`, which is keyed by the way to reduce each, cannot fit."""
    needed, installed = sum(needs.values()), psutil.virtual_memory().total
    if needed > installed:
        raise MemoryError(
            f"this needs about {needed / 2**30:,.0f} GiB, but the machine has "
            f"{installed / 2**30:,.0f} GiB; {max(needs, key=needs.__getitem__)}"
        )
