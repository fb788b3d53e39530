"""Look up the nodes and values of a model, for the code that walks it."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from pyanalyzer.analyses.shapes.wiring import NO_INPUT, NO_OUTPUT, Wiring
from pyanalyzer.core.model import Model


class Edges(Wiring):
    """The wiring of a model, with lookups that give None, or nothing, for an empty slot or port."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.model = model

    @cached_property
    def producers(self) -> dict[int, int]:
        """The node that gives each computed value."""
        return {value: node for node, _, value in self.model.rows("node_output")}

    def nodes_of(self, *ops: str) -> list[int]:
        """List the nodes of some operators."""
        return [node for op in ops for node in self._nodes_by_op.get(op, ())]

    @cached_property
    def _nodes_by_op(self) -> dict[str, list[int]]:
        nodes = defaultdict(list)
        for node, op in enumerate(self.ops):
            nodes[op].append(node)
        return nodes

    def by_slot(self, node: int) -> dict[int, int]:
        """Return the value at each slot of a node that has one."""
        return {slot: value for slot, value in enumerate(self.inputs[node]) if value != NO_INPUT}

    def by_port(self, node: int) -> dict[int, int]:
        """Return the value at each port of a node that has one."""
        return {port: value for port, value in enumerate(self.outputs[node]) if value != NO_OUTPUT}

    def input(self, node: int, slot: int) -> int | None:
        """Return the value that a node reads at a slot, or None if the slot is empty."""
        inputs = self.inputs[node]
        return inputs[slot] if 0 <= slot < len(inputs) and inputs[slot] != NO_INPUT else None

    def first_output(self, node: int) -> int | None:
        """Return the value at a node's first port, or None if the port is empty."""
        outputs = self.outputs[node]
        return outputs[0] if outputs and outputs[0] != NO_OUTPUT else None
