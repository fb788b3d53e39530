"""The `why` command."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.options.parsers import chosen_format
from pyanalyzer.cli.output import text

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


class ProofFormat(StrEnum):
    """The ways to print an explanation."""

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
    format: Annotated[ProofFormat | None, Option(help="By default text; dot is for Graphviz.")] = None,
    patterns: common.PatternRelations = None,
    as_json: common.Json = False,
) -> None:
    """Print a shortest proof of a row, or why it has none."""
    from pyanalyzer.core.queries import warn_of_constants
    from pyanalyzer.datalog.explain.explanation import DEPTH
    from pyanalyzer.graph import state_of

    chosen = chosen_format(format, as_json)
    state = state_of(graph)
    reasoner = state.with_patterns(patterns or ())
    explanation = reasoner.why(atom, depth or DEPTH)
    warn_of_constants(reasoner, state.session.formats, atom)
    if chosen == ProofFormat.JSON:
        text.print_json(explanation.data())
    elif chosen == ProofFormat.DOT:
        print(explanation.dot(full=full), file=text.result_stream())
    else:
        print(explanation.text(full=full), file=text.result_stream())
