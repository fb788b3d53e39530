"""Number the rows of the compiled patterns, and list their parts as facts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from pyanalyzer.analyses.patterns.compiler import Compilation, Compiled
from pyanalyzer.analyses.patterns.constants import fitting
from pyanalyzer.analyses.shapes.provider import SHAPES
from pyanalyzer.core.pattern import REST
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.syntax import Row, Rows


@dataclass(frozen=True, slots=True)
class Candidate:
    compiled: Compiled
    nodes: Mapping[str, int]
    """By label; an optional one only where it is there."""
    values: Mapping[str, int]
    variables: Mapping[str, str]

    @property
    def pattern(self) -> str:
        return self.compiled.pattern.name

    @property
    def root(self) -> int:
        return self.nodes[self.compiled.nodes[0].label]

    @property
    def outputs(self) -> list[int]:
        return [self.values[name] for name in self.compiled.spelling.outputs]

    @property
    def constants(self) -> dict[str, int]:
        return {name: self.values[name] for name in self.compiled.spelling.constants if name in self.values}


class Matcher:
    """Its `reasoner` knows the patterns. Where inference fails there is no evidence, and so no match."""

    def __init__(self, session: Session, compilation: Compilation, tolerance: float) -> None:
        self.session, self.compilation, self.tolerance = session, compilation, tolerance
        self.model = session.model
        providers = {**session.reasoner.providers, "matcher": self}
        providers[SHAPES.name] = session.lenient.reasoner.providers[SHAPES.name]
        self.reasoner: Reasoner = replace(session.reasoner, program=compilation.program, providers=providers)
        self.relations = [each.relation for each in compilation.spellings]

    def rows(self, relation: str) -> Rows:
        return self._fits if relation == "constant_fits" else self._tables[relation]

    @cached_property
    def _fits(self) -> Rows:
        constants = {name: x for each in self.compilation.spellings for name, x in each.constants.items()}
        return fitting(self.reasoner, constants, self.tolerance)

    @cached_property
    def _producers(self) -> dict[int, int]:
        return {value: node for node, _, value in self.model.rows("node_output")}

    @cached_property
    def _unsorted(self) -> list[Candidate]:
        found = self.reasoner.derive(*self.relations)
        return [
            self._candidate(each, row)
            for each in self.compilation.spellings
            for row in sorted(found[each.relation])
        ]

    def _candidate(self, compiled: Compiled, row: Row) -> Candidate:
        cells, spelling = iter(row), compiled.spelling
        nodes = {node.label: next(cells) for node in compiled.nodes}
        values = {name: next(cells) for name in compiled.values}
        for node in spelling.nodes if len(nodes) < len(spelling.nodes) else ():
            if node.is_optional and values[node.label] != values[spelling.passed(node)]:
                nodes[node.label] = self._producers[values[node.label]]
        return Candidate(compiled, nodes, values, {name: str(next(cells)) for name in compiled.variables})

    def _edges(self, relation: str) -> dict[int, dict[int, int]]:
        edges: dict[int, dict[int, int]] = {
            node: {} for each in self._unsorted for node in each.nodes.values()
        }
        for node, position, value in self.model.rows(relation) if edges else ():
            if node in edges:
                edges[node][position] = value
        return edges

    @cached_property
    def _slots(self) -> dict[int, dict[int, int]]:
        return self._edges("node_input")

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The index is the id. At one root, the larger goes first, and then the one that is as written."""

        def rank(each: Candidate) -> tuple[int, str, int, int]:
            swaps = sum(
                self._slots[each.nodes[node.label]].get(0) != each.values[node.inputs[0]]
                for node in each.compiled.nodes
                if node.inputs and node.inputs[0] in each.values
            )
            return each.root, each.pattern, -len(set(each.nodes.values())), swaps

        return sorted(self._unsorted, key=rank)

    def inputs(self, candidate: Candidate) -> dict[str, list[int | None]]:
        """The values that each input of the pattern stands for."""
        spelling = candidate.compiled.spelling
        inputs: dict[str, list[int | None]] = {
            name: [candidate.values[name]] for name in spelling.inputs if name in candidate.values
        }
        for node in (node for node in candidate.compiled.nodes if node.rest not in ("", REST)):
            slots = self._slots[candidate.nodes[node.label]]
            inputs[node.rest] = list(map(slots.get, range(len(node.slots), max(slots, default=-1) + 1)))
        return inputs

    @cached_property
    def _tables(self) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = defaultdict(list)
        ports = self._edges("node_output")
        for id, each in enumerate(self.candidates):
            nodes, outputs = dict.fromkeys(each.nodes.values()), each.outputs
            inputs = {value for values in self.inputs(each).values() for value in values if value is not None}
            tables["candidate"].append((id, each.pattern, each.root))
            tables["candidate_node"] += [(id, node) for node in nodes]
            tables["candidate_input"] += [(id, value) for value in inputs]
            tables["candidate_output"] += [(id, *pair) for pair in enumerate(outputs)]
            tables["candidate_inner"] += [
                (id, x) for node in nodes for x in ports[node].values() if x not in outputs
            ]
            tables["candidate_constant"] += [(id, value) for value in set(each.constants.values())]
        tables["candidate_value"] = list(zip({value for _, value in tables["candidate_inner"]}))
        tables["candidate_form"] = list(self._forms())
        spans = self._spans()
        tables["candidate_horizon"] = [(id, last) for id, (_, last) in spans.items()]
        tables["in_stretch"] = list(self._stretches(spans.values()))
        return tables

    def _forms(self) -> Iterator[Row]:
        definitions: dict[int, int] = dict(self.model.rows("node_definition"))
        forms: dict[object, int] = defaultdict(count().__next__)
        for id, each in enumerate(self.candidates if definitions else ()):
            if each.root in definitions:
                nodes = tuple((label, definitions.get(node)) for label, node in each.nodes.items())
                names = {value: name for name, value in each.values.items()}
                reads = tuple(
                    names.get(value) for node in each.nodes.values() for value in self._slots[node].values()
                )
                yield id, forms[each.compiled, nodes, reads, tuple(each.variables.items())]

    def _spans(self) -> dict[int, tuple[int, int]]:
        """The first and last place of each candidate that a path may leave other than through its root."""
        controlling = {before for before, _ in self.model.rows("control_edge")}
        ids = [
            id
            for id, each in enumerate(self.candidates)
            if len(each.outputs) > 1 or controlling.intersection(each.nodes.values()) - {each.root}
        ]
        places: dict[int, int] = dict(self.reasoner.rows("node_place")) if ids else {}
        parts = {id: [places[node] for node in self.candidates[id].nodes.values()] for id in ids}
        return {id: (min(each), max(each)) for id, each in parts.items()}

    def _stretches(self, spans: Collection[tuple[int, int]]) -> Iterator[Row]:
        """A cycle goes back in place only within a match, so it stays among those whose spans overlap."""
        nodes = {place: node for node, place in self.reasoner.rows("node_place")} if spans else {}
        stretch = end = -1
        for first, last in sorted(spans):
            if first > end:
                stretch = first
            yield from ((nodes[x], stretch) for x in range(max(first, end + 1), last + 1) if x in nodes)
            end = max(end, last)


def by_id(rows: Rows) -> dict[int, list[Row]]:
    grouped: dict[int, list[Row]] = defaultdict(list)
    for row in sorted(rows):
        grouped[row[0]].append(row[1:])
    return grouped
