"""The `rules list` command."""

from typing import Annotated

from typer import Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.output import text
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS


def list_relations(
    rules: common.Rules = None,
    profile: common.Profile = "default",
    operators: common.Operators = FORMATS.default.name,
    markdown: Annotated[bool, Option("--markdown", help="Print a reference page.")] = False,
    as_json: common.Json = False,
) -> None:
    """Show every relation, with its columns and its comment."""
    from pyanalyzer.core.rulebook import load_rules
    from pyanalyzer.datalog import reference

    if as_json and markdown:
        raise InputError("--json and --markdown contradict each other")
    program = load_rules(operators, profile, rules or ())
    if as_json:
        text.print_json(reference.as_data(program))
    elif markdown:
        text.print_lines(reference.as_markdown(program))
    else:
        text.print_lines(reference.as_text(program))
