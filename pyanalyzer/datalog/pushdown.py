"""Push selections and projections down to the stored relations, so that an engine parses fewer facts.

If the only use of `item` is `item(Id, _, "red")`, the engine gets just the red rows, without their
second column.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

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
    """A test of one column: its value must be among `values`, or must not be."""

    column: int
    values: frozenset[Any]
    must_be_among: bool


def select_rows(
    rules: Sequence[Rule], rows: Callable[[str], Rows], outputs: Sequence[str]
) -> dict[str, Rows]:
    """Return the rows that some atom can match, for each stored relation whose every use tests a column."""
    derived = {rule.head.relation for rule in rules}
    uses: dict[str, list[tuple[_Selection, ...]]] = defaultdict(list)
    for body in _conjunctions(rules):
        stored = [x for x in body if isinstance(x, Atom) and x.relation not in derived]
        unary = [atom for atom in stored if len(atom.args) == 1 and isinstance(atom.args[0], Variable)]
        for atom in stored:
            uses[atom.relation].append(tuple(_selections(atom, unary, rows)))
    selected: dict[str, Rows] = {}
    for name, selections_by_use in uses.items():
        if name in outputs or not all(selections_by_use):
            continue
        matched: dict[Row, None] = {}
        for selections in set(selections_by_use):
            passing = rows(name)
            for column, values, must_be_among in selections:
                passing = [row for row in passing if (row[column] in values) is must_be_among]
            matched.update(dict.fromkeys(passing))
        selected[name] = list(matched)
    return selected


def _conjunctions(rules: Sequence[Rule]) -> Iterator[Sequence[Literal]]:
    """Yield the body of each rule and of each aggregate."""
    for rule in rules:
        yield rule.body
        yield from (item.body for item in walk([rule.head, *rule.body]) if isinstance(item, Aggregate))


def _selections(atom: Atom, unary: Sequence[Atom], rows: Callable[[str], Rows]) -> Iterator[_Selection]:
    """Yield the tests that an atom's constants, and the `unary` atoms beside it, put on its columns."""
    for column, arg in enumerate(atom.args):
        if isinstance(arg, Constant):
            yield _Selection(column, frozenset([arg.value]), must_be_among=True)
        # Unary atoms do not filter each other: two negated ones would lose the rows that they share.
        elif len(atom.args) > 1 and not atom.negated:
            for other in unary:
                if other.args[0] == arg:
                    values = frozenset(value for (value,) in rows(other.relation))
                    yield _Selection(column, values, must_be_among=not other.negated)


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
