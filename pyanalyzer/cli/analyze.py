"""The `analyze` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


@on_model
def analyze(
    graph: "Graph",
    html: common.Html = None,
    patterns: Annotated[
        common.Strings, Option("--pattern", metavar="PATTERN", help="For the page; by default all.")
    ] = None,
    simplify: Annotated[
        bool, Option("--simplify", help="Also count the nodes that simplify would remove. This takes longer.")
    ] = False,
    as_json: common.Json = False,
) -> None:
    """Summarise a model and what the rules find in it."""
    from pyanalyzer.report.summary_lines import summary_lines

    if patterns and not html:
        raise InputError("--pattern goes with --html; match lists the matches")
    summary = graph.analyze(simplify=simplify)
    if html:
        text.save_and_tell(graph.report(patterns), html)
    if as_json:
        text.print_json(summary)
    else:
        text.print_headed(summary_lines(summary))
