"""Cut the facts of a later round down to the nodes around what has changed since the round before.

The rules then see a smaller model, and are told where it was cut. They take what comes in there as
unknown, and what goes out as needed, so a cut can hide a rewrite but cannot make a wrong one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set

from pyanalyzer.analyses.shapes.wiring import NO_INPUT, NO_OUTPUT
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.syntax import Row, Rows

_STRUCTURE = ("node_op", "node_input", "node_output")
_REACH = 2
"""No rule looks further than this many nodes from the one it changes, unless that is an `open_node`."""

NamedFacts = Mapping[str, Set[Row]]
"""Rows with names in place of ids, which can be compared between two models."""


def named_facts(reasoner: Reasoner, given: Iterable[str], derived: Iterable[str]) -> NamedFacts:
    """Return the structure of a model and the rows of some other relations, by name."""
    tables = {name: reasoner.rows(name) for name in (*_STRUCTURE, *given)} | reasoner.derive(*derived)
    declared = reasoner.program.relations
    return {name: set(reasoner.named(declared[name], rows).rows) for name, rows in tables.items()}


class Focus:
    """The nodes that a round looks at. `open_nodes` names those that must stay in view, changed or not."""

    def __init__(
        self, reasoner: Reasoner, edges: Edges, before: NamedFacts, now: NamedFacts, open_nodes: Set[str]
    ) -> None:
        self._model, self._edges = reasoner.model, edges
        self._readers: dict[int, list[int]] = defaultdict(list)
        for node, _, value in self._model.rows("node_input"):
            self._readers[value].append(node)
        # Hundreds of nodes may share an axis or a size, and no rule cares how many do.
        self._tiny = {value for (value,) in reasoner.rows("known_value")}
        self._tiny -= {value for value, _ in reasoner.rows("fixed_bytes")}

        changed: dict[str, set[object]] = defaultdict(set, {NODE: set(open_nodes)})
        for name, rows in now.items():
            for row in rows ^ before[name]:
                for kind, cell in zip(reasoner.program.relations[name].kinds, row, strict=True):
                    changed[kind].add(cell)
        nodes, values = (
            [id for id, name in enumerate(self._model.names(kind)) if name in changed[kind]]
            for kind in (NODE, VALUE)
        )
        self._nodes = self._around({*nodes, *self._touching(values)})
        # The rules about subgraphs and functions need each of them whole.
        self._nodes.update(row[0] for name in ("node_scope", "subgraph") for row in self._model.rows(name))

    def facts(self, also_values: Iterable[int] = ()) -> dict[str, Rows]:
        """Return the rows that replace the model's, with the nodes around `also_values` in view too."""
        nodes = self._nodes | self._around(set(self._touching(also_values)))
        facts: dict[str, Rows] = {
            name: [row for row in self._model.rows(name) if row[0] in nodes] for name in _STRUCTURE
        }
        values = {value for name in ("node_input", "node_output") for _, _, value in facts[name]}
        producers = self._edges.producers
        facts["computed_elsewhere"] = [(x,) for x in values if x in producers and producers[x] not in nodes]
        facts["read_elsewhere"] = [(x,) for x in values if not nodes.issuperset(self._readers[x])]
        return facts

    def _around(self, nodes: set[int]) -> set[int]:
        edges = self._edges
        for _ in range(_REACH):
            values = {value for node in nodes for value in (*edges.inputs[node], *edges.outputs[node])}
            nodes = nodes.union(self._touching(values - {NO_INPUT, NO_OUTPUT}))
        return nodes

    def _touching(self, values: Iterable[int]) -> Iterator[int]:
        """Yield the nodes that give or read some values."""
        producers = self._edges.producers
        for value in values:
            if value in producers:
                yield producers[value]
            if value in producers or value not in self._tiny:
                yield from self._readers[value]
