"""The `match` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.matches import match_lines

if TYPE_CHECKING:
    from pyanalyzer.analyses.patterns.matches import Matches
    from pyanalyzer.graph import Graph

_EXAMPLES = 5
"""How many matches of each pattern are listed without --full."""


@on_model
def match(
    graph: "Graph",
    patterns: common.PatternArguments,
    why_not: Annotated[
        str | None, Option(metavar="NODE", help="Say where the nearest attempt failed.")
    ] = None,
    tolerance: common.ConstantTolerance = 0.0,
    const_values: Annotated[bool, Option(help="Compare the values of constants.")] = True,
    attributes: Annotated[bool, Option(help="Compare attributes.")] = True,
    cross_subgraph: Annotated[bool, Option(help="Accept constants from an outer graph.")] = True,
    show_rules: Annotated[bool, Option("--show-rules", help="Print what the patterns compile to.")] = False,
    full: common.AllMatches = False,
    as_json: common.Json = False,
) -> None:
    """List where patterns occur, and why some of those places cannot be fused."""
    matches = graph.match(
        patterns,
        const_values=const_values,
        attributes=attributes,
        cross_subgraph=cross_subgraph,
        tolerance=tolerance,
    )
    if why_not is not None:
        _print_text(matches.why_not(why_not), json_key="why_not", as_json=as_json)
    elif show_rules:
        _print_text(matches.rules, json_key="rules", as_json=as_json)
    else:
        _print_matches(matches, full=full, as_json=as_json)


def _print_text(result: str, *, json_key: str, as_json: bool) -> None:
    if as_json:
        text.print_json({json_key: result})
    else:
        text.print_paragraph(result.removesuffix("\n"))


def _print_matches(matches: "Matches", *, full: bool, as_json: bool) -> None:
    legal, blocked = list(matches), matches.blocked
    if as_json:
        text.print_json({"matches": list(map(vars, legal)), "blocked": list(map(vars, blocked))})
        return
    text.print_lines(match_lines("Found", legal, examples=_EXAMPLES, full=full))
    text.print_lines(match_lines("Blocked", blocked, examples=_EXAMPLES, full=full))
    text.print_lines([f"{len(legal):,} legal and {len(blocked):,} blocked."])
