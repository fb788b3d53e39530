"""The `pyanalyzer` process: how signals and errors become exit statuses.

It imports the rest late, since Ctrl-C may fall into those imports.
"""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from pyanalyzer.errors import AnalyzerError


def main() -> None:
    # Leaving by an exception lets every `finally` remove its scratch files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    gc.disable()  # a command is short, and the collector would scan its rows again and again
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from pyanalyzer.cli.standard_output import name_standard_output

        name_standard_output()
        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt as error:
        sys.exit(_reported(error))
    finally:
        if signal.getsignal(signal.SIGINT) == signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Python's own shutdown would print a traceback


def run(arguments: Sequence[str]) -> int:
    """Run one command in this process, and return its exit status."""
    try:
        with warnings.catch_warnings():
            return _run(arguments)
    except (KeyboardInterrupt, Exception) as error:
        return _reported(error)


def _run(arguments: Sequence[str]) -> int:
    from pyanalyzer.cli import display, progress
    from pyanalyzer.cli.app import app

    warnings.showwarning = lambda message, *_: display.tell(str(message))
    try:
        with progress.shown():
            app(list(arguments), prog_name="pyanalyzer")
    except SystemExit as leaving:
        if isinstance(leaving.__context__, BrokenPipeError):  # Typer makes that status 1, which means no
            raise leaving.__context__ from None
        return int(leaving.code or 0)
    finally:
        sys.stdout.flush()
    return 0


def _reported(error: BaseException) -> int:
    """Say what went wrong, and give the status."""
    from pyanalyzer.util.messages import one_line, printable

    if _is_interrupt(error):
        return 128 + signal.SIGINT
    if isinstance(error, BrokenPipeError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    if isinstance(error, AnalyzerError):
        print(f"pyanalyzer: {printable(error)}", file=sys.stderr)
        return error.exit_status
    if isinstance(error, OSError):
        print(f"pyanalyzer: {printable(one_line(error))}", file=sys.stderr)
    else:
        sys.excepthook(type(error), error, error.__traceback__)
    return AnalyzerError.exit_status


def _is_interrupt(error: BaseException | None) -> bool:
    """A library that is interrupted while it loads raises an error of its own."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__context__))
