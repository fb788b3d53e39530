"""Commands about memory."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Exit, Option

from pyanalyzer.cli import display
from pyanalyzer.cli.options import Capacity, Html, Json, on_model

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.messages import Verdict
    from pyanalyzer.graph import Graph


@on_model
def reuse(
    graph: "Graph",
    value: Annotated[str, Argument(metavar="A", help="The value to be written.")],
    other: Annotated[str, Argument(metavar="B", help="The value that has the memory.")],
    as_json: Json = False,
) -> None:
    """Say whether the value A may be written into the memory of B, and if not, why."""
    _finish(graph.can_reuse(value, other), as_json)


@on_model
def check(
    graph: "Graph",
    plan: Annotated[
        Path | None, Option("--plan", metavar="PLAN", help="JSON or CSV; by default the model's own offsets.")
    ] = None,
    alignment: Annotated[
        int | None, Option(metavar="N", help="Of offsets: by default 64, 32 for GE and 1 for a CSV.")
    ] = None,
    capacity: Capacity = None,
    in_place: Annotated[
        list[str] | None,
        Option(metavar="elementwise|norms|OP", help="Accept these in place where the plan does not list it."),
    ] = None,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Check a memory plan, and report every clash and fault."""
    verdict = graph.check(plan, alignment=alignment, capacity=capacity, in_place=in_place or False)
    if html:
        display.save(verdict.report(), html)
    _finish(verdict, as_json)


def _finish(verdict: "Verdict", as_json: bool) -> NoReturn:
    if as_json:
        display.write_json({"holds": verdict.holds, "reason": verdict.reason, **verdict.details})
    else:
        display.print_lines(verdict.reason.split("\n"))
    raise Exit(0 if verdict else 1)
