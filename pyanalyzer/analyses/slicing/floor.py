"""Say what holds the peak of a fitted model, and what would lower it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyanalyzer.analyses.slicing import reads
from pyanalyzer.analyses.slicing.report import INPUT, OPERAND, OUTPUT, PART, SKIP, Footprint, PeakTensor
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.util.messages import size_text

_NOTABLE_SHARE = 0.05
"""Advice is given only on what holds at least this share of the memory."""
_SMALLER_TENSORS = "smaller sizes, or a narrower type, would lower that"
_ADVICE = {
    OUTPUT: "outputs such as {name} hold {size} and must be whole; prune --drop removes unwanted ones",
    INPUT: "inputs such as {name} hold {size}; only a smaller input lowers that",
    SKIP: "skips such as {name} hold {size} for later nodes; " + _SMALLER_TENSORS,
    OPERAND: "operands such as {name} hold {size}, as a node or a region needs them whole; "
    + _SMALLER_TENSORS,
}


class Floor:
    """The peak of the model of `session`, which was `unsliced` before it was sliced."""

    def __init__(self, session: Session, footprint: Footprint, unsliced: Model) -> None:
        self._model, self._footprint, self._unsliced = session.model, footprint, unsliced
        self._rows = session.safe_reasoner.read(*reads.FLOOR)
        plan, names = footprint.plan, session.model.names(VALUE)
        self._node = plan.steps[plan.peak["step"]] if plan.steps else None
        self._sizes = {tensor.name: tensor.bytes for tensor in plan.tensors}
        self._outputs = {names[row.origin] for row in self._rows["lasts"]} & self._sizes.keys()

    def tensors(self) -> list[PeakTensor]:
        """List the tensors at the peak, largest first, with their roles."""
        if self._node is None:
            return []
        names, whole = self._model.names(VALUE), set(self._unsliced.names(VALUE))
        outermost = {row.node: row.outer for row in self._rows["outermost"]}
        needs = self._rows["needed_by"]
        in_use = {names[row.origin] for row in needs if outermost.get(row.node) == outermost[self._node]}
        inputs = {names[value] for (value,) in self._model.rows("model_input")}

        def role(name: str) -> str:
            if name in self._outputs:
                return OUTPUT
            if name in inputs:
                return INPUT
            if name not in whole:
                return PART
            return OPERAND if name in in_use else SKIP

        return [
            PeakTensor(name, self._sizes[name], role(name)) for name in self._footprint.plan.peak["tensors"]
        ]

    def advice(self, tensors: Sequence[PeakTensor]) -> Iterator[str]:
        """Yield a sentence for each role that holds a notable share, and for a node with no parts."""
        held = {role: [each.name for each in tensors if each.role == role] for role in _ADVICE}
        # Outputs set a floor even if they come after the peak. Views of one memory count once.
        names = self._model.names(VALUE)
        outputs = {names[value] for (value,) in self._model.rows("model_output")}
        by_offset = {each.offset: each.name for each in self._footprint.plan.tensors if each.name in outputs}
        held[OUTPUT] = list(by_offset.values())
        totals = {role: sum(map(self._sizes.__getitem__, listed)) for role, listed in held.items()}
        for role in sorted(totals, key=totals.__getitem__, reverse=True):
            if totals[role] > _NOTABLE_SHARE * self._footprint.bytes:
                largest = max(held[role], key=self._sizes.__getitem__)
                yield _ADVICE[role].format(name=largest, size=size_text(totals[role]))
        if self._footprint.constant_bytes > _NOTABLE_SHARE * self._footprint.bytes:
            size = size_text(self._footprint.constant_bytes)
            yield f"computed constants hold {size}; exporting them as weights would avoid that"
        yield from self._blockers()

    def _blockers(self) -> Iterator[str]:
        """Give the reasons of the rules, if the node at the peak is the model's own and has no parts."""
        node = self._node
        if node is None or any(row.node == node for row in self._rows["may_run_in_parts"]):
            return
        name = self._model.names(NODE)[node]
        if _operators_by_name(self._unsliced).get(name) != _operators_by_name(self._model)[name]:
            return
        axes: dict[str, list[str]] = {}
        for row in sorted(row for row in self._rows["part_blocked"] if row.node == node):
            axes.setdefault(row.reason, []).append(str(row.axis))
        for reason, listed in axes.items():
            yield f"{name} has no parts along axis {' or '.join(listed)}, since {reason}"


def _operators_by_name(model: Model) -> dict[str, str]:
    names = model.names(NODE)
    return {names[node]: op for node, op in model.rows("node_op")}
