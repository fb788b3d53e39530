"""The options of a command that edits a model: where the result goes, and how it is verified."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pyanalyzer.analyses.verify.options import VerifyOptions
from pyanalyzer.cli.options.destinations import check_model_destination
from pyanalyzer.cli.output import text
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import refuse_to_replace

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.plan import MemoryPlan
    from pyanalyzer.graph import Graph

Output = Annotated[Path | None, Option("-o", "--output", metavar="OUT", help="Where to write the model.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would change, and write nothing.")]
Verify = Annotated[bool, Option("--verify", help="First run both models in their runtime and compare.")]
Inputs = Annotated[
    Path | None,
    Option("--inputs", metavar="FILE.npz|DIR", help="Verify on these inputs, not generated ones."),
]
Rtol = Annotated[float | None, Option(metavar="X", help="Verify with this relative tolerance.")]
Atol = Annotated[float | None, Option(metavar="X", help="Verify with this absolute tolerance.")]


def verify_options(
    verify: bool, *, inputs: Path | None, rtol: float | None, atol: float | None
) -> VerifyOptions | None:
    """Gather the options of verification, or return None if it was not asked for."""
    options = VerifyOptions(inputs=inputs, rtol=rtol, atol=atol)
    if verify:
        return options
    if options != VerifyOptions():
        raise InputError("--inputs, --rtol and --atol go with --verify")
    return None


def destination(
    graph: "Graph", output: Path | None, verification: VerifyOptions | None, *, dry_run: bool
) -> Path | None:
    """Return the checked path that the edited model goes to, or None in a dry run."""
    if dry_run:
        return None
    if not output:
        raise InputError("say where the model goes with -o OUT, or use --dry-run")
    check_model_destination(graph, output, verification.files() if verification else ())
    return output


def verify_and_write(graph: "Graph", path: Path | None, verification: VerifyOptions | None) -> None:
    """Verify the graph if that was asked for, and write it if there is a path."""
    from pyanalyzer.graph import state_of
    from pyanalyzer.operations.saving import verify_and_save

    if verification:
        result = verify_and_save(state_of(graph), verification, path)
        text.tell(f"verified: {result.summary}")
        for sentence in result.measurements:
            text.tell(sentence)
        if path:
            text.tell_saved(path, result.notes)
    elif path:
        text.save_and_tell(graph, path)


def plan_verification(
    graph: "Graph", outputs: Sequence[Path], verify: bool, inputs: Path | None
) -> VerifyOptions | None:
    """Gather the options for verifying a plan, and refuse before the search if no runtime can run one."""
    from pyanalyzer.graph import state_of

    options, state = verify_options(verify, inputs=inputs, rtol=None, atol=None), state_of(graph)
    if options:
        if not state.model.plan_suffixes:
            raise InputError(
                f"--verify runs a model with the plan in it, and {state.model.description} holds none"
            )
        state.session.format.runtime(state.model)
        for path in outputs:
            refuse_to_replace(path, options.files())
    return options


def verify_plan(graph: "Graph", plan: "MemoryPlan", verification: VerifyOptions) -> None:
    """Run the model with the plan in it, and compare it with the model as it was loaded."""
    from pyanalyzer.graph import Graph, state_of
    from pyanalyzer.operations.memory import with_stored_plan

    verify_and_write(Graph(with_stored_plan(state_of(graph), plan)), None, verification)
