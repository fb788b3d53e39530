"""Find the operators, types and names that are written out in a goal or in a user's rules.

A string is taken for an operator or a type if it is compared with what comes from a built-in column called
`op` or `dtype`, however many of the user's own relations lie between.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.core.rulebook import HOME
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import (
    NOWHERE,
    SYMBOL,
    Atom,
    Comparison,
    Constant,
    Directive,
    Place,
    Rule,
    Term,
    Variable,
    is_name,
    walk,
)
from pyanalyzer.datalog.tables import read_input

OPERATOR, DTYPE = "op", "dtype"


class WrittenConstant(NamedTuple):
    """A string that a user wrote where an operator, a type or a name belongs."""

    role: str
    """OPERATOR, DTYPE, or the kind of the id that it names."""
    text: str
    place: Place


def is_users(place: Place) -> bool:
    """Say whether a place lies in a goal or a user's file. Built-in files have names relative to a home."""
    return place != NOWHERE and place.file not in _built_in_files()


@cache
def _built_in_files() -> frozenset[str]:
    return frozenset(
        path.relative_to(HOME).as_posix()
        for folder in ("facts", "logic")
        for path in HOME.glob(f"{folder}/**/*.dl")
    )


def written_constants(program: Program, relations: Sequence[str]) -> list[WrittenConstant]:
    """List the operators and types that the user's rules behind `relations` name."""
    needed = reachable(program.uses, relations)
    flow = _TextFlow(program)
    for rule in program.rules:
        if rule.head.relation in needed and is_users(rule.place):
            flow.add_rule(rule)
    tables = [
        each
        for each in program.directives
        if each.action == "input"
        and each.relation in needed
        and is_users(each.place)
        and "provider" not in each.options
    ]
    found: set[WrittenConstant] = set()
    for role in (OPERATOR, DTYPE):
        vertices = flow.vertices_with(role)
        found.update(each._replace(role=role) for each in vertices if isinstance(each, WrittenConstant))
        for table in tables:
            found.update(
                WrittenConstant(role, text, table.place) for text in flow.cells_in_file(table, vertices)
            )
    return sorted(found, key=lambda each: (each.place, each.text))


def written_names(program: Program, relations: Sequence[str]) -> list[WrittenConstant]:
    """List the names of nodes, values and graphs in the rules behind `relations`."""
    return [
        WrittenConstant(term.kind, str(term.value), rule.place)
        for rule in program.rules_for(relations)
        if rule.has_names
        for term in walk([rule.head, *rule.body])
        if isinstance(term, Constant) and is_name(term)
    ]


class _TextFlow:
    """How text moves through some rules. The vertices are columns, variables and constants."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.targets: dict[Hashable, set[Hashable]] = defaultdict(set)
        self.sources: dict[Hashable, set[Hashable]] = defaultdict(set)
        self.compared: set[tuple[Hashable, Hashable]] = set()

    def add_rule(self, rule: Rule) -> None:
        columns_of: dict[Hashable, list[Hashable]] = defaultdict(list)
        for item in walk(rule.body):
            if isinstance(item, Comparison) and item.op in ("=", "!="):
                sides = [self._term(rule, side, item.place) for side in (item.left, item.right)]
                for one, other in permutations(sides):
                    self.compared.add((one, other))
                    if item.op == "=":
                        self._add_flow(one, other)
            elif isinstance(item, Atom):
                for column, term in self._arguments(rule, item):
                    if isinstance(term, WrittenConstant):
                        self.compared.add((column, term))
                    elif term is not None:
                        columns_of[term].append(column)
                        if not item.negated:
                            self._add_flow(column, term)
        for joined in columns_of.values():
            self.compared.update((one, other) for one, other in permutations(joined, 2) if one != other)
        for column, term in self._arguments(rule, rule.head):
            self._add_flow(term, column)

    def _add_flow(self, source: Hashable, target: Hashable) -> None:
        if source is not None and target is not None and not isinstance(target, WrittenConstant):
            self.targets[source].add(target)
            self.sources[target].add(source)

    def _arguments(self, rule: Rule, atom: Atom) -> Iterator[tuple[Hashable, Hashable]]:
        for position, arg in enumerate(atom.args):
            yield self._column(atom.relation, position), self._term(rule, arg, atom.place)

    def _column(self, name: str, position: int) -> Hashable:
        """Return the vertex of a column. That of a built-in one is its role, if it has any."""
        relation = self.program.relations[name]
        column = relation.columns[position]
        if is_users(relation.place):
            return name, position
        return column.name if column.name in (OPERATOR, DTYPE) and column.kind == SYMBOL else None

    def _term(self, rule: Rule, term: Term, place: Place) -> Hashable:
        if isinstance(term, Variable):
            return id(rule), term
        if isinstance(term, Constant) and term.kind == SYMBOL:
            return WrittenConstant("", str(term.value), place)
        return None

    def vertices_with(self, role: str) -> set[Hashable]:
        """Return the vertices whose text is compared with an operator or a type, or is stated to be one."""
        carriers = reachable(self.targets, [role])
        ends = [other for one, other in self.compared if one in carriers and not self._can_hold(one, other)]
        return reachable(self.sources, [role, *ends])

    def _can_hold(self, vertex: Hashable, other: Hashable) -> bool:
        """Say whether another rule puts the constant `other` into a vertex, as into a column of messages."""
        return isinstance(other, WrittenConstant) and any(
            isinstance(source, WrittenConstant) and source != other and source.text == other.text
            for source in reachable(self.sources, [vertex])
        )

    def cells_in_file(self, directive: Directive, vertices: set[Hashable]) -> Iterator[str]:
        """Yield what the table of an `.input` line has in those of its columns that are among `vertices`."""
        relation, folder = self.program.relations[directive.relation], Path(directive.place.file).parent
        for position in range(len(relation.columns)):
            if (relation.name, position) in vertices:
                yield from (row[position] for row in read_input(directive, relation, folder))
