"""Let the rules of a pattern choose a replacement for each match, and bind its inputs and variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pyanalyzer.analyses.patterns.reader import LoadedPattern
from pyanalyzer.core.pattern import Pattern, Replacement
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.datalog.syntax import Relation, Statement
from pyanalyzer.errors import InputError, RewriteError

_COLUMN_TYPES = {
    "name": ["number", "symbol"],
    "input": ["number", "symbol", VALUE],
    "variable": ["number", "symbol", "symbol"],
}
"""The columns of each relation PATTERN_replacement_PART, by PART."""


class CaseRelations(NamedTuple):
    """The names of the three relations by which a pattern describes the replacement of each candidate."""

    name: str
    input: str
    variable: str


class ChosenCase(NamedTuple):
    """The replacement of one match, with what the rules bind for it."""

    replacement: Replacement
    inputs: dict[str, int]
    variables: dict[str, str]


def case_relations(loaded: LoadedPattern, statements: Sequence[Statement]) -> CaseRelations:
    """Find the relations in a pattern's file of conditions. Raises InputError if one is missing."""
    own = [
        statement
        for statement in statements
        if isinstance(statement, Relation) and statement.place.file == loaded.conditions_label
    ]
    names = {}
    for part, types in _COLUMN_TYPES.items():
        wanted = f"{loaded.pattern.name}_replacement_{part}"
        # A relation of the library gets a longer name if the user has one of the same name.
        relation = next((each for each in own if each.name.startswith(wanted)), None)
        if relation is None or [column.type for column in relation.columns] != types:
            raise InputError(
                f"{loaded.pattern.source} is no usable pattern: to choose among its replacements, "
                f"its .dl file must declare {wanted}, with columns of the types {', '.join(types)}"
            )
        names[part] = relation.name
    return CaseRelations(**names)


class CaseTable:
    """What the rules of one pattern say about the replacements of its candidates."""

    def __init__(self, pattern: Pattern, relations: CaseRelations, reasoner: Reasoner) -> None:
        self._pattern = pattern
        rows = reasoner.derive(*relations)
        self._names: dict[int, list[str]] = defaultdict(list)
        self._inputs: dict[int, dict[str, int]] = defaultdict(dict)
        self._variables: dict[int, dict[str, str]] = defaultdict(dict)
        for id, name in rows[relations.name]:
            self._names[id].append(name)
        for id, name, value in sorted(rows[relations.input]):
            self._inputs[id][name] = value
        for id, name, text in sorted(rows[relations.variable]):
            self._variables[id][name] = text

    def chosen(self, id: int, bound_names: set[str]) -> ChosenCase:
        """Return the case of candidate `id`, whose match itself binds `bound_names`."""
        source = self._pattern.source
        fitting = [each for each in self._pattern.replacements if each.case in self._names[id]]
        if len(fitting) != 1:
            raise RewriteError(f"the rules of {source} choose {len(fitting)} replacements for one match")
        case = ChosenCase(fitting[0], self._inputs[id], self._variables[id])
        needed = {*case.replacement.inputs, *case.replacement.variables}
        if unbound := needed - {*bound_names, *case.inputs, *case.variables}:
            raise RewriteError(f"the replacement in {source} does not fit: nothing binds {min(unbound)}")
        return case
