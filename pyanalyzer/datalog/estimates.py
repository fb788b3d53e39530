"""Estimate how many values each variable of a rule body can take, from the sizes of the stored relations.

The magic-sets rewrite uses these cardinality estimates to choose the end from which to traverse a closure.
A poor estimate costs time, and never changes an answer.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf
from operator import itemgetter
from typing import NamedTuple

from pyanalyzer.datalog.strata import recursive_components, rules_by_head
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

_MAX_DEPTH = 30
"""How many relations deep an estimate goes. Anything below that counts as large."""


class Cardinality(NamedTuple):
    """The size of a relation."""

    rows: float
    distinct: Sequence[float]
    """The number of different values in each column."""


Constants = tuple[tuple[int, object], ...]
"""The constants of an atom, each with its column."""
RowCounter = Callable[[str, Constants], Cardinality]
"""Counts the stored rows of a relation that have some constants."""


def cardinality_of(rows: Rows, constants: Constants, width: int) -> Cardinality:
    """Count the rows that have these constants, and the different values in each of their columns."""
    for column, value in constants:
        rows = [row for row in rows if row[column] == value]
    return Cardinality(len(rows), [len(set(map(itemgetter(column), rows))) for column in range(width)])


class Estimates:
    """Cardinality estimates for one program on its stored rows.

    In a `pairwise` relation, one value is assumed to be paired with every value of the other columns.
    """

    def __init__(self, rules: Sequence[Rule], count_rows: RowCounter, pairwise: set[str]) -> None:
        self.pairwise = pairwise
        self._count_rows = count_rows
        self._components = recursive_components(rules)
        self._rules_of = rules_by_head(rules)
        self._derived: dict[str, list[float]] = {}
        self._depth = 0

    def count_values(
        self, body: Sequence[Literal], given: Mapping[str, float], *, joins_narrow: bool = True
    ) -> dict[str, float]:
        """Estimate the number of values of each variable in `body`, starting from the `given` numbers.

        With `joins_narrow`, a variable with few values selects few rows, and so limits the other columns.
        """
        counts = dict(given)
        joined = [(atom, self._cardinality(atom)) for atom in positive_atoms(body)]
        equalities = [x for x in body if isinstance(x, Comparison) and x.op == "="]

        def limit(term: Term, most: float) -> None:
            if isinstance(term, Variable):
                counts[term.name] = min(most, _count(term, counts))

        for _ in body:  # enough rounds for a limit to pass through every literal
            for atom, (rows, distinct) in joined:
                selected = inf
                if joins_narrow and rows < inf and atom.relation not in self.pairwise:
                    selected = max(1.0, rows * _selectivity(atom, distinct, counts))
                for arg, values in zip(atom.args, distinct, strict=True):
                    limit(arg, min(values, selected))
            for equality in equalities:
                limit(equality.left, _count(equality.right, counts))
                limit(equality.right, _count(equality.left, counts))
        return counts

    def _cardinality(self, atom: Atom) -> Cardinality:
        """Estimate the rows that match the constants of `atom`."""
        name = atom.relation
        constants = tuple((i, arg.value) for i, arg in enumerate(atom.args) if isinstance(arg, Constant))
        if name not in self._components:  # it has no rules, so its rows can be counted
            return self._count_rows(name, constants)
        if name not in self._derived and self._depth < _MAX_DEPTH:
            self._estimate_component(self._components[name] | {name})
        distinct = self._derived.get(name, [inf] * len(atom.args))
        size = max(distinct, default=1)
        if constants and name not in self.pairwise and size < inf:
            size = max(1.0, size / max(1.0, *(distinct[column] for column, _ in constants)))
            distinct = [min(values, size) for values in distinct]
        return Cardinality(size, distinct)

    def _estimate_component(self, component: Collection[str]) -> None:
        """Give each column the most values that one rule gives it. A recursion may reach every value."""
        rules = [rule for name in sorted(component) for rule in self._rules_of[name]]
        for name in component:
            self._derived[name] = list(self._count_rows(name, ()).distinct)
        self._depth += 1
        for _ in range(sum(len(self._derived[name]) for name in component)):
            before = [self._derived[name] for name in component]
            for rule in rules:
                counts = self.count_values(rule.body, given={}, joins_narrow=rule.uses.isdisjoint(component))
                columns = zip(self._derived[rule.head.relation], rule.head.args, strict=True)
                self._derived[rule.head.relation] = [max(old, _count(arg, counts)) for old, arg in columns]
            if before == [self._derived[name] for name in component]:
                break
        self._depth -= 1


def _selectivity(atom: Atom, distinct: Sequence[float], counts: Mapping[str, float]) -> float:
    """Estimate the share of an atom's rows that its most selective variable leaves."""
    shares = [
        _count(arg, counts) / values
        for arg, values in zip(atom.args, distinct, strict=True)
        if isinstance(arg, Variable) and 0 < values < inf
    ]
    return min(shares, default=1)


def _count(term: Term, counts: Mapping[str, float]) -> float:
    if isinstance(term, Variable):
        return counts.get(term.name, inf)
    return 1 if isinstance(term, Constant) else inf
