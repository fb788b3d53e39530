"""The subcommands of `pyanalyzer`."""

from collections.abc import Callable
from typing import Annotated

import typer

from pyanalyzer.cli import analysis, audit, batch, inference, memory, patterns, planning, rewriting, rules


def _add(group: typer.Typer, command: Callable[..., None], name: str | None = None) -> None:
    """Left to itself, Typer cuts the first sentence short in its list of commands."""
    sentence = (command.__doc__ or "").partition(". ")[0].removesuffix(".")
    group.command(name, short_help=f"{sentence}.")(command)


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
    _add(app, command)
rules_app = typer.Typer(
    help="List, test, search, export and run rules.", no_args_is_help=True, rich_markup_mode=None
)
_add(rules_app, rules.list_relations, "list")
for rules_command in (rules.test, rules.search, rules.export, rules.run):
    _add(rules_app, rules_command)
app.add_typer(rules_app, name="rules")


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
