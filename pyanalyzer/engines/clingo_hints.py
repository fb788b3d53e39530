"""What the stored rows of a job say about the fastest way to spell a rule for clingo.

No choice that rests on this changes an answer.
"""

from __future__ import annotations

from collections import Counter
from operator import itemgetter
from typing import Any

from pyanalyzer.datalog.program_slice import Job

_FEWEST_ROWS = 100
"""A relation with fewer rows is cheap however it is joined."""
_MOST_REPEATS = 4
"""The rest of a join is done again for each row that agrees with another, so one large group is too many."""


class RowStatistics:
    """Answers questions about the large relations of a job that have stored rows and no rules."""

    def __init__(self, job: Job) -> None:
        derived = {rule.head.relation for rule in job.rules}
        self._large = {
            name: rows
            for name, rows in job.facts.items()
            if name not in derived and len(rows) >= _FEWEST_ROWS
        }
        self._counts: dict[tuple[str, int], Counter[Any]] = {}
        self._keys: dict[tuple[str, tuple[int, ...]], bool] = {}

    def is_selective(self, relation: str, column: int, value: object) -> bool:
        """Say whether less than half of the rows of a large relation have this value in this column."""
        if relation not in self._large:
            return False
        rows = self._large[relation]
        if (relation, column) not in self._counts:
            self._counts[relation, column] = Counter(map(itemgetter(column), rows))
        return 2 * self._counts[relation, column][value] < len(rows)

    def is_nearly_a_key(self, relation: str, columns: tuple[int, ...]) -> bool:
        """Say whether most rows of a large relation differ in these columns, and never many agree in them."""
        if relation not in self._large:
            return False
        if (relation, columns) not in self._keys:
            rows = self._large[relation]
            repeats = Counter(map(itemgetter(*columns), rows)).values()
            self._keys[relation, columns] = 2 * len(repeats) > len(rows) and max(repeats) <= _MOST_REPEATS
        return self._keys[relation, columns]
