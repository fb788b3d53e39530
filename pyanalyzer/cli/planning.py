"""The `plan` command."""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from pyanalyzer.cli import display
from pyanalyzer.cli.options import Capacity, Json, on_model
from pyanalyzer.cli.outputs import file_to_write, require_place_for_model
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.util.files import refuse_shared_outputs
from pyanalyzer.util.messages import counted, size_text

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.plan import MemoryPlan
    from pyanalyzer.graph import Graph

_MOST_SHOWN = 5


@on_model
def plan(
    graph: "Graph",
    outputs: Annotated[
        list[Path] | None,
        Option("-o", "--output", metavar="PLAN", help=".json, .csv, .h, or a GE dump; repeatable."),
    ] = None,
    in_place: Annotated[
        list[str] | None, Option(metavar="norms|OP", help="Your kernels can run this in place too.")
    ] = None,
    no_in_place: Annotated[bool, Option("--no-in-place", help="Your kernels run nothing in place.")] = False,
    no_views: Annotated[bool, Option("--no-views", help="Your runtime copies at each Reshape.")] = False,
    keep_order: Annotated[bool, Option("--keep-order", help="Run every node, in the model's order.")] = False,
    write_model: Annotated[
        Path | None, Option(metavar="OUT", help="Write the model in the best order, and plan for that file.")
    ] = None,
    alignment: Annotated[
        int | None, Option(metavar="N", help="Of offsets: by default 64, 512 for GE and 1 for a CSV.")
    ] = None,
    capacity: Capacity = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Search this long; Ctrl-C keeps the best plan.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Give each tensor an offset in the smallest safe arena."""
    from pyanalyzer.analyses.memory.plan import refuse_to_save

    if in_place and no_in_place:
        raise InputError("--in-place and --no-in-place contradict each other")
    for path in outputs or ():
        refuse_to_save(graph.reasoner.model, file_to_write(path), graph.files())
    refuse_shared_outputs(filter(None, [*(outputs or ()), write_model]))
    if write_model:
        require_place_for_model(graph, write_model)
    settings: dict[str, Any] = {
        "in_place": in_place or not no_in_place,
        "views": not no_views,
        "alignment": alignment,
        "capacity": capacity,
        "time_limit": time_limit,
        "progress": _progress() if time_limit else None,
    }
    if write_model and not keep_order:
        ordered, found = graph.reordered_with_plan(**settings)
    else:
        ordered, found = graph, graph.plan(keep_order=keep_order, **settings)
    if write_model:
        display.save(ordered, write_model)
    for path in outputs or ():
        display.save(found, path)
    if as_json:
        display.write_json(found.data)
    else:
        display.print_lines(_plan_lines(found))
    if found.is_interrupted:
        display.tell("the search was interrupted; this is the best plan so far")
    if capacity is not None:
        (display.tell if as_json else print)(_capacity_line(found))
    raise Exit({True: 0, False: 1, None: AnalyzerError.exit_status}[found.fits])


def _progress() -> Callable[[int, int], None]:
    start, shown = time.monotonic(), -1.0

    def tell(arena: int, bound: int) -> None:
        nonlocal shown
        if (now := time.monotonic() - start) - shown >= (0.2 if sys.stderr.isatty() else 1):
            shown = now
            display.tell(f"{now:6.1f} s  {arena:,} bytes; the lower bound is {bound:,}")

    return tell


def _plan_lines(plan: "MemoryPlan") -> Iterator[str]:
    rounded = f" ({size_text(plan.arena_bytes)})" * (plan.arena_bytes >= 1024)
    yield f"Arena      {plan.arena_bytes:,} bytes{rounded} for {counted(len(plan.tensors), 'tensor')}"
    yield from (f"Space      {size:,} bytes of {space}" for space, size in plan.spaces.items())
    verdict = "the plan is optimal" if plan.is_optimal else f"a gap of {100 * plan.gap:.3g}%"
    yield f"Bound      {plan.lower_bound_bytes:,} bytes{_scope(plan)}: {verdict}"
    held, where = plan.peak["tensors"], plan.peak.get("node") or plan.peak["step"]
    more = f" and {len(held) - _MOST_SHOWN:,} more" * (len(held) > _MOST_SHOWN)
    if held:
        yield f"Peak       {plan.peak['bytes']:,} bytes at {where}: {', '.join(held[:_MOST_SHOWN])}{more}"
    if plan.outside:
        sizes = (
            f"{kind} {'unknown' if size is None else size_text(size)}" for kind, size in plan.outside.items()
        )
        order = "a new order" if plan.is_reordered else "the order is kept"
        yield f"Sharing    {counted(len(plan.views), 'view')}, {len(plan.in_place):,} in place; {order}"
        yield f"Outside    {', '.join(sizes)}"


def _capacity_line(plan: "MemoryPlan") -> str:
    answer = {
        True: "it fits",
        False: f"it cannot fit{_scope(plan)}",
        None: "no fit was found in the time given, and none is ruled out; --time-limit buys more",
    }
    return f"Capacity   {plan.capacity:,} bytes: {answer[plan.fits]}"


def _scope(plan: "MemoryPlan") -> str:
    """The orders that the bound holds for. A list of buffers has none."""
    if not plan.outside:
        return ""
    return " in any order" if plan.is_order_chosen else " in this order"
