"""The `rules search` command."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument

from pyanalyzer.cli.options import common
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.status import exit_with_answer
from pyanalyzer.cli.rules.inputs import refuse_to_replace_rules
from pyanalyzer.engines.limits import SEARCH_SECONDS
from pyanalyzer.formats.registry import FORMATS


def search(
    nodes: Annotated[int, Argument(metavar="N", help="The most nodes in a graph.")],
    rules: common.Rules = None,
    profile: common.Profile = "default",
    operators: common.Operators = FORMATS.default.name,
    search_seconds: common.SearchSeconds = SEARCH_SECONDS,
    output: common.ExamplesOutput = None,
    as_json: common.Json = False,
) -> None:
    """Look for the smallest graph on which a violation_* relation has a row."""
    from pyanalyzer.audit.invariants import break_invariants
    from pyanalyzer.audit.messages import search_lines

    if output:
        written = [output / name for name in ("facts", "graph.dot", "case.toml")]
        refuse_to_replace_rules(written, operators=operators, profile=profile, rules=rules or ())
    result = break_invariants(nodes, operators, profile, rules or (), search_seconds, output)
    if as_json:
        text.print_json(asdict(result))
    else:
        text.print_lines(search_lines(result))
    if result.graph:
        exit_with_answer(False)
    exit_with_answer(True if result.is_settled else None)
