"""Commands that ask about a model."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pyanalyzer.cli import display
from pyanalyzer.cli.answers import Format, format_of, write_parquet, write_text
from pyanalyzer.cli.display import size_text
from pyanalyzer.cli.inference import shape_lines
from pyanalyzer.cli.options import Json, Patterns, on_model
from pyanalyzer.errors import InputError, counted
from pyanalyzer.files import new_file, refuse_to_replace

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


@on_model
def analyze(graph: "Graph", as_json: Json = False) -> None:
    """Summarise a model and what the rules find in it."""
    summary = graph.analyze()
    if as_json:
        display.write_json(summary)
    else:
        display.print_lines(_model_lines(summary["model"]))
        display.print_lines(_liveness_lines(summary["liveness"]))
        display.print_lines(shape_lines(summary["shapes"], most=3))
        display.print_lines([_memory_line(summary["memory"]), _arena_line(summary["arena"])])


def _model_lines(model: dict[str, Any]) -> Iterator[str]:
    inner = [counted(model[f"{noun}s"], noun) for noun in ("subgraph", "function") if model[f"{noun}s"]]
    sizes = [counted(model[f"{noun}s"], noun) for noun in ("node", "input", "output")]
    commonest = ", ".join(f"{op} {number:,}" for op, number in islice(model["operators"].items(), 5))
    yield f"Model      {model['description']}: {', '.join(sizes + inner)}"
    weights = size_text(model["initializer_bytes"])
    if model["initializers"]:
        yield f"Weights    {counted(model['initializers'], 'initializer')}, {weights}"
    yield f"Operators  {counted(len(model['operators']), 'kind')}; most used: {commonest}"


def _memory_line(memory: dict[str, Any]) -> str:
    plan, found = memory["plan"], "no plan in the model"
    if plan:
        found = f"its plan puts {counted(plan['tensors'], 'tensor')} in {plan['bytes']:,} bytes and "
        found += "is valid" if plan["valid"] else "is invalid; check says why"
    return f"Memory     {counted(memory['streams'], 'stream')}; {found}"


def _arena_line(arena: dict[str, Any]) -> str:
    if "reason" in arena:
        return f"Arena      none: {arena['reason']}"
    bound = f"the lower bound is {arena['lower_bound_bytes']:,}"
    return f"Arena      {arena['bytes']:,} bytes in a quick plan; {bound}"


def _liveness_lines(liveness: dict[str, Any]) -> Iterator[str]:
    from pyanalyzer.pruning import declaration_of_purity

    nouns = ("node", "initializer", "function", "inner parameter", "inner result")
    dead = [
        counted(number, noun) for noun in nouns if (number := liveness[f"dead_{noun.replace(' ', '_')}s"])
    ]
    weights = f"; {size_text(liveness['dead_weight_bytes'])} of weights"
    yield f"Dead code  {', '.join(dead) + weights if dead else 'none'}"
    for op, number in liveness["unknown_operators"].items():
        cure = declaration_of_purity(op)
        yield f"Unknown    {op} ({counted(number, 'node')}) may have an effect; if it has none: {cure}"


@on_model
def facts(graph: "Graph", output: Annotated[Path, Option("-o", "--output", metavar="DIR")]) -> None:
    """Write a model's facts to a folder, which Soufflé and pandas read and every command accepts."""
    graph.save_facts(output)
    display.tell(f"wrote {output}")


@on_model
def query(
    graph: Any,
    goal: Annotated[str, Argument(metavar="GOAL", help="A relation's name, or a rule body.")],
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write the rows to a file.")
    ] = None,
    format: Annotated[Format | None, Option(help="By default the suffix of FILE, or else a table.")] = None,
    patterns: Patterns = None,
    as_json: Json = False,
) -> None:
    """Print the rows of a relation, or those that satisfy a rule body. MODEL may be a batch run.

    For example: dead_node, or 'node_op(N, "Cast"), live_node(N)'.
    """
    suffix = output.suffix[1:].lower() if output else ""
    format = Format.JSON if as_json else format or format_of(suffix)
    if format == Format.PARQUET and not output:
        raise InputError("Parquet needs a file: add -o FILE")
    if hasattr(graph, "answers"):
        if patterns or (output and output.resolve().is_relative_to(graph.path.resolve())):
            raise InputError("a query of a run takes no --pattern, and cannot be written into the run")
        answers = graph.answers(goal)
    else:
        if output:
            refuse_to_replace(output, graph.files())
        answers = iter([graph.with_patterns(patterns or ()).ask(goal)])
    if not output:
        write_text(answers, format, sys.stdout)
        return
    sizes: list[int] = []
    answers = (each for each in answers if not sizes.append(len(each.rows)))  # type: ignore[func-returns-value]
    with new_file(output) as scratch:
        if format == Format.PARQUET:
            write_parquet(answers, scratch)
        else:
            with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                write_text(answers, format, file)
    display.tell(f"wrote {counted(sum(sizes), 'row')} to {output}")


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
    format: Annotated[Drawing, Option(help="dot is for Graphviz.")] = Drawing.TEXT,
    patterns: Patterns = None,
    as_json: Json = False,
) -> None:
    """Print a shortest proof of a row, or why it has none."""
    reasoner = graph.with_patterns(patterns or ())
    explanation = reasoner.why(atom, depth) if depth else reasoner.why(atom)
    if as_json or format == Drawing.JSON:
        display.write_json(explanation.data())
    else:
        print(explanation.dot(full=full) if format == Drawing.DOT else explanation.text(full=full))
