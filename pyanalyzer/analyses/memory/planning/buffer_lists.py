"""Plans a plain list of buffers. Their lifetimes are given, so only the offsets are left to choose."""

from __future__ import annotations

import numpy as np

from pyanalyzer.analyses.memory.checker import check
from pyanalyzer.analyses.memory.plan import MemoryPlan, Placed, describe_peak
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.memory.timeline import live_bytes
from pyanalyzer.core.model import BufferTable, Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.errors import InputError
from pyanalyzer.packing.problem import FREE, Buffers, Packing
from pyanalyzer.packing.search import pack


def plan_buffer_list(reasoner: Reasoner, table: BufferTable, request: PlanRequest) -> MemoryPlan:
    """Give an offset to each buffer that has none, and keep the offsets that the list fixes."""
    model = reasoner.model
    if model.rows("placement"):
        _require_safe_fixed_offsets(reasoner, request)
    alignment = request.alignment or 1
    buffers = _buffers(model, table, alignment)

    def report(best: Packing) -> None:
        assert request.progress
        request.progress(best.arena, best.lower_bound)

    progress = report if request.progress else None
    packing = pack(buffers, capacity=request.capacity, seconds=request.seconds, progress=progress)
    offsets = packing.offsets.tolist()
    placed = list(map(Placed, model.names(VALUE), offsets, table.size, table.lower, table.upper))
    _, first, end = np.array(model.rows("buffer_life")).T
    live = live_bytes(first, end, buffers.size, len(table.times))
    return MemoryPlan(
        arena_bytes=packing.arena,
        lower_bound_bytes=packing.lower_bound,
        alignment=alignment,
        tensors=placed,
        buffers=placed,
        peak=describe_peak(table.times[int(live.argmax())], int(live.max()), placed),
        model=model,
        capacity=request.capacity,
        is_interrupted=packing.interrupted,
    )


def _require_safe_fixed_offsets(reasoner: Reasoner, request: PlanRequest) -> None:
    # With every value outside the plan, one that has no offset yet is no fault.
    only_fixed = reasoner.assuming(outside_plan=reasoner.model.rows("value"))
    verdict = check(only_fixed, request=PlanRequest(alignment=request.alignment))
    if not verdict:
        raise InputError(f"the fixed offsets are not safe: {verdict.problems[0]}")


def _buffers(model: Model, table: BufferTable, default_alignment: int) -> Buffers:
    count = model.count(VALUE)
    fixed = np.full(count, FREE)
    for value, _, offset, _ in model.rows("placement"):
        fixed[value] = offset
    alignments: dict[int, int] = dict(model.rows("value_alignment"))
    return Buffers(
        lower=np.array(table.lower, np.int64),
        upper=np.array(table.upper, np.int64),
        size=np.array(table.size, np.int64),
        alignment=np.array([alignments.get(value, default_alignment) for value in range(count)], np.int64),
        fixed=fixed,
    )
