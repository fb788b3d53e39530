"""The tables that the transcription of a GE model fills, together with the nodes that they describe."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from pyanalyzer.datalog.syntax import Row
from pyanalyzer.formats.ge.nodes import Node, Nodes


class FactTables(Nodes):
    """A model's nodes, and the rows found so far. Each step of the transcription reads and adds to these."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.extra_values: list[tuple[Node, str]] = []
        """The values that are no ports: parameters and workspaces. Their ids follow those of the ports.

        Each has its node, and the label that its name has in place of a port number.
        """

    def add(self, relation: str, *row: Any) -> None:
        """Add one row to a relation."""
        self.tables[relation].append(row)

    def new_value(self, node: Node, label: str) -> int:
        """Give an id to a value that belongs to `node` and is not one of its ports."""
        self.extra_values.append((node, label))
        return self.value_count + len(self.extra_values) - 1
