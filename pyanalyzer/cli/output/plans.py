"""Print a memory plan, the progress of its search, and what would help if it misses its capacity."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pyanalyzer.cli.output import text
from pyanalyzer.util.messages import counted, size_text

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.plan import MemoryPlan, Remedy
    from pyanalyzer.graph import Graph
    from pyanalyzer.operations.largest import LargestSize

_MOST_PEAK_TENSORS = 8
"""How many of the tensors that are alive at the peak get a line."""
_MOST_OPTION_WORDS = 6
_INDENT = " " * 11
_KERNEL_DUTIES = {
    "replace": "written after the old content's last reader",
    "elementwise": "computed in place",
    "update": "updated in place",
    "full length": "updated in place, if the input is given the whole buffer's length",
    "unchanged": "passed on unchanged",
    "append": "appended to",
    "move rows": "appended to by a kernel that must move the old rows, the last first",
}


def progress_printer() -> Callable[[int, int], None]:
    """Make a function that prints the arena and its bound as the search improves them, but not too often."""
    tell = text.progress_teller()
    return lambda arena, bound: tell(f"{arena:,} bytes; the lower bound is {bound:,}")


def print_plan(plan: "MemoryPlan", search: "LargestSize[Graph] | None", as_json: bool) -> None:
    """Print a plan, with the answer about its capacity and the result of a search for the largest size."""
    if as_json:
        text.print_json(_plan_data(plan, search))
    else:
        text.print_lines(plan_lines(plan))
    if plan.is_interrupted:
        text.tell("the search was interrupted; this is the best plan so far")
    if plan.capacity is None:
        return
    if as_json:
        text.tell(capacity_line(plan))  # standard output must stay valid JSON
        return
    text.print_lines([capacity_line(plan)])
    if search is not None:
        text.print_lines([f"Largest    {search}"])
    if not plan.is_interrupted:
        text.result_stream().flush()  # the answer need not wait for the plans that the remedies take
        text.print_lines(_remedy_lines(plan))


def _plan_data(plan: "MemoryPlan", search: "LargestSize[Graph] | None") -> dict[str, Any]:
    data = plan.data
    if plan.capacity is not None:
        remedies = [] if plan.is_interrupted else [remedy._asdict() for remedy in plan.remedies]
        data["capacity"] = {"bytes": plan.capacity, "fits": plan.fits, "remedies": remedies}
    if search is not None:
        data["largest"] = search.data
    return data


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
        yield from _peak_lines(plan)
    if plan.outside:
        order = "a new order" if plan.is_reordered else "the order is kept"
        yield f"Sharing    {counted(len(plan.views), 'view')}, {len(plan.in_place):,} in place; {order}"
        yield from _cache_lines(plan)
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
    if plan.persistent_bytes:
        answer += (
            f"; with the persistent bytes it needs an estimated {plan.arena_bytes + plan.persistent_bytes:,}"
        )
    return f"Capacity   {plan.capacity:,} bytes: {answer}"


def _peak_lines(plan: "MemoryPlan") -> Iterator[str]:
    peak, tensors = plan.peak, plan.peak_tensors
    yield f"Peak       {peak['bytes']:,} bytes at {peak.get('node') or peak['step']}"
    rows = []
    for tensor in tensors[:_MOST_PEAK_TENSORS]:
        label = f"{tensor.name}  in {tensor.module}" if tensor.module else tensor.name
        rows.append((size_text(tensor.bytes), tensor.share, label))
    if rest := tensors[_MOST_PEAK_TENSORS:]:
        size = sum(tensor.bytes for tensor in rest)
        rows.append((size_text(size), size / peak["bytes"], f"{len(rest):,} more"))
    width = max(len(size) for size, _, _ in rows)
    for size_label, share, label in rows:
        yield f"{_INDENT}{size_label:>{width}} {share:4.0%}  {label}"


def _cache_lines(plan: "MemoryPlan") -> Iterator[str]:
    if not plan.shared:
        return
    size = size_text(sum(each.bytes for each in plan.shared))
    in_arena = {tensor.name for tensor in plan.tensors}
    is_inside = all(each.input in in_arena for each in plan.shared)
    place = "in the arena" if is_inside else "which the caller provides"
    yield f"Caches     {counted(len(plan.shared), 'shared buffer')} of {size} in all, {place}"
    for how, count in Counter(each.how for each in plan.shared).items():
        yield f"{_INDENT}{count:,} {_KERNEL_DUTIES.get(how, how)}"


def _remedy_lines(plan: "MemoryPlan") -> Iterator[str]:
    heading = "Would help "
    for remedy in plan.remedies:
        yield f"{heading}{_remedy_text(remedy, plan.persistent_bytes)}"
        heading = _INDENT


def _remedy_text(remedy: "Remedy", persistent_bytes: int) -> str:
    words = shlex.join(remedy.options[:_MOST_OPTION_WORDS])
    if len(remedy.options) > _MOST_OPTION_WORDS:
        words += " ..."
    if remedy.command != "plan":
        words = f"pyanalyzer {remedy.command} {words}"
    action = f"{words} ({remedy.description})" if words else remedy.description
    if remedy.arena_bytes is None or remedy.saved_bytes is None:
        return action
    outcome = "fits" if remedy.fits else "is not enough"
    needed = size_text(remedy.arena_bytes + persistent_bytes)
    if persistent_bytes:
        needed = f"an estimated {needed} in all"
    return f"{action}: {size_text(remedy.saved_bytes)} less, and {needed} {outcome}"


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
