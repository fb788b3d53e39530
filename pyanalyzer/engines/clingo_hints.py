"""Use what the stored rows show to spell a rule in the way that clingo grounds fastest.

No choice that is made here changes an answer.
"""

from __future__ import annotations

from collections import Counter
from operator import itemgetter
from typing import Any

from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.syntax import Atom, Constant, Rows, Wildcard

_FEWEST_ROWS = 100
"""A relation with fewer rows is cheap however it is joined."""


class StoredRowHints:
    """Answers questions about the relations of a job that have stored rows and no rules."""

    def __init__(self, job: Job) -> None:
        derived = {rule.head.relation for rule in job.rules}
        self._large: dict[str, Rows] = {
            name: rows for name, rows in job.facts.items() if name not in derived and len(rows) >= _FEWEST_ROWS
        }
        self._counts: dict[tuple[str, int], Counter[Any]] = {}
        self._distinct: dict[tuple[str, tuple[int, ...]], int] = {}

    def selective_column(self, atom: Atom) -> int | None:
        """Return a column in which the atom has a constant that less than half of the rows have."""
        rows = self._large.get(atom.relation)
        if rows is None:
            return None
        for column, arg in enumerate(atom.args):
            if not isinstance(arg, Constant):
                continue
            if (atom.relation, column) not in self._counts:
                self._counts[atom.relation, column] = Counter(map(itemgetter(column), rows))
            if 2 * self._counts[atom.relation, column][arg.value] < len(rows):
                return column
        return None

    def has_idle_projection(self, atom: Atom) -> bool:
        """Say whether an atom has wildcards, and most of the rows would still differ without their columns."""
        rows = self._large.get(atom.relation)
        kept = tuple(column for column, arg in enumerate(atom.args) if not isinstance(arg, Wildcard))
        if rows is None or atom.negated or len(kept) in (0, len(atom.args)):
            return False
        if (atom.relation, kept) not in self._distinct:
            self._distinct[atom.relation, kept] = len(set(map(itemgetter(*kept), rows)))
        return 2 * self._distinct[atom.relation, kept] > len(rows)
