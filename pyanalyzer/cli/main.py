"""The entry point of `pyanalyzer`, which turns signals and errors into exit statuses.

The rest is imported inside the functions, so that Ctrl-C during those imports is handled too.
"""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING

from pyanalyzer.errors import AnalyzerError

if TYPE_CHECKING:
    from typer import Typer

_SIGNAL_STATUS = 128
"""Shells report a process that a signal ended as this plus the signal's number."""


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    # Leaving by an exception lets every `finally` remove its scratch files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(_SIGNAL_STATUS + number))
    gc.disable()  # a command is short, and the collector would scan its rows again and again
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from pyanalyzer.cli.output.standard_output import name_standard_output

        name_standard_output()
        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt as error:
        sys.exit(_report_error(error))
    finally:
        gc.freeze()  # or Python would take every object apart as it exits
        if signal.getsignal(signal.SIGINT) == signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Python's own shutdown would print a traceback


def run(arguments: Sequence[str]) -> int:
    """Run one command in this process, and return its exit status."""
    try:
        with warnings.catch_warnings():
            return _run(arguments)
    except (KeyboardInterrupt, Exception) as error:
        return _report_error(error)


def _run(arguments: Sequence[str]) -> int:
    from pyanalyzer.cli.app import app
    from pyanalyzer.cli.output import progress, text

    warnings.showwarning = lambda message, *_: text.tell(str(message))
    try:
        with progress.shown():
            _narrowed(app, arguments)(list(arguments), prog_name="pyanalyzer")
    except SystemExit as leaving:
        if isinstance(leaving.__context__, BrokenPipeError):  # Typer makes that status 1, which means no
            raise leaving.__context__ from None
        return int(leaving.code or 0)
    finally:
        sys.stdout.flush()
    return 0


def _narrowed(app: "Typer", arguments: Sequence[str]) -> "Typer":
    """Leave out all commands but the one that is named, since Typer would prepare the options of each."""
    named = [command for command in app.registered_commands if command.name in arguments[:1]]
    if not named:
        return app
    narrowed = copy(app)
    narrowed.registered_commands, narrowed.registered_groups = named, []
    return narrowed


def _report_error(error: BaseException) -> int:
    """Say what went wrong, and return the exit status for it."""
    from pyanalyzer.util.messages import one_line, paragraph, printable

    if _is_interrupt(error):
        return _SIGNAL_STATUS + signal.SIGINT
    if isinstance(error, BrokenPipeError):
        # Python flushes standard output as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SIGNAL_STATUS + signal.SIGPIPE
    if isinstance(error, AnalyzerError):
        print(f"pyanalyzer: {printable(error)}", file=sys.stderr)
        for note in getattr(error, "__notes__", ()):  # such as the proof of a refusal
            print(paragraph(note.split("\n")), file=sys.stderr)
        return error.exit_status
    if isinstance(error, OSError):
        print(f"pyanalyzer: {printable(one_line(error))}", file=sys.stderr)
    else:
        sys.excepthook(type(error), error, error.__traceback__)
    return AnalyzerError.exit_status


def _is_interrupt(error: BaseException | None) -> bool:
    """Say whether Ctrl-C caused an error. A library that is interrupted as it loads raises its own."""
    while error is not None:
        if isinstance(error, KeyboardInterrupt):
            return True
        error = error.__context__
    return False
