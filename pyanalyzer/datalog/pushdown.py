"""Push selections and projections down to the stored relations, so that an engine parses fewer facts.

If the only use of `item` is `item(Id, _, "red")`, the engine gets just the red rows, without their
second column.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

from pyanalyzer.datalog.syntax import (
    Aggregate,
    Atom,
    Constant,
    Literal,
    Row,
    Rows,
    Rule,
    Variable,
    Wildcard,
    atoms,
    map_rule_atoms,
    variables,
    walk,
)


class _Selection(NamedTuple):
    """A test of one column. It must equal a constant, or be among the rows of a unary relation, or not be."""

    column: int
    constant: int | str | None = None
    relation: str = ""
    must_be_among: bool = True


RowFilter = tuple[tuple[_Selection, ...], ...]
"""The tests of each use of a relation. A row is kept if it passes all those of some use."""


def row_filters(rules: Sequence[Rule], outputs: Sequence[str]) -> dict[str, RowFilter]:
    """Return a filter for each stored relation whose every use tests a column."""
    derived = {rule.head.relation for rule in rules}
    uses: dict[str, list[tuple[_Selection, ...]]] = defaultdict(list)
    for body in _conjunctions(rules):
        stored = [x for x in body if isinstance(x, Atom) and x.relation not in derived]
        unary = [atom for atom in stored if len(atom.args) == 1 and isinstance(atom.args[0], Variable)]
        for atom in stored:
            uses[atom.relation].append(tuple(_selections(atom, unary)))
    return {
        name: tuple(dict.fromkeys(tests))
        for name, tests in uses.items()
        if name not in outputs and all(tests)
    }


def select_rows(name: str, row_filter: RowFilter, rows: Callable[[str], Rows]) -> Rows:
    """Return the rows of a relation that pass a filter."""
    matched: dict[Row, None] = {}
    for selections in row_filter:
        passing = rows(name)
        for column, constant, relation, must_be_among in selections:
            values = {value for (value,) in rows(relation)} if relation else {constant}
            passing = [row for row in passing if (row[column] in values) is must_be_among]
        matched.update(dict.fromkeys(passing))
    return list(matched)


def _conjunctions(rules: Sequence[Rule]) -> Iterator[Sequence[Literal]]:
    """Yield the body of each rule and of each aggregate."""
    for rule in rules:
        yield rule.body
        yield from (item.body for item in walk([rule.head, *rule.body]) if isinstance(item, Aggregate))


def _selections(atom: Atom, unary: Sequence[Atom]) -> Iterator[_Selection]:
    """Yield the tests that an atom's constants, and the `unary` atoms beside it, put on its columns."""
    for column, arg in enumerate(atom.args):
        if isinstance(arg, Constant):
            yield _Selection(column, constant=arg.value)
        # Unary atoms do not filter each other: two negated ones would lose the rows that they share.
        elif len(atom.args) > 1 and not atom.negated:
            for other in unary:
                if other.args[0] == arg:
                    yield _Selection(column, relation=other.relation, must_be_among=not other.negated)


def columns_read(rules: Sequence[Rule], stored: Collection[str]) -> dict[str, list[int]]:
    """Return the columns that the rules read, for each of the `stored` relations that has no rules."""
    read: dict[str, set[int]] = {name: set() for name in stored}
    for rule in rules:
        read.pop(rule.head.relation, None)
        occurrences = Counter(variables([rule.head, *rule.body]))
        top_level = {id(literal) for literal in rule.body}
        for atom in atoms([*rule.body, *rule.head.args]):
            if atom.relation not in read:
                continue
            for column, arg in enumerate(atom.args):
                is_singleton = isinstance(arg, Variable) and occurrences[arg.name] == 1
                # Inside an aggregate, a variable that occurs once still tells rows apart.
                is_ignored = isinstance(arg, Wildcard) or (is_singleton and id(atom) in top_level)
                if not is_ignored:
                    read[atom.relation].add(column)
    return {name: sorted(columns) for name, columns in read.items()}


def project_rule(rule: Rule, columns: Mapping[str, Sequence[int]]) -> Rule:
    """Keep only the listed arguments in the atoms of each relation in `columns`."""

    def project(atom: Atom) -> Atom:
        if atom.relation not in columns:
            return atom
        return replace(atom, args=tuple(atom.args[i] for i in columns[atom.relation]))

    return map_rule_atoms(rule, project)


def project_rows(rows: Rows, columns: Sequence[int]) -> Rows:
    """Keep only some columns of a table that has at least one row."""
    if not columns:
        return [()]
    cells = map(itemgetter(*columns), rows)
    if len(columns) == 1:
        return list(zip(dict.fromkeys(cells)))
    return list(cells)
