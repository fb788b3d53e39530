"""The `check` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.status import exit_with_answer

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


@on_model
def check(
    graph: "Graph",
    plan: Annotated[
        Path | None, Option("--plan", metavar="PLAN", help="JSON or CSV; by default the model's own offsets.")
    ] = None,
    alignment: Annotated[
        int | None,
        Option(metavar="N", help="Of offsets: by default 64, 32 for GE, 16 for TFLite and 1 for a CSV."),
    ] = None,
    capacity: common.Capacity = None,
    in_place: Annotated[
        common.Strings,
        Option(metavar="elementwise|norms|OP", help="Accept these in place where the plan does not list it."),
    ] = None,
    all_inside: Annotated[
        bool, Option("--all-inside", help="The plan must place the inputs and computed constants too.")
    ] = False,
    share: Annotated[
        common.Strings,
        Option(metavar="OUTPUT=INPUT", help="The plan must keep this output in that input's memory too."),
    ] = None,
    html: common.Html = None,
    as_json: common.Json = False,
) -> None:
    """Check a memory plan, and report every clash and fault."""
    verdict = graph.check(
        plan,
        alignment=alignment,
        capacity=capacity,
        in_place=in_place or False,
        all_inside=all_inside,
        share=share or (),
    )
    if html:
        text.save_and_tell(verdict.report(), html)
    text.print_verdict(verdict, as_json)
    exit_with_answer(bool(verdict))
