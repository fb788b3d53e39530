"""Rough counts of the values that a variable can take, from the sizes of the stored relations."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf
from operator import itemgetter

from pyanalyzer.datalog.strata import recursive_groups, rules_by_head
from pyanalyzer.datalog.syntax import (
    Atom,
    Comparison,
    Constant,
    Literal,
    Rows,
    Rule,
    Term,
    Variable,
    positive_atoms,
)

_DEEPEST = 30
"""How many relations deep an estimate goes. Anything below that counts as large."""
Counts = dict[str, float]


class Estimates:
    """One value of a `pairwise` relation is taken to be paired with all of another column."""

    def __init__(self, rules: Sequence[Rule], rows: Callable[[str], Rows], pairwise: set[str]) -> None:
        self.rows, self.pairwise, self.groups = rows, pairwise, recursive_groups(rules)
        self.defining = rules_by_head(rules)
        self.derived: dict[str, list[float]] = {}
        self.depth = 0
        self.stored: dict[tuple[str, tuple[tuple[int, object], ...]], tuple[int, list[float]]] = {}

    def values(self, body: Sequence[Literal], given: Mapping[str, float], *, by_joins: bool = True) -> Counts:
        """How many values each variable keeps in `body`. With `by_joins`, few values lead to few others."""
        counts = dict(given)
        shapes = [(atom, *self.shape(atom)) for atom in positive_atoms(body)]
        equalities = [x for x in body if isinstance(x, Comparison) and x.op == "="]

        def lower(term: Term, most: float) -> None:
            if isinstance(term, Variable):
                counts[term.name] = min(most, _count(term, counts))

        for _ in body:
            for atom, size, columns in shapes:
                pairs = list(zip(atom.args, columns, strict=True))
                shares = [
                    _count(arg, counts) / each
                    for arg, each in pairs
                    if isinstance(arg, Variable) and 0 < each < inf
                ]
                is_narrowed = by_joins and size < inf and atom.relation not in self.pairwise
                left = max(1.0, size * min(shares, default=1)) if is_narrowed else inf
                for arg, distinct in pairs:
                    lower(arg, min(distinct, left))
            for each in equalities:
                lower(each.left, _count(each.right, counts))
                lower(each.right, _count(each.left, counts))
        return counts

    def shape(self, atom: Atom) -> tuple[float, Sequence[float]]:
        """How many rows match the constants of `atom`, and how many values each column has in them."""
        name = atom.relation
        fixed = tuple((i, arg.value) for i, arg in enumerate(atom.args) if isinstance(arg, Constant))
        if name not in self.groups:
            if (name, fixed) not in self.stored:
                rows = self.rows(name)
                for column, value in fixed:
                    rows = [row for row in rows if row[column] == value]
                self.stored[name, fixed] = len(rows), _distinct(rows, len(atom.args))
            return self.stored[name, fixed]
        if name not in self.derived and self.depth < _DEEPEST:
            self.derive(self.groups[name] | {name})
        columns = self.derived.get(name, [inf] * len(atom.args))
        size = max(columns, default=1)
        if fixed and name not in self.pairwise and size < inf:
            size = max(1.0, size / max(1.0, *(columns[column] for column, _ in fixed)))
            return size, [min(each, size) for each in columns]
        return size, columns

    def derive(self, group: Collection[str]) -> None:
        """Each column gets the most that one rule gives it. A recursion is taken to walk everywhere."""
        rules = [rule for name in sorted(group) for rule in self.defining[name]]
        for name in group:
            self.derived[name] = _distinct(self.rows(name), len(self.defining[name][0].head.args))
        self.depth += 1
        for _ in range(sum(len(self.derived[name]) for name in group)):
            before = [self.derived[name] for name in group]
            for rule in rules:
                counts = self.values(rule.body, {}, by_joins=rule.uses.isdisjoint(group))
                pairs = zip(self.derived[rule.head.relation], rule.head.args, strict=True)
                self.derived[rule.head.relation] = [max(old, _count(arg, counts)) for old, arg in pairs]
            if before == [self.derived[name] for name in group]:
                break
        self.depth -= 1


def _count(term: Term, counts: Mapping[str, float]) -> float:
    if isinstance(term, Variable):
        return counts.get(term.name, inf)
    return 1 if isinstance(term, Constant) else inf


def _distinct(rows: Rows, width: int) -> list[float]:
    return [len(set(map(itemgetter(column), rows))) for column in range(width)]
