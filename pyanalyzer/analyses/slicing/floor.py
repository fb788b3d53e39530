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
        if name not in whole_names:
            return PART
        return OPERAND if name in in_use else SKIP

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
                f"operands such as {largest} hold {size_text(size)}, as a node or a region needs them whole; "
                "smaller sizes, or a narrower type, would lower that"
            )
    yield from _blockers(session, footprint.plan)


def _blockers(session: Session, plan: MemoryPlan) -> Iterator[str]:
    """Give the reasons of the rules, if the node at the peak may run in parts along no axis at all."""
    if not plan.steps:
        return
    node, rows = plan.steps[plan.peak["step"]], session.safe_reasoner.read(*reads.FLOOR)
    if any(row.node == node for row in rows["may_run_in_parts"]):
        return
    axes: dict[str, list[str]] = {}
    for row in sorted(row for row in rows["part_blocked"] if row.node == node):
        axes.setdefault(row.reason, []).append(str(row.axis))
    name = session.model.names(NODE)[node]
    for reason, listed in axes.items():
        yield f"{name} has no parts along axis {' or '.join(listed)}, since {reason}"
