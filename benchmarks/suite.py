"""Times every feature, and writes the table and chart of docs/performance.md.

`python -m benchmarks.suite [WORD ...]`. Words select features, and then nothing is written.
"""

import multiprocessing
import os
import re
import resource
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .features import FEATURES
from .timing import once, race

DOCS = Path(__file__).parents[1] / "docs"
LEVELS = "small", "usual", "ten times"
HEADER = """\
| Feature | Size | Cold (s) | Warm (s) | Peak (MB) | Baseline | Baseline (s) | Speed-up |
|---|---|--:|--:|--:|---|--:|--:|"""


def measure(feature, level):
    """Run in a new process, so that the first call is cold and the peak memory is its own."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as cache:
        # JAX is already imported here, so this reaches only the command's processes.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        entry = FEATURES[feature](level)
        cold = once(entry.ours)
        children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        is_spawned = feature in ("command", "import")
        peak = children if is_spawned else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        once(entry.baseline)
        times = race({"ours": entry.ours, "baseline": entry.baseline}, 1 if cold > 10 else 2)
    warm, baseline = min(times["ours"]), entry.scale * min(times["baseline"])
    return entry.size, cold, warm, peak / 1024, entry.rival, baseline


def row(feature, size, cold, warm, peak, rival, baseline):
    ratio = baseline / warm
    return (
        f"| {feature} | {size} | {cold:.1f} | {warm:.3g} | {peak:.0f} | {rival} | {baseline:.3g} "
        f"| {f'{ratio:,.0f}' if ratio >= 20 else f'{ratio:.2g}'}x |"
    )


def draw(measured):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(7.5, 5), layout="constrained")
    for level, (label, marker) in enumerate(zip(LEVELS, "osD", strict=True)):
        ratios = [measured[name, level][5] / measured[name, level][2] for name in FEATURES]
        ax.plot(ratios, range(len(FEATURES)), marker, label=label, alpha=0.85)
    names = [f"{name} (against {measured[name, 0][4]})" for name in FEATURES]
    ax.set_yticks(range(len(FEATURES)), names, fontsize="small")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="baseline time / our warm time", ylim=(len(FEATURES) - 0.5, -0.5))
    ax.grid(alpha=0.3)
    ax.legend(title="size", loc="lower right")
    figure.savefig(DOCS / "images" / "performance.png", dpi=110)


if __name__ == "__main__":
    words, measured, lines = sys.argv[1:], {}, [HEADER]
    chosen = [name for name in FEATURES if not words or any(word in name for word in words)]
    print(HEADER)
    for key in ((name, level) for name in chosen for level in range(len(LEVELS))):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured[key] = pool.submit(measure, *key).result()
        lines.append(row(key[0], *measured[key]))
        print(lines[-1], flush=True)
    if not words:
        page, table = DOCS / "performance.md", "\n".join(lines) + "\n"
        page.write_text(re.sub(r"(?m)^\| Feature \|.*\n(\|.*\n)*", table, page.read_text()))
        draw(measured)
