"""What a driver returns: everything known of some consecutive runs, after their last step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Bool, Float, PyTree

from . import statistics
from .kernel import Record, Run

# This many runs keep their final params, for the check on rounding.
PROBED_RUNS = 8


class Keep(NamedTuple):
    """Which per-run values to keep: the first `samples` runs' coordinates, and all final params."""

    samples: int
    final: bool


class Summary(NamedTuple):
    """Sums and soundness at each saved step."""

    sums: statistics.Sums
    finite: Bool[Array, " S"]
    valid: Bool[Array, " S"]

    def merged(self, later: "Summary") -> "Summary":
        sums = statistics.merged(self.sums, later.sums)
        return Summary(sums, self.finite & later.finite, self.valid & later.valid)


class PerRun(NamedTuple):
    """Values with runs on their first axis. `samples` and `params` may cover only the first few."""

    samples: Array
    params: PyTree
    average: Array | None
    stopped_at: Array | None
    passed_at: Array | None

    @property
    def probed(self) -> PyTree:
        """The final params of the first few runs."""
        return jax.tree.map(lambda leaf: leaf[:PROBED_RUNS], self.params)

    def trimmed(self, keep: Keep, first: int, count: int) -> "PerRun":
        """What `keep` wants of these values, which begin at run `first` and cover `count` runs."""

        def leading(tree: PyTree, limit: int) -> PyTree:
            return jax.tree.map(lambda leaf: leaf[: max(0, min(count, limit - first))], tree)

        everyone = first + count
        params = leading(self.params, everyone if keep.final else PROBED_RUNS)
        return PerRun(leading(self.samples, keep.samples), params, *leading(self[2:], everyone))


class Totals(NamedTuple):
    """A whole ensemble. `guard` is the zero from `refuse_biased_gradients`, under a trace."""

    summary: Summary
    per_run: PerRun
    steps_lost: Bool[Array, ""] | bool
    guard: Float[Array, ""] | None


def split_records(records: Record, runs: Run, run_axis: int) -> tuple[Summary, PerRun]:
    """The summary and the per-run values of finished runs, from NumPy or JAX arrays."""
    xp = records.samples.__array_namespace__()
    average = None if runs.average is None else runs.average[0]
    values = runs.params, average, runs.stopped_at, runs.passed_at
    values = jax.tree.map(lambda leaf: xp.moveaxis(leaf, run_axis, 0), values)
    return Summary(*records[:3]), PerRun(xp.moveaxis(records.samples, -1, 0), *values)


def joined(parts: Sequence[PerRun], xp: Any) -> PerRun:
    """Consecutive groups of runs as one."""
    return jax.tree.map(lambda *leaves: xp.concatenate(leaves), *parts)
