"""The `reuse` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.status import exit_with_answer

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


@on_model
def reuse(
    graph: "Graph",
    value: Annotated[str, Argument(metavar="A", help="The value to be written.")],
    other: Annotated[str, Argument(metavar="B", help="The value that has the memory.")],
    as_json: common.Json = False,
) -> None:
    """Say whether the value A may be written into the memory of B, and if not, why."""
    verdict = graph.can_reuse(value, other)
    text.print_verdict(verdict, as_json)
    exit_with_answer(bool(verdict))
