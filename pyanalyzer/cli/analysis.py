"""Commands that ask about a model."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pyanalyzer.cli import display
from pyanalyzer.cli.answers import RowFormat, format_of, write_file, write_text
from pyanalyzer.cli.options import FileOutput, Html, Json, Patterns, chosen_format, on_model
from pyanalyzer.cli.outputs import folder_to_write
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import refuse_to_replace
from pyanalyzer.util.messages import counted

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


@on_model
def analyze(
    graph: "Graph",
    html: Html = None,
    patterns: Annotated[
        list[str] | None, Option("--pattern", metavar="PATTERN", help="For the page; by default all.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Summarise a model and what the rules find in it."""
    from pyanalyzer.report.summary_lines import summary_lines

    if patterns and not html:
        raise InputError("--pattern goes with --html; match lists the matches")
    summary = graph.analyze()
    if html:
        display.save(graph.report(patterns), html)
    if as_json:
        display.write_json(summary)
    else:
        display.print_headed(summary_lines(summary))


@on_model
def facts(
    graph: "Graph",
    output: Annotated[
        Path,
        Option(
            "-o", "--output", metavar="DIR", parser=folder_to_write, help="A new folder, or one of facts."
        ),
    ],
) -> None:
    """Write a model's facts to a folder, which Soufflé and pandas read and every command accepts."""
    graph.save_facts(output)
    display.tell(f"wrote {output}")


@on_model
def query(
    graph: Any,
    goal: Annotated[str, Argument(metavar="GOAL", help="A relation's name, or a rule body.")],
    output: FileOutput = None,
    format: Annotated[
        RowFormat | None, Option(help="By default the suffix of FILE, or else a table.")
    ] = None,
    patterns: Patterns = None,
    as_json: Json = False,
) -> None:
    """Print the rows of a relation, or those that satisfy a rule body. MODEL may be a batch run.

    For example: dead_node, or 'node_op(N, "Cast"), live_node(N)'.
    """
    suffix = output.suffix[1:].lower() if output else ""
    format = RowFormat(chosen_format(format, as_json) or format_of(suffix))
    if format == RowFormat.PARQUET and not output:
        raise InputError("Parquet needs a file: add -o FILE")
    if hasattr(graph, "answers"):
        if patterns or (output and output.resolve().is_relative_to(graph.path.resolve())):
            raise InputError("a query of a run takes no --pattern, and cannot be written into the run")
        answers = graph.answers(goal)
    else:
        if output:
            refuse_to_replace(output, graph.files(patterns or ()))
        answers = iter([graph.with_patterns(patterns or ()).ask(goal)])
    if output:
        display.tell(f"wrote {counted(write_file(answers, format, output), 'row')} to {output}")
    else:
        write_text(answers, format, sys.stdout)


class Drawing(StrEnum):
    TEXT = "text"
    JSON = "json"
    DOT = "dot"


@on_model
def why(
    graph: "Graph",
    atom: Annotated[str, Argument(metavar="ATOM", help='For example: live_node("conv1")')],
    full: Annotated[bool, Option("--full", help="Show every step of a long proof.")] = False,
    depth: Annotated[
        int | None, Option(min=1, metavar="N", help="Explain this many levels of absent rows.")
    ] = None,
    format: Annotated[Drawing | None, Option(help="By default text; dot is for Graphviz.")] = None,
    patterns: Patterns = None,
    as_json: Json = False,
) -> None:
    """Print a shortest proof of a row, or why it has none."""
    form = chosen_format(format, as_json)
    reasoner = graph.with_patterns(patterns or ())
    explanation = reasoner.why(atom, depth) if depth else reasoner.why(atom)
    if form == Drawing.JSON:
        display.write_json(explanation.data())
    else:
        print(explanation.dot(full=full) if form == Drawing.DOT else explanation.text(full=full))
