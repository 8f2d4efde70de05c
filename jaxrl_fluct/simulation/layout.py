"""How runs are grouped for a device. Everything that suits only the CPU is decided here."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal

import jax

from ..model.survey import Survey
from . import fusion
from .lanes import MOST_LANE_ENTRIES, over_lanes

# A CPU tile stays in the first-level cache, and a chunk of them in the second.
_CPU_TILE_ENTRIES = 2**12
_CPU_CHUNK_ENTRIES = 2**19
_WIDEST_CPU_TILE = 512
_NARROWEST_CPU_TILE = 128
_LARGEST_CPU_CHUNK = 16384
# Tables are read a run at a time, so more than one vector of runs only crowds the cache.
_TABLE_TILE = 8
# A GPU launches each step from the host, so it needs wide tiles and several steps per launch.
_GPU_TILE_ENTRIES = 2**24
_WIDEST_GPU_TILE = 2**20
_GPU_UNROLL = 8


@dataclasses.dataclass(frozen=True)
class Layout:
    """A tile of `width` runs takes many steps together; a chunk of `capacity` is summarised.

    The `mode` is "lanes" for small models (runs on the last axis), "vmap" for large ones (runs
    first), and "tables" for large ones of which a step reads and writes little (runs first, but
    in lanes within a step).
    """

    mode: Literal["lanes", "vmap", "tables"]
    width: int
    capacity: int
    on_cpu: bool
    unroll: int = 1

    @property
    def run_axis(self) -> int:
        return -1 if self.mode == "lanes" else 0

    @property
    def pin(self) -> fusion.Pin:
        return fusion.pin if self.on_cpu and self.mode != "vmap" else fusion.unpinned

    def over_runs(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` of one run, applied to many."""
        return over_lanes(function, self.pin) if self.mode == "lanes" else jax.vmap(function)

    def over_steps(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`over_runs` for the step itself."""
        if self.mode == "tables":
            return over_lanes(function, self.pin, self.run_axis)
        return self.over_runs(function)

    def fitted_to(self, runs: int) -> "Layout":
        """The layout with as many tiles, and as little padding as whole vectors allow."""
        needed = math.ceil(runs / math.ceil(runs / self.width))
        return dataclasses.replace(self, width=min(self.width, 16 * math.ceil(needed / 16)))

    def for_tables(self) -> "Layout":
        return Layout("tables", _TABLE_TILE, max(self.capacity, _TABLE_TILE), self.on_cpu)


def choose_layout(shapes: Survey, runs: int, platform: str, tile: int | None = None) -> Layout:
    """The layout for one worker's `runs`. Sizes are rounded, so that few shapes are compiled."""
    carried = sum(leaf.size for leaf in jax.tree.leaves((shapes.params, shapes.state)))
    entries = carried + sum(site.size for site in shapes.step_sites)
    mode = "lanes" if carried <= MOST_LANE_ENTRIES else "vmap"
    enough = max(16 if mode == "lanes" else 1, 4 ** math.ceil(math.log2(runs) / 2))
    if platform != "cpu":
        width = tile or min(_fitting(_GPU_TILE_ENTRIES, entries), _WIDEST_GPU_TILE, enough)
        return Layout(
            mode, width, width, on_cpu=False, unroll=_GPU_UNROLL if mode == "lanes" else 1
        )
    capacity = min(_fitting(_CPU_CHUNK_ENTRIES, entries), _LARGEST_CPU_CHUNK, enough)
    # Narrow tiles waste less on runs that have stopped.
    widest = _WIDEST_CPU_TILE // 2 if shapes.stops else _WIDEST_CPU_TILE
    width = tile or min(
        max(_fitting(_CPU_TILE_ENTRIES, entries), _NARROWEST_CPU_TILE), widest, capacity
    )
    return Layout(mode, width, width * math.ceil(capacity / width), on_cpu=True)


def _fitting(budget: int, entries: int) -> int:
    """The largest power of two that fits, and at least one."""
    return 1 << max((budget // entries).bit_length() - 1, 0)
