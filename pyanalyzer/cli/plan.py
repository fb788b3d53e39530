"""The `plan` command."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pyanalyzer.cli.options import common, edited_model
from pyanalyzer.cli.options.destinations import check_model_destination, file_to_write
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.status import exit_with_answer
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import refuse_shared_outputs
from pyanalyzer.util.messages import counted, size_text

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.plan import MemoryPlan
    from pyanalyzer.graph import Graph
    from pyanalyzer.operations.largest import LargestSize

_MOST_PEAK_TENSORS = 5
"""How many of the tensors that are alive at the peak are named."""


@on_model
def plan(
    graph: "Graph",
    outputs: Annotated[
        list[Path] | None,
        Option("-o", "--output", metavar="PLAN", help=".json, .csv, .h, a GE dump or .tflite; repeatable."),
    ] = None,
    in_place: Annotated[
        common.Strings, Option(metavar="norms|OP", help="Your kernels can run this in place too.")
    ] = None,
    no_in_place: Annotated[bool, Option("--no-in-place", help="Your kernels run nothing in place.")] = False,
    no_views: Annotated[bool, Option("--no-views", help="Your runtime copies at each Reshape.")] = False,
    all_inside: Annotated[
        bool, Option("--all-inside", help="Put the inputs and computed constants into the arena too.")
    ] = False,
    keep_order: Annotated[bool, Option("--keep-order", help="Run every node, in the model's order.")] = False,
    write_model: Annotated[
        Path | None, Option(metavar="OUT", help="Write the model in the best order, and plan for that file.")
    ] = None,
    alignment: Annotated[
        int | None,
        Option(metavar="N", help="Of offsets: by default 64, 512 for GE, 16 for TFLite and 1 for a CSV."),
    ] = None,
    capacity: common.Capacity = None,
    largest: Annotated[
        str | None, Option(metavar="DIM", help="Find the largest size of this dim that fits --capacity.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Search this long; Ctrl-C keeps the best plan.")
    ] = None,
    verify: edited_model.Verify = False,
    inputs: edited_model.Inputs = None,
    as_json: common.Json = False,
) -> None:
    """Give each tensor an offset in the smallest safe arena."""
    if in_place and no_in_place:
        raise InputError("--in-place and --no-in-place contradict each other")
    if largest is not None and capacity is None:
        raise InputError("--largest needs --capacity, the memory that the size must fit into")
    plan_paths = outputs or []
    _check_destinations(graph, plan_paths, write_model)
    verification = edited_model.plan_verification(graph, plan_paths, verify, inputs)
    request: dict[str, Any] = {
        "in_place": in_place or not no_in_place,
        "views": not no_views,
        "all_inside": all_inside,
        "alignment": alignment,
        "capacity": capacity,
        "time_limit": time_limit,
        "progress": _progress_printer() if time_limit else None,
    }

    def make_plan(graph: "Graph") -> tuple["Graph", "MemoryPlan"]:
        if write_model and not keep_order:
            return graph.reordered_with_plan(**request)
        return graph, graph.plan(keep_order=keep_order, **request)

    search = None
    if largest is not None and capacity is not None:
        search = _search_largest(graph, largest, capacity, make_plan)
        graph, found = search.graph, search.plan
    else:
        graph, found = make_plan(graph)
    if verification:
        edited_model.verify_plan(graph, found, verification)
    if write_model:
        text.save_and_tell(graph, write_model)
    for path in plan_paths:
        text.save_and_tell(found, path)
    _print_plan(found, search, as_json)
    exit_with_answer(found.fits)


def _search_largest(
    graph: "Graph", dim: str, capacity: int, make_plan: Callable[["Graph"], tuple["Graph", "MemoryPlan"]]
) -> "LargestSize[Graph]":
    """Search for the largest size of a dim, and tell of each plan on the way."""
    from pyanalyzer.graph import Graph, state_of
    from pyanalyzer.operations.largest import largest_size

    def tell(size: int, plan: "MemoryPlan") -> None:
        text.tell(f"planned {dim}={size} in {plan.arena_bytes:,} bytes")

    return largest_size(state_of(graph), dim, capacity, lambda state: make_plan(Graph(state)), tell)


def _check_destinations(graph: "Graph", plan_paths: Sequence[Path], model_path: Path | None) -> None:
    from pyanalyzer.analyses.memory.plan import refuse_to_save
    from pyanalyzer.graph import state_of

    state = state_of(graph)
    for path in plan_paths:
        refuse_to_save(state.model, file_to_write(path), state.files())
    if model_path:
        refuse_shared_outputs([*plan_paths, model_path])
        check_model_destination(graph, model_path)
    else:
        refuse_shared_outputs(plan_paths)


def _progress_printer() -> Callable[[int, int], None]:
    """Make a function that prints the arena and its bound as the search improves them, but not too often."""
    least_interval = 0.2 if sys.stderr.isatty() else 1.0
    start = time.monotonic()
    last_printed = -least_interval

    def print_progress(arena: int, bound: int) -> None:
        nonlocal last_printed
        elapsed = time.monotonic() - start
        if elapsed - last_printed >= least_interval:
            last_printed = elapsed
            text.tell(f"{elapsed:6.1f} s  {arena:,} bytes; the lower bound is {bound:,}")

    return print_progress


def _print_plan(plan: "MemoryPlan", search: "LargestSize[Graph] | None", as_json: bool) -> None:
    if as_json:
        text.print_json(plan.data if search is None else {**plan.data, "largest": search.data})
    else:
        text.print_lines(plan_lines(plan))
    if plan.is_interrupted:
        text.tell("the search was interrupted; this is the best plan so far")
    if plan.capacity is None:
        return
    if as_json:
        text.tell(capacity_line(plan))  # standard output must stay valid JSON
    else:
        text.print_lines([capacity_line(plan)])
    if search is not None and not as_json:
        text.print_lines([f"Largest    {search}"])


def plan_lines(plan: "MemoryPlan") -> Iterator[str]:
    """Yield the summary of a plan: its arena, its lower bound, its peak, and what shares memory."""
    arena = f"{plan.arena_bytes:,} bytes"
    if plan.arena_bytes >= 1024:
        arena += f" ({size_text(plan.arena_bytes)})"
    yield f"Arena      {arena} for {counted(len(plan.tensors), 'tensor')}"
    for space, size in plan.spaces.items():
        yield f"Space      {size:,} bytes of {space}"
    quality = "the plan is optimal" if plan.is_optimal else f"a gap of {100 * plan.gap:.3g}%"
    yield f"Bound      {plan.lower_bound_bytes:,} bytes{_orders_covered(plan)}: {quality}"
    if plan.peak["tensors"]:
        yield f"Peak       {_peak_text(plan.peak)}"
    if plan.outside:
        order = "a new order" if plan.is_reordered else "the order is kept"
        yield f"Sharing    {counted(len(plan.views), 'view')}, {len(plan.in_place):,} in place; {order}"
        yield f"Outside    {_outside_text(plan.outside)}"
    if runtime := plan.runtime:
        yield f"Runtime    its own planner needs {runtime.own_planner_bytes:,} bytes"
        yield f"Persistent an estimated {runtime.estimated_persistent_bytes:,} bytes, beside the arena"
        if runtime.unknown_kernels:
            yield f"Unknown    the scratch and persistent memory of {', '.join(runtime.unknown_kernels)}"


def capacity_line(plan: "MemoryPlan") -> str:
    """Say whether a plan fits into the capacity that the user gave."""
    if plan.fits is None:
        answer = "no fit was found in the time given, and none is ruled out; --time-limit buys more"
    elif plan.fits:
        answer = "it fits"
    else:
        answer = f"it cannot fit{_orders_covered(plan)}"
    return f"Capacity   {plan.capacity:,} bytes: {answer}"


def _peak_text(peak: Mapping[str, Any]) -> str:
    tensors = peak["tensors"]
    names = ", ".join(tensors[:_MOST_PEAK_TENSORS])
    if len(tensors) > _MOST_PEAK_TENSORS:
        names += f" and {len(tensors) - _MOST_PEAK_TENSORS:,} more"
    return f"{peak['bytes']:,} bytes at {peak.get('node') or peak['step']}: {names}"


def _outside_text(sizes: Mapping[str, int | None]) -> str:
    parts = []
    for kind, size in sizes.items():
        parts.append(f"{kind} unknown" if size is None else f"{kind} {size_text(size)}")
    return ", ".join(parts)


def _orders_covered(plan: "MemoryPlan") -> str:
    """Say which orders of the nodes the lower bound holds for. A list of buffers has no nodes."""
    if not plan.outside:
        return ""
    return " in any order" if plan.is_order_chosen else " in this order"
