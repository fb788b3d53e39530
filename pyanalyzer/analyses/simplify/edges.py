"""The inputs and outputs of each node as lists, for the code that walks a model."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.core.structure import run_order
from pyanalyzer.datalog.syntax import Rows

Slots = list[int | None]
"""Values by slot or by port, with None for an empty one."""


class Edges:
    """The operator, the inputs and the outputs of each node of a model, by id."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.ops: list[str] = [op for _, op in sorted(model.rows("node_op"))]
        self.inputs = _by_position(model.rows("node_input"), model.count(NODE))
        self.outputs = _by_position(model.rows("node_output"), model.count(NODE))

    @cached_property
    def producers(self) -> dict[int, int]:
        """The node that gives each computed value."""
        return {value: node for node, _, value in self.model.rows("node_output")}

    @cached_property
    def run_order(self) -> dict[int | None, list[int]]:
        """The nodes of each graph in an order in which they can run. The main graph is None."""
        return run_order(self.model)

    def nodes_of(self, *ops: str) -> list[int]:
        """List the nodes of some operators."""
        return [node for op in ops for node in self._nodes_by_op.get(op, ())]

    @cached_property
    def _nodes_by_op(self) -> dict[str, list[int]]:
        nodes = defaultdict(list)
        for node, op in enumerate(self.ops):
            nodes[op].append(node)
        return nodes

    def input(self, node: int, slot: int) -> int | None:
        """Return the value that a node reads at a slot, or None if the slot is empty."""
        inputs = self.inputs[node]
        return inputs[slot] if slot < len(inputs) else None

    def first_output(self, node: int) -> int | None:
        """Return the value at a node's first port, or None if the port is empty."""
        outputs = self.outputs[node]
        return outputs[0] if outputs else None


def _by_position(rows: Rows, node_count: int) -> list[Slots]:
    lists: list[Slots] = [[] for _ in range(node_count)]
    for node, position, value in sorted(rows):
        values = lists[node]
        if len(values) < position:
            values += [None] * (position - len(values))
        values.append(value)
    return lists
