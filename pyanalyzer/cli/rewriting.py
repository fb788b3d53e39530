"""Commands that write a changed model."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pyanalyzer.cli import display
from pyanalyzer.cli.options import DryRun, Json, ModelOutput, Verify, on_model
from pyanalyzer.cli.outputs import require_place_for_model
from pyanalyzer.errors import InputError
from pyanalyzer.texts import counted, size_text

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph
    from pyanalyzer.pruning import Changes

Values = list[str] | None


@on_model
def prune(
    graph: "Graph",
    output: ModelOutput = None,
    keep: Annotated[
        Values, Option(metavar="VALUE", help="Cut the model down to this value; repeatable.")
    ] = None,
    drop: Annotated[Values, Option(metavar="OUTPUT", help="Do without this output; repeatable.")] = None,
    start: Annotated[
        Values, Option("--from", metavar="NODE", help="Prune backwards from this node only; repeatable.")
    ] = None,
    must_delete: Annotated[
        bool, Option("--must-delete", help="Refuse unless every --from node goes.")
    ] = False,
    dry_run: DryRun = False,
    verify: Verify = False,
    as_json: Json = False,
) -> None:
    """Remove what no output or effect depends on."""
    from pyanalyzer.pruning import declaration_of_purity

    require_output(graph, output, dry_run)
    first = graph.prune_request(keep or (), drop or (), start or (), must_delete)
    first.changes()  # its run of the engine also finds the edits
    pruned = graph.pruned_by(first)
    changes = pruned.changes
    finish(pruned, None if dry_run else output, verify)
    if as_json:
        display.write_json(asdict(changes))
        return
    display.print_lines(_change_lines(changes, dry_run))
    display.print_lines(
        f"{'Would replace' if dry_run else 'Replaced'} {node} by a NoOp." for node in changes.replaced_nodes
    )
    display.print_lines(f"Kept {node}, since {why}." for node, why in changes.held_starts.items())
    display.print_lines(
        f"Kept {counted(len(nodes), 'unread node')} of the unknown operator {op}. If it has no effect, "
        f"put this line in a file for --rules: {declaration_of_purity(op)}"
        for op, nodes in changes.kept_unknown.items()
    )


def require_output(graph: "Graph", output: Path | None, dry_run: bool) -> None:
    if dry_run:
        return
    if not output:
        raise InputError("say where the model goes with -o OUT, or use --dry-run")
    require_place_for_model(graph, output)


def finish(graph: "Graph", output: Path | None, verify: bool) -> None:
    if verify:
        display.tell(f"verified: {graph.verify()}")
    if output:
        display.save(graph, output)


def _change_lines(changes: "Changes", dry_run: bool) -> Iterator[str]:
    groups = changes.by_kind()
    if dry_run:
        yield from (f"{noun} {name}" for noun, names in groups.items() for name in names)
    totals = ", ".join(counted(len(names), noun) for noun, names in groups.items() if names)
    verb = "Would remove" if dry_run else "Removed"
    yield (
        f"{verb} {totals}; {size_text(changes.weight_bytes)} of weights." if totals else "Nothing to remove."
    )
