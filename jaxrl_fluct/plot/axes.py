"""What every plot shares: its axes, colours, legend and shading, and names shown as written."""

import re
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.legend import Legend
from matplotlib.patches import Patch

_ALONE = "alone in its figure"
_TEX_WORDS = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "<": "less", ">": "greater"}


def axes_for(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.figure(layout="constrained").add_subplot(label=_ALONE)
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes or None, got {type(ax).__name__}")
    return ax


def literal(text: Any) -> str:
    """`text` escaped so that Matplotlib shows it as written, never as mathematics or TeX."""
    if mpl.rcParams["text.usetex"]:
        return re.sub(r"[\\^~<>$&%#_{}]", lambda found: _tex(found[0]), str(text))
    return str(text).replace("$", r"\$") if mpl.rcParams["text.parse_math"] else str(text)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], **options: Any) -> Legend | None:
    """Add `(artist, label)` pairs to the legend of `ax`, with the labels shown as written."""
    labelled = _entries(ax) | {literal(label): artist for artist, label in entries}
    has_room = ax.get_label() == _ALONE and len(ax.figure.axes) == 1
    if has_room and not options and mpl.rcParams["legend.loc"] == "best":
        options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    return _made(ax, labelled, **options) if labelled else None


def shared_legend(figure: SubFigure, axes: Sequence[Axes]) -> None:
    """Replace the legends of `axes`, whose colours mean the same, by one below `figure`."""
    labelled = {}
    for ax in axes:
        labelled |= _entries(ax)
        if (own := ax.get_legend()) is not None:
            own.remove()
    if labelled:
        longest = max(map(len, labelled))
        fitting = int(
            figure.bbox.width / figure.dpi * 72 / mpl.rcParams["font.size"] / (5 + 0.6 * longest)
        )
        _made(figure, labelled, loc="outside lower center", ncols=max(1, fitting), frameon=False)


def move_legend_below(ax: Axes, columns: int) -> None:
    """Put the legend of `ax` under its x label, where it hides nothing."""
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "frameon": False}
    legend(ax, [], ncols=columns, fontsize="small", **place)


def _entries(ax: Axes) -> dict[str, Any]:
    made = ax.get_legend()
    if made is None:
        return {}
    return dict(
        zip([text.get_text() for text in made.get_texts()], made.legend_handles, strict=True)
    )


def _made(parent: Axes | SubFigure, labelled: dict[str, Any], **options: Any) -> Legend:
    # Matplotlib can drop a label that starts with an underscore, so the texts are set afterwards.
    made = parent.legend(list(labelled.values()), ["label"] * len(labelled), **options)
    for text, label in zip(made.get_texts(), labelled, strict=True):
        text.set_text(label)
    return made


def cycle_colors() -> list[Any]:
    """The colours of `rcParams["axes.prop_cycle"]`."""
    return mpl.rcParams["axes.prop_cycle"].by_key().get("color", [foreground()])


def colors(count: int) -> list[Any]:
    """`count` colours: the style's cycle if it has enough, or else a ramp of its colour map."""
    cycle = cycle_colors()
    if count <= len(cycle):
        return cycle[:count]
    return list(mpl.colormaps[mpl.rcParams["image.cmap"]](np.linspace(0, 0.9, count)))


def foreground() -> Any:
    """The style's colour for neutral marks, which shows on dark backgrounds too."""
    return mpl.rcParams["text.color"]


def shade(ax: Axes, positions: Any, marked: Any) -> Patch | None:
    """Shade the stretches of the x axis where `marked` holds. Returns one patch, for a legend."""
    positions, marked = np.asarray(positions, float), np.asarray(marked, bool)
    edges = np.concatenate([positions[:1], (positions[1:] + positions[:-1]) / 2, positions[-1:]])
    stretches = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    patches = [
        ax.axvspan(begin, end, color=foreground(), alpha=0.12, linewidth=0, zorder=0)
        for begin, end in edges[stretches].tolist()
    ]
    return patches[0] if patches else None


def _tex(character: str) -> str:
    return rf"\text{_TEX_WORDS[character]}{{}}" if character in _TEX_WORDS else rf"\{character}"
