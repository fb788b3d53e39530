"""The `simplify` command."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pyanalyzer.analyses.simplify.report import NodeNote, Simplifications
from pyanalyzer.cli.options import common, edited_model
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.util.messages import counted, size_text

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph

_OPERATORS_SHOWN = 4


@on_model
def simplify(
    graph: "Graph",
    output: edited_model.Output = None,
    fix_dims: Annotated[
        bool, Option("--fix-dims", help="Write --dim and --shape into the inputs, and fold with them.")
    ] = False,
    dry_run: edited_model.DryRun = False,
    verify: edited_model.Verify = False,
    inputs: edited_model.Inputs = None,
    rtol: edited_model.Rtol = None,
    atol: edited_model.Atol = None,
    as_json: common.Json = False,
) -> None:
    """Fold constants, merge equal values and remove nodes that do nothing."""
    verification = edited_model.verify_options(verify, inputs=inputs, rtol=rtol, atol=atol)
    path = edited_model.destination(graph, output, verification, dry_run=dry_run)
    result = graph.simplify(fix_dims=fix_dims)
    edited_model.verify_and_write(result, path, verification)
    if as_json:
        text.print_json(_as_data(result.simplifications))
    else:
        text.print_lines(_lines(result.simplifications, dry_run=dry_run))


def _as_data(report: Simplifications) -> dict[str, Any]:
    return {
        **vars(report),
        "removed": [note._asdict() for note in report.removed],
        "unfolded": [note._asdict() for note in report.unfolded],
        "discarded": [result._asdict() for result in report.discarded],
    }


def _lines(report: Simplifications, *, dry_run: bool) -> Iterator[str]:
    """Yield how many nodes went or stayed for each reason. A dry run first lists each node."""
    if dry_run:
        yield from (f"{note.op} {note.node} goes: {note.reason}" for note in report.removed)
        yield from (f"{note.op} {note.node} stays: {note.reason}" for note in report.unfolded)
    yield from _totals("Would remove" if dry_run else "Removed", report.removed)
    yield from _totals("Would not fold" if dry_run else "Did not fold", report.unfolded)
    for result in report.discarded:
        size = f"{counted(result.nodes, 'node')} and {size_text(result.bytes)}"
        yield f"A result of {size} made the file grow, so {result.instead}."
    nodes = f"From {report.nodes_before:,} to {counted(report.nodes_after, 'node')}"
    sizes = f"from {size_text(report.bytes_before)} to {size_text(report.bytes_after)}"
    yield f"{nodes} and {sizes}, in {counted(report.rounds, 'round')}."


def _totals(verb: str, notes: Sequence[NodeNote]) -> Iterator[str]:
    for reason, total in Counter(note.reason for note in notes).most_common():
        ops = Counter(note.op for note in notes if note.reason == reason)
        shown = [f"{op} {number:,}" for op, number in ops.most_common(_OPERATORS_SHOWN)]
        if len(ops) > _OPERATORS_SHOWN:
            shown.append("others")
        yield f"{verb} {counted(total, 'node')} ({', '.join(shown)}): {reason}."
