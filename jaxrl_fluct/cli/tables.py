"""Numbers and names in columns."""

import math
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_MOST_ROWS = 16
# A log file has no width to fit.
_UNLIMITED_WIDTH = 10_000


def print_table(title: str, columns: Mapping[str, Sequence[str]]) -> None:
    """Print the cells under each heading. Long tables keep their first and last rows."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    # As `Text`, a name such as `Q[bold]` is never read as markup.
    for place, heading in enumerate(columns):
        table.add_column(Text(heading), justify="right" if place else "left", overflow="fold")
    rows = list(zip(*columns.values(), strict=True))
    if len(rows) > _MOST_ROWS:
        kept = _MOST_ROWS // 2 - 1
        rows[kept:-kept] = [(f"({len(rows) - 2 * kept:,} more)",)]
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    print(f"\n{title}")
    console.print(table)


def number(value: float) -> str:
    return f"{value:#.5g}".removesuffix(".")


def with_error(value: float, error: float) -> str:
    """`1.1931(5)` for 1.1931 ± 0.0005: the error is in units of the last digit."""
    if not (math.isfinite(value) and 1e-7 * abs(value) < error < math.inf):
        return number(value)
    size = max(abs(value), error)
    if not 1e-4 <= size < 1e5 or error >= 9.5:
        exponent = math.floor(math.log10(size))
        return f"{_bracketed(value / 10**exponent, error / 10**exponent)}e{exponent:+03d}"
    return _bracketed(value, error)


def _bracketed(value: float, error: float) -> str:
    digit, _, exponent = f"{error:.0e}".partition("e")
    decimals = max(0, -int(exponent))
    return f"{value:.{decimals}f}({int(digit) * 10 ** max(0, int(exponent))})"
