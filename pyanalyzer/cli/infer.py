"""The `infer` command."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.destinations import check_model_destination
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph

_MOST_CAUSES = 10
"""How many causes of unknown shapes are listed."""
_MOST_STALE = 10
"""How many stale declarations are listed. One edited input can make all those of a model stale."""


@on_model
def infer(
    graph: "Graph",
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="OUT", help="Write the model with its shapes.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Infer shapes, verify each node, and say why what is unknown is so."""
    from pyanalyzer.analyses.shapes.provider import raise_failures
    from pyanalyzer.analyses.shapes.summary import shape_lines
    from pyanalyzer.graph import state_of

    if output:
        check_model_destination(graph, output)
    session = state_of(graph).session
    report = graph.inference_report()
    has_failed = report["failures"] and not session.settings.keep_going
    if output and not has_failed:
        text.save_and_tell(graph.infer(), output)
    if as_json:
        text.print_json(report)
    else:
        text.print_headed(shape_lines(report, most=_MOST_CAUSES))
        text.print_headed(("Dim", f"{name} is {place}") for name, place in report["numbered_dims"].items())
        text.print_headed(_problem_lines(report))
    if has_failed:
        raise_failures(session)


def _problem_lines(report: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield a heading and a text for each failure, invalid node and stale declaration."""
    for failure in report["failures"]:
        yield "Failure", f"{failure['node']}: {failure['message']}"
    stale = []
    for finding in report["findings"]:
        if "value" in finding:
            stale.append(finding["message"])
        else:
            yield "Invalid", f"{finding['node']}: {finding['message']}"
    for message in stale[:_MOST_STALE]:
        yield "Stale", message
    if len(stale) > _MOST_STALE:
        yield "Stale", f"and {len(stale) - _MOST_STALE:,} more, which --json lists"
