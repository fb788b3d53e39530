"""The `prune` command."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pyanalyzer.cli.options import common, edited_model
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.util.messages import counted, size_text

if TYPE_CHECKING:
    from pyanalyzer.analyses.prune.pruner import Changes
    from pyanalyzer.graph import Graph


@on_model
def prune(
    graph: "Graph",
    output: edited_model.Output = None,
    keep: Annotated[
        common.Strings, Option(metavar="VALUE", help="Cut the model down to this value; repeatable.")
    ] = None,
    new_inputs: Annotated[
        common.Strings, Option("--input", metavar="VALUE", help="Make this value an input; repeatable.")
    ] = None,
    drop: Annotated[
        common.Strings, Option(metavar="OUTPUT", help="Do without this output; repeatable.")
    ] = None,
    start: Annotated[
        common.Strings,
        Option("--from", metavar="NODE", help="Prune backwards from this node only; repeatable."),
    ] = None,
    must_delete: Annotated[
        bool, Option("--must-delete", help="Refuse unless every --from node goes.")
    ] = False,
    dry_run: edited_model.DryRun = False,
    verify: edited_model.Verify = False,
    inputs: edited_model.Inputs = None,
    rtol: edited_model.Rtol = None,
    atol: edited_model.Atol = None,
    as_json: common.Json = False,
) -> None:
    """Remove what no output or effect depends on."""
    from pyanalyzer.graph import Graph, state_of
    from pyanalyzer.operations import editing

    verification = edited_model.verify_options(verify, inputs=inputs, rtol=rtol, atol=atol)
    path = edited_model.destination(graph, output, verification, dry_run=dry_run)
    pruned_state = editing.prune(
        state_of(graph),
        keep=keep or (),
        drop=drop or (),
        start=start or (),
        must_delete=must_delete,
        inputs=new_inputs or (),
        will_list_changes=True,
    )
    pruned = Graph(pruned_state)
    changes = pruned.changes
    edited_model.verify_and_write(pruned, path, verification)
    if as_json:
        text.print_json(asdict(changes))
    else:
        text.print_lines(_removal_lines(changes, dry_run))
        text.print_lines(_kept_lines(changes))
        if changes.new_inputs:
            text.print_lines([_inputs_line(pruned, dry_run)])


def _inputs_line(pruned: "Graph", dry_run: bool) -> str:
    """Say what a caller must now give, which shows where a path leads around the cut."""
    from pyanalyzer.core.rulebook import VALUE
    from pyanalyzer.graph import state_of

    model = state_of(pruned).model
    stored = set(model.rows("initializer"))
    names = [model.names(VALUE)[value] for (value,) in model.rows("model_input") if (value,) not in stored]
    return f"The inputs {'would be' if dry_run else 'are now'} {', '.join(names)}."


def _removal_lines(changes: "Changes", dry_run: bool) -> Iterator[str]:
    """Yield how much was removed or replaced. A dry run first lists each thing by name."""
    by_kind = changes.by_kind()
    if dry_run:
        for kind, names in by_kind.items():
            for name in names:
                yield f"{kind} {name}"
    totals = [counted(len(names), kind) for kind, names in by_kind.items() if names]
    if totals:
        verb = "Would remove" if dry_run else "Removed"
        yield f"{verb} {', '.join(totals)}; {size_text(changes.weight_bytes)} of weights."
    else:
        yield "Nothing to remove."
    for node in changes.replaced_nodes:
        verb = "Would replace" if dry_run else "Replaced"
        yield f"{verb} {node} by a NoOp."


def _kept_lines(changes: "Changes") -> Iterator[str]:
    """Yield why some nodes stay that the user may have expected to go."""
    from pyanalyzer.analyses.prune.pruner import declaration_of_purity

    for node, reason in changes.held_starts.items():
        yield f"Kept {node}, since {reason}."
    for op, nodes in changes.kept_unknown.items():
        yield (
            f"Kept {counted(len(nodes), 'unread node')} of the unknown operator {op}. If it has no effect, "
            f"put this line in a file for --rules: {declaration_of_purity(op)}"
        )
