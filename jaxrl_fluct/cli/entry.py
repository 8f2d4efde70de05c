"""The command's outermost layer: exit statuses, one-line errors and interruption."""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from . import cluster
from .commands import app

FAILED, INTERRUPTED = 1, 130
_EXPLAINED = (ValueError, TypeError, OSError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # Collecting JAX's many objects at exit would take longer than a small simulation.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _interruptible(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = app(arguments, prog_name="jaxrl-fluct", standalone_mode=False) or 0
    except KeyboardInterrupt:
        status = INTERRUPTED
    except cluster.ReportedElsewhere:
        status = FAILED
    except Exception as error:
        if "--traceback" in arguments:
            traceback.print_exc()
        _say(f"error: {describe(error)}")
        status = getattr(error, "exit_code", FAILED)
    if status == INTERRUPTED:
        _say("interrupted")
    if status in (FAILED, INTERRUPTED) and cluster.others_may_be_working():
        # An orderly exit would wait for the other processes, which are waiting for this one.
        sys.stdout.flush()
        os._exit(status)
    return status


def describe(error: BaseException) -> str:
    """`error` in one line, with the place in a user's Python file if it arose there."""
    text = getattr(error, "format_message", error.__str__)()
    text = text.strip().partition("\n")[0]
    is_ours = type(error).__module__.startswith(("jaxrl_fluct", "typer", "click"))
    if not (is_ours or isinstance(error, _EXPLAINED)):
        text = f"{type(error).__name__}: {text}"
    return text + _place(error)


def _place(error: BaseException | None) -> str:
    while error is not None:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_globals.get("__name__", "").startswith("_experiment_"):
                return f" ({Path(frame.f_code.co_filename).name}, line {line})"
        error = error.__cause__
    return ""


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """Let Ctrl-C, and the SIGTERM of a job scheduler, unwind the stack so that drafts go."""

    def on_unraisable(report: Any) -> None:
        if report.exc_type is not KeyboardInterrupt:
            return earlier_hook(report)
        # Python drops an interruption that lands in JAX's garbage-collection callback.
        threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()

    earlier_hook, sys.unraisablehook = sys.unraisablehook, on_unraisable
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
        sys.unraisablehook = earlier_hook


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    if cluster.is_leader():
        _say(f"warning: {' '.join(str(message).split())}")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
