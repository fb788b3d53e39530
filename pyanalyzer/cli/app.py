"""The list of commands. A new command is a file in this package and an entry here."""

from collections.abc import Callable
from typing import Annotated

import typer

from pyanalyzer.cli.analyze import analyze
from pyanalyzer.cli.audit import audit
from pyanalyzer.cli.batch import batch
from pyanalyzer.cli.check import check
from pyanalyzer.cli.diff import diff
from pyanalyzer.cli.facts import facts
from pyanalyzer.cli.fit import fit
from pyanalyzer.cli.infer import infer
from pyanalyzer.cli.lint import lint
from pyanalyzer.cli.match import match
from pyanalyzer.cli.output import text
from pyanalyzer.cli.plan import plan
from pyanalyzer.cli.prune import prune
from pyanalyzer.cli.query import query
from pyanalyzer.cli.reuse import reuse
from pyanalyzer.cli.rewrite import rewrite
from pyanalyzer.cli.rules.export import export
from pyanalyzer.cli.rules.listing import list_relations
from pyanalyzer.cli.rules.run import run
from pyanalyzer.cli.rules.search import search
from pyanalyzer.cli.rules.test import test
from pyanalyzer.cli.simplify import simplify
from pyanalyzer.cli.why import why

# Both are in the order of --help.
_COMMANDS = (
    analyze,
    facts,
    query,
    why,
    prune,
    simplify,
    infer,
    reuse,
    plan,
    check,
    fit,
    match,
    rewrite,
    diff,
    batch,
    lint,
    audit,
)
_RULES_COMMANDS: dict[str, Callable[..., None]] = {
    "list": list_relations,
    "test": test,
    "search": search,
    "export": export,
    "run": run,
}


def _add_command(group: typer.Typer, name: str, command: Callable[..., None]) -> None:
    """Add a command with its whole first sentence as its short help, which Typer would cut short."""
    first_sentence, _, _ = (command.__doc__ or "").partition(". ")
    group.command(name, short_help=first_sentence.removesuffix(".") + ".")(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        text.print_lines([f"pyanalyzer {version('pyanalyzer')}"])
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Declare the options that come before a command."""


def _build_app() -> typer.Typer:
    root = typer.Typer(
        help="Analyze and rewrite machine-learning computation graphs with Datalog rules.",
        callback=_global_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in _COMMANDS:
        _add_command(root, command.__name__, command)
    rules = typer.Typer(
        help="List, test, search, export and run rules.", no_args_is_help=True, rich_markup_mode=None
    )
    for name, subcommand in _RULES_COMMANDS.items():
        _add_command(rules, name, subcommand)
    root.add_typer(rules, name="rules")
    return root


app = _build_app()
