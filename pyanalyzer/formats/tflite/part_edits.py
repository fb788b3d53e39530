"""Turn the steps of a sliced graph into the edits that add stock operators."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from pyanalyzer.core.edits import (
    AddNode,
    Edit,
    NewNode,
    NewValue,
    RemoveNodes,
    SetOrder,
    StoreConstant,
    Tensor,
    ValueRef,
)
from pyanalyzer.core.parts import Join, Piece, RunNode, Step, StepList, TakeRange
from pyanalyzer.formats.tflite.facts import TfliteFacts
from pyanalyzer.formats.tflite.part_support import PadImage
from pyanalyzer.formats.tflite.windows import WINDOWED


def edits_for(facts: TfliteFacts, graph: StepList) -> list[Edit]:
    """List the edits after which a subgraph, and those that it runs, have these steps."""
    return _GraphEdits(facts, graph).edits()


class _GraphEdits:
    def __init__(self, facts: TfliteFacts, graph: StepList) -> None:
        self._facts, self._graph = facts, graph
        runs = [step for step in graph.steps if isinstance(step, RunNode)]
        self._order = [
            node
            for node in dict.fromkeys(step.traits.node for step in runs)
            if facts.nodes[node].operator is not None
        ]
        self._edits: list[Edit] = []
        self._values: dict[Piece, NewValue] = {}
        self._constants: dict[Hashable, NewValue] = {}
        self._passed = 0
        """How many nodes of the order the steps have reached. New operators go after the last of those."""

    def edits(self) -> list[Edit]:
        replaced = set()
        for step in self._graph.steps:
            if not isinstance(step, RunNode):
                self._add(self._helper(step))
                continue
            if self._order[self._passed : self._passed + 1] == [step.traits.node]:
                self._passed += 1
            for body in step.bodies:
                self._edits += edits_for(self._facts, body)
            if not all(piece.is_original for piece in (*step.inputs, *step.outputs) if piece):
                replaced.add(step.traits.node)
                self._add(self._copy(step))
        return [RemoveNodes(sorted(replaced)), SetOrder(self._order), *self._edits]

    def _add(self, node: NewNode) -> None:
        anchor = self._order[max(self._passed - 1, 0)]
        self._edits.append(AddNode(node, anchor, is_before=not self._passed))

    def _value(self, piece: Piece) -> ValueRef:
        if piece.is_original:
            return piece.value
        if piece not in self._values:
            self._values[piece] = NewValue(f"part_{len(self._values)}", like=piece.value, shape=piece.shape)
        return self._values[piece]

    def _constant(self, numbers: Any, dtype: str = "int32", like: int | None = None) -> NewValue:
        """Store an array once, since every tensor takes room in the tail. `like` gives its quantisation."""
        array = np.array(numbers, dtype)
        key = array.shape, array.tobytes(), like
        if key not in self._constants:
            self._constants[key] = value = NewValue(f"numbers_{len(self._constants)}", like=like)
            self._edits.append(
                StoreConstant(value, Tensor(dtype, array.shape, array.tobytes), self._order[0])
            )
        return self._constants[key]

    def _helper(self, step: Step) -> NewNode:
        """Make the operator that cuts, joins or pads."""
        inputs, outputs = list(map(self._value, step.reads)), list(map(self._value, step.writes))
        (output,) = step.writes
        axes = range(len(output.shape))
        if isinstance(step, Join):
            return NewNode("CONCATENATION", inputs, outputs, {"axis": step.axis})
        if isinstance(step, TakeRange):
            starts = [step.start if axis == step.axis else 0 for axis in axes]
            return NewNode("SLICE", [*inputs, self._constant(starts), self._constant(output.shape)], outputs)
        assert isinstance(step, PadImage)
        inputs.append(self._constant([step.amounts.get(axis, (0, 0)) for axis in axes]))
        if not step.is_for_maximum:  # PAD fills in the zero point, which adds nothing to a sum
            return NewNode("PAD", inputs, outputs)
        lowest = -np.inf if output.dtype == "float32" else np.iinfo(output.dtype).min
        return NewNode("PADV2", [*inputs, self._constant([lowest], output.dtype, like=output.value)], outputs)

    def _copy(self, step: RunNode) -> NewNode:
        """Make a copy of an operator, with the operands and options that a part needs."""
        op, node, shape = step.traits.op, step.traits.node, step.writes[0].shape
        inputs = [self._value(piece) if piece else None for piece in step.inputs]
        outputs = [self._value(piece) if piece else None for piece in step.outputs]
        if op in ("EXPAND_DIMS", "RESHAPE", "SQUEEZE"):
            return NewNode("RESHAPE", [inputs[0], self._constant(shape)], outputs)
        attributes = {"padding": "VALID"} if op in WINDOWED and step.paddings else {}
        if op in ("PAD", "PADV2"):
            amounts = np.reshape(self._facts.operands(node).integers(1), (-1, 2))
            for axis, before, after in step.paddings:
                amounts[axis] = before, after
            inputs[1] = self._constant(amounts)
        elif op == "SLICE":
            inputs[1:] = self._constant(self._facts.operands(node).integers(1)), self._constant(shape)
        elif op == "RESIZE_NEAREST_NEIGHBOR":
            inputs[1] = self._constant(shape[1:3])
        return NewNode(op, inputs, outputs, attributes, like=node)
