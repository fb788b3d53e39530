"""Commands that write a changed model."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pyanalyzer.analyses.verify.options import VerifyOptions
from pyanalyzer.cli import display
from pyanalyzer.cli.options import Atol, DryRun, Inputs, Json, ModelOutput, Rtol, Verify, on_model
from pyanalyzer.cli.outputs import require_place_for_model
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import counted, size_text

if TYPE_CHECKING:
    from pyanalyzer.analyses.prune.pruner import Changes
    from pyanalyzer.graph import Graph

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
    inputs: Inputs = None,
    rtol: Rtol = None,
    atol: Atol = None,
    as_json: Json = False,
) -> None:
    """Remove what no output or effect depends on."""
    from pyanalyzer.analyses.prune.pruner import declaration_of_purity

    verification = verify_options(verify, inputs, rtol, atol)
    require_output(graph, output, dry_run, verification)
    first = graph.prune_request(keep or (), drop or (), start or (), must_delete)
    first.changes()  # its run of the engine also finds the edits
    pruned = graph.pruned_by(first)
    changes = pruned.changes
    finish(pruned, None if dry_run else output, verification)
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


def verify_options(
    verify: bool, inputs: Path | None, rtol: float | None, atol: float | None
) -> VerifyOptions | None:
    options = VerifyOptions(inputs, rtol, atol)
    if not verify and options != VerifyOptions():
        raise InputError("--inputs, --rtol and --atol go with --verify")
    return options if verify else None


def require_output(
    graph: "Graph", output: Path | None, dry_run: bool, verification: VerifyOptions | None
) -> None:
    if dry_run:
        return
    if not output:
        raise InputError("say where the model goes with -o OUT, or use --dry-run")
    require_place_for_model(graph, output, verification.files() if verification else ())


def finish(graph: "Graph", output: Path | None, verification: VerifyOptions | None) -> None:
    """Verify the graph if that was asked for, and write it if there is an output."""
    if verification:
        summary, notes = graph.verify_and_save(verification, output)
        display.tell(f"verified: {summary}")
        if output:
            display.tell_saved(output, notes)
    elif output:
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
