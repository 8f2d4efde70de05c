"""What every plot shares: its axes, colours, legend and shading, and names shown as written."""

import re
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.patches import Patch

_TEX_WORDS = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "<": "less", ">": "greater"}


def axes_for(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.subplots(layout="constrained")[1]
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
    earlier = ax.get_legend()
    labelled: dict[str, Any] = {}
    if earlier is not None:
        texts = [text.get_text() for text in earlier.get_texts()]
        labelled = dict(zip(texts, earlier.legend_handles, strict=True))
    labelled |= {literal(label): artist for artist, label in entries}
    if not labelled:
        return None
    # Matplotlib can drop a label that starts with an underscore, so the texts are set afterwards.
    options = {"ncols": 1 + (len(labelled) > 6), **options}
    made = ax.legend(list(labelled.values()), ["label"] * len(labelled), **options)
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
        ax.axvspan(edges[begin], edges[end], color=foreground(), alpha=0.12, linewidth=0, zorder=0)
        for begin, end in stretches
    ]
    return patches[0] if patches else None


def _tex(character: str) -> str:
    return rf"\text{_TEX_WORDS[character]}{{}}" if character in _TEX_WORDS else rf"\{character}"
