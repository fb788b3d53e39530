"""What `analyze`, `batch`, `audit` and the report know of memory planning."""

from collections.abc import Sequence
from pathlib import Path

from pyanalyzer.analyses.memory import reads, summary
from pyanalyzer.analyses.memory.checker import GEOMETRY
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.memory.schedule import ORDER
from pyanalyzer.core.analysis import (
    Analysis,
    AnalysisInput,
    ComputedRows,
    DataSet,
    Metric,
    ModelOption,
    Obstacle,
    PageSection,
    RequestKind,
    StoredMetric,
    SummarySection,
)
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.datalog.syntax import NUMBER, SYMBOL, Atom, Comparison, Literal, Term
from pyanalyzer.errors import InputError

ArenaSize = int | str
"""The bytes of a plan's arena, or the reason why there is no plan."""


def _planned_tensors(given: AnalysisInput) -> ComputedRows:
    """Plan the model's memory. With an unknown size, record the reason and go on."""
    try:
        plan = given.graph.plan(time_limit=given.options.get("time_limit"))
    except InputError as error:
        return ComputedRows((), {"no_arena_reason": str(error)})
    return ComputedRows(plan.tensors, {"arena_bytes": plan.arena_bytes})


_PLANNED_TENSORS = DataSet(
    name="planned_tensor",
    columns=[
        ("value", SYMBOL),
        ("offset", NUMBER),
        ("bytes", NUMBER),
        ("lower", NUMBER),
        ("upper", NUMBER),
        ("space", SYMBOL),
    ],
    compute=_planned_tensors,
    reads=reads.PLAN,
    summary_columns={"arena_bytes": int, "no_arena_reason": str},
    uses_default_profile=True,  # a plan is made without the profile, and checked with it
)


def _arena_size(given: AnalysisInput) -> ArenaSize:
    try:
        size: int = given.graph.plan(time_limit=0).arena_bytes
    except InputError as error:
        return str(error)
    return size


def _is_smaller(old: ArenaSize, new: ArenaSize) -> bool:
    """Say whether the new rules give a smaller arena, or a plan where the old ones gave none."""
    if isinstance(new, str):
        return False
    return isinstance(old, str) or new < old


def _arena_text(size: ArenaSize) -> str:
    return f"none ({size})" if isinstance(size, str) else f"{size:,} bytes"


def _obstacle(size: ArenaSize) -> Obstacle | None:
    if isinstance(size, int):
        return None
    return Obstacle(
        cause=f"the edits bear on plans, and it could not be planned: {size}",
        remedy="mend that, or leave the model out; "
        "sizes go in --dim, or in dims, shapes or bounds of --config",
    )


_ARENA = Metric(
    name="arena",
    depends_on=[_PLANNED_TENSORS.name],
    measure=_arena_size,
    permits_more=_is_smaller,
    describe=lambda old, new: f"arena {_arena_text(old)} -> {_arena_text(new)}",
    obstacle=_obstacle,
    stored=StoredMetric(
        data_set=_PLANNED_TENSORS.name,
        summary_columns=["arena_bytes", "no_arena_reason"],
        value=lambda size, reason: reason or size,
        rows_only_name="offsets",
        rows_only_text="the plan differs, with an arena of the same size",
    ),
)


def _is_ever_written(row: Sequence[Term]) -> list[Literal]:
    """Exclude unused permissions: nothing writes an input or a weight, or a value into itself."""
    value, other = row
    return [
        Comparison("!=", value, other, VALUE),
        Atom("model_input", (value,), negated=True),
        Atom("initializer", (value,), negated=True),
    ]


MEMORY = Analysis(
    name="memory",
    computations=[ORDER, GEOMETRY],
    summary=[
        SummarySection(key="memory", figures=summary.own_plan_figures, lines=summary.own_plan_lines),
        SummarySection(key="arena", figures=summary.arena_figures, lines=summary.arena_lines),
    ],
    page=[PageSection(Path(__file__).with_name("section.html"), summary.page_variables, comes_first=True)],
    batch_choices={"plan": [_PLANNED_TENSORS.name]},
    data_sets=[_PLANNED_TENSORS],
    reads_after_edit=reads.REPLAN,
    options=[
        ModelOption(
            name="time_limit",
            types=(int, float),
            description="a number",
            check=lambda seconds: PlanRequest(seconds=seconds),
            in_audits=0,  # a search that ends by the clock would differ between the sides by chance
        )
    ],
    metrics=[_ARENA],
    requests=[
        RequestKind(
            option="plan --in-place",
            given=["declared_in_place"],
            reads=["may_run_in_place", "in_place_option"],
        )
    ],
    risk_conditions={"may_reuse": _is_ever_written},
    plan_inputs=[
        "plan_setting",
        "placement",
        "arena_size",
        "memory_neighbour",
        "has_many_neighbours",
        "listed_in_place",
        "listed_view",
    ],
)
