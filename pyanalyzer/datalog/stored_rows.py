"""The rows that a query starts from, and all that slicing needs to know about them."""

from __future__ import annotations

from collections import defaultdict
from operator import itemgetter
from typing import Any, Protocol

from pyanalyzer.datalog.estimates import Cardinality, Constants, cardinality_of
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.pushdown import RowFilter, select_rows
from pyanalyzer.datalog.syntax import Constant, Row, Rows, Rule, Term, is_name, map_rule
from pyanalyzer.errors import InputError


class Facts(Protocol):
    """The source of a program's input relations."""

    def rows(self, relation: str) -> Rows:
        """Return the rows of an input relation."""

    def id_of(self, kind: str, name: str) -> int:
        """Return the id that a name stands for. Raises InputError if there is none."""


def with_ids(rule: Rule, facts: Facts) -> Rule:
    """Replace each name in a rule by its id."""

    def resolve(term: Term) -> Term:
        if isinstance(term, Constant) and is_name(term):
            return Constant(facts.id_of(term.kind, str(term.value)), term.kind)
        return term

    try:
        return map_rule(rule, resolve) if rule.has_names else rule
    except InputError as error:
        raise rule.place.error(str(error)) from None


class StoredRows:
    """The rows that are given or that the program states. A relation is fetched when it is first needed."""

    def __init__(self, program: Program, facts: Facts, rules_with_names: list[Rule]) -> None:
        self._program, self._facts = program, facts
        self._with_ids = tuple(with_ids(rule, facts) for rule in rules_with_names)
        self._named_facts: dict[str, list[Row]] = defaultdict(list)
        for rule in self._with_ids:
            if rule.is_fact:
                self._named_facts[rule.head.relation].append(rule.row())
        self._rows: dict[tuple[str, RowFilter], Rows] = {}
        self._cells: dict[tuple[str, int], set[Any]] = {}
        self._cardinalities: dict[tuple[str, RowFilter, Constants], Cardinality] = {}

    def rules_with_ids(self) -> tuple[Rule, ...]:
        """Return the rules that had names in them, in the same order, with ids in place of those."""
        return self._with_ids

    def rows(self, name: str, row_filter: RowFilter = ()) -> Rows:
        """Return the rows of a relation, or those that pass a filter."""
        if (name, row_filter) not in self._rows:
            rows = select_rows(name, row_filter, self.rows) if row_filter else self._fetch(name)
            self._rows[name, row_filter] = rows
        return self._rows[name, row_filter]

    def _fetch(self, name: str) -> Rows:
        given = self._facts.rows(name) if name in self._program.inputs else ()
        stated = [*self._program.facts.get(name, ()), *self._named_facts[name]]
        return [*given, *stated] if stated else given

    def has_rows(self, name: str, row_filter: RowFilter = ()) -> bool:
        """Say whether `rows` would return any."""
        return bool(self.rows(name, row_filter))

    def has_cell(self, name: str, column: int, value: object) -> bool:
        """Say whether some row of a relation has this value in this column."""
        if (name, column) not in self._cells:
            self._cells[name, column] = set(map(itemgetter(column), self.rows(name)))
        return value in self._cells[name, column]

    def cardinality(self, name: str, row_filter: RowFilter, constants: Constants) -> Cardinality:
        """Count the rows that pass a filter and have these constants."""
        key = (name, row_filter, constants)
        if key not in self._cardinalities:
            width = len(self._program.relations[name].columns)
            self._cardinalities[key] = cardinality_of(self.rows(name, row_filter), constants, width)
        return self._cardinalities[key]
