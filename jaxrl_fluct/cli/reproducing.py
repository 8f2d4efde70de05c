"""`reproduce`: drawing the papers' figures into a folder."""

from collections.abc import Callable, Sequence

from matplotlib.figure import Figure

from ..experiments import closure_figures
from ..experiments.spelling import unknown
from .outputs import Outputs


def _ruin_figure() -> Figure:
    from ..experiments.ruin_figure import ruin_figure

    return ruin_figure()


_FIGURES: dict[str, Callable[[], Figure]] = {
    "1b": closure_figures.figure_1b,
    "2": closure_figures.figure_2,
    "3": closure_figures.figure_3,
    "4": closure_figures.figure_4,
    "5": closure_figures.figure_5,
    "6": closure_figures.figure_6,
    "ruin": _ruin_figure,
}


def reproduce_figures(names: Sequence[str], outputs: Outputs) -> None:
    """Write the figures called `names`, or all of them."""
    for name in names:
        if name not in _FIGURES:
            raise unknown("figure", name, _FIGURES)
    files = {f"figure-{name}": _FIGURES[name] for name in names or _FIGURES}
    outputs.require_writable(*map(outputs.figure_path, files))
    for file, draw in files.items():
        print(f"Wrote {outputs.write_figure(draw(), file)}", flush=True)
