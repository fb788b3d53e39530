"""The `infer` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pyanalyzer.cli import display
from pyanalyzer.cli.options import Json, on_model
from pyanalyzer.cli.outputs import require_place_for_model

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph

_MOST_STALE = 10
"""One edited input can make every declaration of a model stale."""


@on_model
def infer(
    graph: "Graph",
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="OUT", help="Write the model with its shapes.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Infer shapes, verify each node, and say why what is unknown is so."""
    from pyanalyzer.analyses.shapes.provider import raise_failures
    from pyanalyzer.report.summary_lines import shape_lines

    if output:
        require_place_for_model(graph, output)
    report = graph.inference_report()
    has_failed = report["failures"] and not graph.settings.keep_going
    if output and not has_failed:
        display.save(graph.infer(), output)
    if as_json:
        display.write_json(report)
    else:
        display.print_headed(shape_lines(report, most=10))
        display.print_headed(_problem_lines(report))
    if has_failed:
        raise_failures(graph.session)


def _problem_lines(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for each in report["failures"]:
        yield "Failure", f"{each['node']}: {each['message']}"
    for each in report["findings"]:
        if "value" not in each:
            yield "Invalid", f"{each['node']}: {each['message']}"
    stale = [each["message"] for each in report["findings"] if "value" in each]
    for message in stale[:_MOST_STALE]:
        yield "Stale", message
    if len(stale) > _MOST_STALE:
        yield "Stale", f"and {len(stale) - _MOST_STALE:,} more, which --json lists"
