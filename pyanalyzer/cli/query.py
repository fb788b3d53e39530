"""The `query` command."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.model import on_model_or_run
from pyanalyzer.cli.options.parsers import chosen_format
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.rows import RowFormat, format_of, print_rows, save_rows
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import refuse_to_replace
from pyanalyzer.util.messages import counted

if TYPE_CHECKING:
    from pyanalyzer.batch.results import Run
    from pyanalyzer.core.reasoner import Answer
    from pyanalyzer.graph import Graph


@on_model_or_run
def query(
    source: "Graph | Run",
    goal: Annotated[str, Argument(metavar="GOAL", help="A relation's name, or a rule body.")],
    output: common.FileOutput = None,
    format: Annotated[
        RowFormat | None, Option(help="By default the suffix of FILE, or else a table.")
    ] = None,
    patterns: common.PatternRelations = None,
    as_json: common.Json = False,
) -> None:
    """Print the rows of a relation, or those that satisfy a rule body. MODEL may be a batch run.

    For example: dead_node, or 'node_op(N, "Cast"), live_node(N)'.
    """
    format = RowFormat(chosen_format(format, as_json) or format_of(output))
    if format == RowFormat.PARQUET and not output:
        raise InputError("Parquet needs a file: add -o FILE")
    # Asking `isinstance` would import the code for graphs to query a run, or the other way round.
    if hasattr(source, "answers"):
        answers = _ask_run(cast("Run", source), goal, patterns or (), output)
    else:
        answers = _ask_graph(source, goal, patterns or (), output)
    if output:
        row_count = save_rows(answers, format, output)
        text.tell(f"wrote {counted(row_count, 'row')} to {output}")
    else:
        print_rows(answers, format)


def _ask_graph(graph: "Graph", goal: str, patterns: Sequence[str], output: Path | None) -> Iterator["Answer"]:
    from pyanalyzer.graph import state_of

    state = state_of(graph)
    if output:
        refuse_to_replace(output, state.files(patterns))
    return iter([state.with_patterns(patterns).ask(goal)])


def _ask_run(run: "Run", goal: str, patterns: Sequence[str], output: Path | None) -> Iterator["Answer"]:
    writes_into_run = output is not None and output.resolve().is_relative_to(run.path.resolve())
    if patterns or writes_into_run:
        raise InputError("a query of a run takes no --pattern, and cannot be written into the run")
    return run.answers(goal)
