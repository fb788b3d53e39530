"""Number the places where the compiled patterns fit, and give the parts of each to the rules as facts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pyanalyzer.analyses.patterns.compiler import Compilation, Compiled
from pyanalyzer.analyses.patterns.constants import fitting_constants
from pyanalyzer.analyses.shapes.provider import SHAPES, inference_of
from pyanalyzer.core.pattern import REST
from pyanalyzer.core.reasoner import Provider, Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.semijoins import NeededFacts, needed_facts
from pyanalyzer.datalog.syntax import Row, Rows


@dataclass(frozen=True, slots=True)
class Candidate:
    """A place where one spelling of a pattern fits. The rules decide whether it is a legal match."""

    compiled: Compiled
    nodes: Mapping[str, int]
    """The matched node for each label of the pattern. An optional node that is missing has no entry."""
    values: Mapping[str, int]
    variables: Mapping[str, str]

    @property
    def pattern(self) -> str:
        """The name of its pattern."""
        return self.compiled.pattern.name

    @property
    def root(self) -> int:
        """The node that produces its first output."""
        return self.nodes[self.compiled.nodes[0].label]

    @property
    def outputs(self) -> list[int]:
        """The matched value for each output of the pattern."""
        return [self.values[name] for name in self.compiled.spelling.outputs]

    @property
    def constants(self) -> dict[str, int]:
        """The matched value for each constant of the pattern that every match has."""
        return {name: self.values[name] for name in self.compiled.spelling.constants if name in self.values}


class Matcher:
    """Provides the `candidate` relations. Its `reasoner` has the rules of the patterns beside the others."""

    def __init__(
        self,
        session: Session,
        compilation: Compilation,
        tolerance: float,
        more_providers: Mapping[str, Provider] | None = None,
    ) -> None:
        self.session, self.compilation, self.tolerance = session, compilation, tolerance
        self.model = session.model
        providers = {**session.reasoner.providers, **(more_providers or {}), "matcher": self}
        # Where inference fails there is no evidence, and so no match. That is not an error.
        providers[SHAPES.name] = session.lenient.reasoner.providers[SHAPES.name]
        self.reasoner: Reasoner = replace(session.reasoner, program=compilation.program, providers=providers)
        self.relations = [spelling.relation for spelling in compilation.spellings]
        """The relation of each spelling."""

    def rows(self, relation: str) -> Rows:
        """Return the rows of a relation whose provider is the matcher."""
        # The patterns' own rules read `constant_fits`, and the other relations follow from those rules.
        if relation == "constant_fits":
            return self._constant_fits
        return self._tables[relation]

    def preparation(self) -> Callable[[], object]:
        """Return a function that gathers the facts for matching, to be called while an engine is busy."""
        inference_of(self.session).pick_functions()
        return lambda: self._near_facts

    @cached_property
    def candidates(self) -> list[Candidate]:
        """All candidates, by id. At one root the larger come first, and then those with fewer swaps."""
        return sorted(self._unsorted, key=self._sort_key)

    def inputs(self, candidate: Candidate) -> dict[str, list[int | None]]:
        """Return the values that each input of the pattern stands for. None is an empty slot."""
        inputs: dict[str, list[int | None]] = {}
        for name in candidate.compiled.spelling.inputs:
            if name in candidate.values:
                inputs[name] = [candidate.values[name]]
        for node in candidate.compiled.nodes:
            if node.rest not in ("", REST):
                slots = self._slots[candidate.nodes[node.label]]
                further_slots = range(len(node.slots), max(slots, default=-1) + 1)
                inputs[node.rest] = [slots.get(slot) for slot in further_slots]
        return inputs

    @cached_property
    def _constant_fits(self) -> Rows:
        constants = {}
        for spelling in self.compilation.spellings:
            constants.update(spelling.constants)
        return fitting_constants(self.reasoner, constants, self.tolerance)

    @cached_property
    def _near_facts(self) -> NeededFacts:
        """The facts near the places where a pattern may fit."""
        return needed_facts(self.reasoner.program, self.reasoner, self.relations)

    @cached_property
    def _unsorted(self) -> list[Candidate]:
        facts, reasoner = self._near_facts, self.reasoner
        rows = reasoner.solver.solve(reasoner.program, facts, facts.outputs, meanwhile=self._make_names)
        candidates = []
        for spelling in self.compilation.spellings:
            candidates += [self._candidate(spelling, row) for row in sorted(rows.get(spelling.relation, ()))]
        return candidates

    def _make_names(self) -> None:
        """Have the model make the names by which matches are reported."""
        self.model.names(NODE)
        self.model.names(VALUE)

    def _candidate(self, compiled: Compiled, row: Row) -> Candidate:
        """Read a row of a spelling's relation: first come its nodes, then its values, then its variables."""
        cells, spelling = iter(row), compiled.spelling
        nodes = {node.label: next(cells) for node in compiled.nodes}
        values = {name: next(cells) for name in compiled.values}
        variables = {name: str(next(cells)) for name in compiled.variables}
        for label in compiled.optional_relations:
            # An optional node is there if its output is another value than its input.
            if values[label] != values[spelling.bypass_input(spelling.producers[label])]:
                nodes[label] = self._producers[values[label]]
        return Candidate(compiled, nodes, values, variables)

    def _sort_key(self, candidate: Candidate) -> tuple[int, str, int, int]:
        swaps = 0
        for node in candidate.compiled.nodes:
            if node.inputs and node.inputs[0] in candidate.values:
                first_input = self._slots[candidate.nodes[node.label]].get(0)
                if first_input != candidate.values[node.inputs[0]]:
                    swaps += 1
        size = len(set(candidate.nodes.values()))
        return candidate.root, candidate.pattern, -size, swaps

    @cached_property
    def _producers(self) -> dict[int, int]:
        return {value: node for node, _, value in self.model.rows("node_output")}

    @cached_property
    def _slots(self) -> dict[int, dict[int, int]]:
        return self._values_by_position("node_input")

    def _values_by_position(self, relation: str) -> dict[int, dict[int, int]]:
        """Index `node_input` or `node_output` by node and position, for the nodes of the candidates only."""
        index: dict[int, dict[int, int]] = {}
        for candidate in self._unsorted:
            for node in candidate.nodes.values():
                index[node] = {}
        if index:
            for node, position, value in self.model.rows(relation):
                if node in index:
                    index[node][position] = value
        return index

    @cached_property
    def _tables(self) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = defaultdict(list)
        ports = self._values_by_position("node_output")
        for id, candidate in enumerate(self.candidates):
            nodes, outputs = dict.fromkeys(candidate.nodes.values()), candidate.outputs
            inputs = {value for values in self.inputs(candidate).values() for value in values}
            produced = [value for node in nodes for value in ports[node].values()]
            tables["candidate"].append((id, candidate.pattern, candidate.root))
            tables["candidate_node"] += [(id, node) for node in nodes]
            tables["candidate_input"] += [(id, value) for value in inputs if value is not None]
            tables["candidate_output"] += [(id, position, value) for position, value in enumerate(outputs)]
            tables["candidate_inner"] += [(id, value) for value in produced if value not in outputs]
            tables["candidate_constant"] += [(id, value) for value in set(candidate.constants.values())]
        tables["candidate_value"] = list({(value,) for _, value in tables["candidate_inner"]})
        tables["candidate_form"] = list(self._forms())
        spans = self._spans()
        tables["candidate_horizon"] = [(id, last) for id, (_, last) in spans.items()]
        tables["in_stretch"] = list(self._stretches(spans.values()))
        return tables

    def _forms(self) -> Iterator[Row]:
        """Number the candidates in functions, with one number for those that differ only in their call."""
        definitions: dict[int, int] = dict(self.model.rows("node_definition"))
        numbers: dict[object, int] = {}
        for id, candidate in enumerate(self.candidates):
            if candidate.root not in definitions:
                continue
            nodes = tuple((label, definitions.get(node)) for label, node in candidate.nodes.items())
            names = {value: name for name, value in candidate.values.items()}
            read = [value for node in candidate.nodes.values() for value in self._slots[node].values()]
            form = candidate.compiled, nodes, tuple(map(names.get, read)), tuple(candidate.variables.items())
            yield id, numbers.setdefault(form, len(numbers))

    def _spans(self) -> dict[int, tuple[int, int]]:
        """Return the first and last place of each candidate that a path may leave before its root."""
        awaited = {before for before, _ in self.model.rows("control_edge")}
        leaky = {
            id: candidate.nodes.values()
            for id, candidate in enumerate(self.candidates)
            if len(candidate.outputs) > 1 or awaited.intersection(candidate.nodes.values()) - {candidate.root}
        }
        if not leaky:
            return {}  # this saves working out an order
        place_of: dict[int, int] = dict(self.reasoner.rows("node_place"))
        spans = {}
        for id, nodes in leaky.items():
            places = [place_of[node] for node in nodes]
            spans[id] = min(places), max(places)
        return spans

    def _stretches(self, spans: Collection[tuple[int, int]]) -> Iterator[Row]:
        """Merge overlapping spans into stretches, and yield each node in one with its first place.

        A cycle can go back to an earlier place only within a match, so it stays within one stretch.
        """
        if not spans:
            return
        node_at = {place: node for node, place in self.reasoner.rows("node_place")}
        start = end = -1
        for first, last in sorted(spans):
            if first > end:
                start = first
            for place in range(max(first, end + 1), last + 1):
                if place in node_at:
                    yield node_at[place], start
            end = max(end, last)


def grouped_by_id(rows: Iterable[Any]) -> dict[int, list[Any]]:
    """Sort named rows, and group them by their candidate. One that has no rows gives an empty list."""
    grouped = defaultdict(list)
    for row in sorted(rows):
        grouped[row.id].append(row)
    return grouped
