"""The `plan` command."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pyanalyzer.cli.options import common, edited_model, kernels
from pyanalyzer.cli.options.destinations import check_model_destination, file_to_write
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.plans import print_plan, progress_printer
from pyanalyzer.cli.output.status import exit_with_answer
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import refuse_shared_outputs

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.plan import MemoryPlan
    from pyanalyzer.graph import Graph
    from pyanalyzer.operations.largest import LargestSize


@on_model
def plan(
    graph: "Graph",
    outputs: Annotated[
        list[Path] | None,
        Option("-o", "--output", metavar="PLAN", help=".json, .csv, .h, a GE dump or .tflite; repeatable."),
    ] = None,
    in_place: kernels.InPlace = None,
    no_in_place: kernels.NoInPlace = False,
    no_views: kernels.NoViews = False,
    all_inside: kernels.AllInside = False,
    share: Annotated[
        common.Strings,
        Option(metavar="OUTPUT=INPUT", help="This output is a cache, updated in place; * is a wildcard."),
    ] = None,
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
    if largest is not None and capacity is None:
        raise InputError("--largest needs --capacity, the memory that the size must fit into")
    plan_paths = outputs or []
    _check_destinations(graph, plan_paths, write_model)
    verification = edited_model.plan_verification(graph, plan_paths, verify, inputs)
    request: dict[str, Any] = {
        "in_place": kernels.in_place_argument(in_place, no_in_place),
        "views": not no_views,
        "all_inside": all_inside,
        "share": share or (),
        "alignment": alignment,
        "capacity": capacity,
        "time_limit": time_limit,
        "progress": progress_printer() if time_limit else None,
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
    print_plan(found, search, as_json)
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
