"""A progress bar for work that turns out to be long."""

import contextlib
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 2.0


@contextlib.contextmanager
def progress_bar(label: str, show: bool | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the finished fraction.

    With `show=None` the bar appears after two seconds, on a terminal or in a notebook.
    """
    due, bar = time.monotonic() + (0 if show else _QUIET_SECONDS), None

    with contextlib.ExitStack() as stack:

        def report(fraction: float) -> None:
            nonlocal bar
            if bar is None and show is not False and time.monotonic() >= due:
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                visible = show or console.is_terminal or console.is_jupyter
                bar = Progress(console=console, transient=not show, disable=not visible)
                stack.enter_context(bar).add_task(label, total=1)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=fraction)

        yield report
