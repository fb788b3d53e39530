"""The `infer` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pyanalyzer.cli import display
from pyanalyzer.cli.options import Json, on_model
from pyanalyzer.cli.rewriting import finish
from pyanalyzer.errors import counted

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


@on_model
def infer(
    graph: "Graph",
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="OUT", help="Write the model with its shapes.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Infer shapes, verify each node, and say why what is unknown is so."""
    report = graph.inference_report()
    if as_json:
        display.write_json(report)
    else:
        display.print_lines(shape_lines(report, most=10))
        for title, key in (("Failure", "failures"), ("Invalid", "findings")):
            display.print_lines(f"{title:<11}{each['node']}: {each['message']}" for each in report[key])
    if not graph.settings.keep_going:
        graph.inferred.raise_failures()
    if output:
        finish(graph.infer(), output)


def shape_lines(report: dict[str, Any], most: int) -> Iterator[str]:
    known, total, causes = report["known"], report["values"], report["causes"]
    extras = [f"{report['bounded']:,} more bounded"] * bool(report["bounded"])
    extras += [counted(len(report[key]), key[:-1]) for key in ("failures", "findings") if report[key]]
    coverage = f"{known:,} of {total:,} values known ({100 * known // max(total, 1)}%)"
    yield f"Shapes     {'; '.join([coverage, *extras])}"
    for each in causes[:most]:
        yield f"Waiting    {counted(each['values'], 'value')}, since {each['cause']}: {each['advice']}"
    if len(causes) > most:
        yield f"Waiting    on {counted(len(causes) - most, 'more cause')}; query cause_advice lists all"
