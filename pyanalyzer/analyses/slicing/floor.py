"""Say what holds the peak of a fitted model, and what would lower it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence

from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.analyses.slicing import reads
from pyanalyzer.analyses.slicing.report import INPUT, OPERAND, OUTPUT, PART, SKIP, Footprint, PeakTensor
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.util.messages import size_text

_NOTABLE_SHARE = 0.05
"""Advice is given only on what holds at least this share of the memory."""


def peak_tensors(session: Session, plan: MemoryPlan, whole_names: Container[str]) -> list[PeakTensor]:
    """List the tensors at the peak with their roles. `whole_names` are those of the model before slicing."""
    if not plan.steps:
        return []
    rows, names = session.safe_reasoner.read(*reads.FLOOR), session.model.names(VALUE)
    outermost = {row.node: row.outer for row in rows["outermost"]}
    outer = outermost[plan.steps[plan.peak["step"]]]
    in_use = {names[row.origin] for row in rows["needed_by"] if outermost[row.node] == outer}
    outputs = {names[row[0]] for row in rows["lasts"]}
    inputs = {names[value] for (value,) in session.rows("model_input")}
    sizes = {tensor.name: tensor.bytes for tensor in plan.tensors}

    def role(name: str) -> str:
        if name in outputs:
            return OUTPUT
        if name in inputs:
            return INPUT
        if name in in_use:
            return PART if session.model.is_inner(VALUE, session.model.id_of(VALUE, name)) else OPERAND
        return SKIP if name in whole_names else PART

    return [PeakTensor(name, sizes[name], role(name)) for name in plan.peak["tensors"]]


def advice(session: Session, footprint: Footprint, tensors: Sequence[PeakTensor]) -> Iterator[str]:
    """Yield a sentence for each thing that holds a notable share of the memory."""
    held: Counter[str] = Counter()
    for tensor in tensors:
        held[tensor.role] += tensor.bytes
    for role, size in held.most_common():
        if size < _NOTABLE_SHARE * footprint.bytes:
            continue
        largest = next(tensor.name for tensor in tensors if tensor.role == role)
        if role == OUTPUT:
            yield (
                f"outputs such as {largest} hold {size_text(size)}, and must be whole; "
                "prune --drop or --keep removes those that you do not need"
            )
        elif role == INPUT:
            yield f"inputs such as {largest} hold {size_text(size)}; only a smaller input lowers that"
        elif role == SKIP:
            yield (
                f"skips such as {largest} hold {size_text(size)} for later nodes; "
                "smaller sizes, or a narrower type, would lower that"
            )
        elif role == OPERAND:
            yield (
                f"{size_text(size)}, such as {largest}, are read or written whole at the peak"
                f"{_blockers(session, footprint.plan)}; smaller sizes, or a narrower type, would lower that"
            )


def _blockers(session: Session, plan: MemoryPlan) -> str:
    """Give the reasons of the rules against running the node at the peak in parts, if it lies in no loop."""
    node = plan.steps[plan.peak["step"]]
    if session.model.is_inner(NODE, node):
        return ""
    rows = session.safe_reasoner.read(*reads.BLOCKS)["part_blocked"]
    axes: dict[str, list[str]] = {}
    for row in sorted(row for row in rows if row.node == node):
        axes.setdefault(row.reason, []).append(str(row.axis))
    name = session.model.names(NODE)[node]
    return "".join(
        f"; {name} has no parts along axis {' or '.join(each)}, since {why}" for why, each in axes.items()
    )
