"""The `pyanalyzer` command: its subcommands, and how errors become exit statuses."""

import gc
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from pyanalyzer.cli import analysis, audit, batch, inference, memory, patterns, planning, rewriting, rules
from pyanalyzer.errors import AnalyzerError
from pyanalyzer.texts import one_line, printable

app = typer.Typer(
    help="Analyze and rewrite machine-learning computation graphs with Datalog rules.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    analysis.analyze,
    analysis.facts,
    analysis.query,
    analysis.why,
    rewriting.prune,
    inference.infer,
    memory.reuse,
    planning.plan,
    memory.check,
    patterns.match,
    patterns.rewrite,
    batch.batch,
    audit.audit,
):
    app.command()(command)
app.add_typer(rules.app, name="rules")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pyanalyzer {version('pyanalyzer')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Leaving by an exception lets every `finally` remove its scratch files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    gc.disable()  # a command is short, and the collector would scan its rows again and again
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="pyanalyzer")
        finally:
            sys.stdout.flush()
    except AnalyzerError as error:
        _fail(str(error), error.exit_status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        _fail(one_line(error), AnalyzerError.exit_status)
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(AnalyzerError.exit_status)


def _fail(message: str, status: int) -> NoReturn:
    print(f"pyanalyzer: {printable(message)}", file=sys.stderr)
    sys.exit(status)
