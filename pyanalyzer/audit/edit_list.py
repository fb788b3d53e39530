"""The numbered edits of an audit over all formats, and the findings that follow from the rules alone."""

from __future__ import annotations

from collections.abc import Sequence

from pyanalyzer.audit.coverage import Coverage
from pyanalyzer.audit.difference import Difference
from pyanalyzer.audit.findings import ListedEdit
from pyanalyzer.audit.rule_edits import DECLARATION, RuleEdit
from pyanalyzer.audit.side_comparison import edits_of_other_profiles, edits_of_searches
from pyanalyzer.audit.users_names import UsersNames


class EditList:
    """Numbers the edits from 1. An edit that several formats share gets one number."""

    def __init__(self, differences: Sequence[Difference]) -> None:
        self.differences = differences
        self.old, self.new = differences[0].sides
        self.names = UsersNames(program for each in differences for program in each.programs)
        self._edits = {edit.key: edit for each in reversed(differences) for edit in each.edits}
        of_profiles = self._add(list(edits_of_other_profiles(self.old, self.new)))
        of_searches = self._add(list(edits_of_searches(self.old, self.new)))
        self.numbers = {key: number for number, key in enumerate(self._edits, 1)}
        """The number of each edit, by its key."""
        self.coverage = Coverage(differences, self.numbers, of_profiles, of_searches)

    def _add(self, edits: Sequence[RuleEdit]) -> list[str]:
        """Add those edits that are not listed yet, and return their keys."""
        added = {edit.key: edit for edit in edits if edit.key not in self._edits}
        self._edits |= added
        return list(added)

    @property
    def edited_relations(self) -> set[str]:
        return {edit.relation for edit in self._edits.values()}

    def listed(self) -> list[ListedEdit]:
        """List the edits for the report, with what the coverage says of them so far."""
        in_text = self.names.in_text
        return [
            ListedEdit(
                number=self.numbers[key],
                kind=edit.kind,
                action=edit.action,
                name=in_text(edit.name),
                relation=self.names.relation(edit.relation),
                place=edit.place,
                old=edit.old and in_text(edit.old),
                new=edit.new and in_text(edit.new),
                is_exercised=self.coverage.is_exercised(self.numbers[key]),
            )
            for key, edit in self._edits.items()
        ]

    def downstream(self) -> list[str]:
        """List the relations that both sides have, and that depend on an edit."""
        names = {name for each in self.differences for name in each.downstream & each.common}
        return sorted(map(self.names.relation, names))

    def unused_relations(self) -> list[str]:
        """List the relations that only one side has, and that no other relation uses."""
        declared = {edit.name for edit in self._edits_of_formats() if edit.kind == DECLARATION}
        unused = [
            name for name in declared if not any(each.users[name] - {name} for each in self.differences)
        ]
        return sorted(map(self.names.relation, unused))

    def _edits_of_formats(self) -> list[RuleEdit]:
        return [edit for each in self.differences for edit in each.edits]
