"""Read a CSV file of waivers, each of which accepts some rows of a policy for a stated reason."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pyanalyzer.batch.config import covers
from pyanalyzer.core.csv_files import read_sheet, whole_number
from pyanalyzer.datalog.syntax import BYTES, MOST_BYTES, NUMBER, Place, Relation
from pyanalyzer.lint.findings import Finding
from pyanalyzer.lint.policy import PREFIX
from pyanalyzer.util.messages import one_line, suggestion

_OWN_COLUMNS = ("rule", "reason", "model")


@dataclass(frozen=True, eq=False)
class Waiver:
    """One row of the file."""

    place: Place
    rule: str
    reason: str
    model: str
    """A glob for the paths of the models that it is for, or "" for all."""
    cells: Mapping[str, str]
    """What a row must have in some columns. A `*` stands for any text."""

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        """Only `*` is special, since names are full of brackets and dots."""
        return {
            column: re.compile(".*".join(map(re.escape, re.split(r"\*+", text))), re.DOTALL)
            for column, text in self.cells.items()
            if text != "*"
        }

    def is_for(self, model: str) -> bool:
        """Say whether the waiver covers a model."""
        return not self.model or covers(self.model, model)

    def accepts(self, finding: Finding) -> bool:
        """Say whether the waiver names a row, whatever its unknown cells are."""
        return self.could_accept(finding) and all(
            finding.row[column] is not None for column in self._patterns
        )

    def could_accept(self, finding: Finding) -> bool:
        """Say whether the waiver names a row, if its unknown cells turn out to fit."""
        if finding.rule != self.rule:
            return False
        cells_fit = all(
            finding.row[column] is None or pattern.fullmatch(str(finding.row[column]))
            for column, pattern in self._patterns.items()
        )
        return cells_fit and self.is_for(finding.model)


def is_unwaived(waivers: Sequence[Waiver], finding: Finding) -> bool:
    """Say whether no waiver accepts a row."""
    return not any(waiver.accepts(finding) for waiver in waivers)


def read_waivers(path: Path, relations: Mapping[str, Relation]) -> list[Waiver]:
    """Read the waivers for a policy with these relations. Raises InputError, with the line, at a bad one."""
    headings = [_heading(column.name) for relation in relations.values() for column in relation.columns]
    columns = list(dict.fromkeys([*_OWN_COLUMNS, *headings]))
    return [
        _waiver(place, row, relations)
        for place, row in read_sheet(path, columns, required=1, by_position=0, may_have_no_rows=True)
    ]


def _heading(column: str) -> str:
    """Return the heading for a column of a relation. It gets a `_` if a waiver has that column itself."""
    heading = column.lower()
    return f"{heading}_" if heading in _OWN_COLUMNS else heading


def _waiver(place: Place, row: Mapping[str, str], relations: Mapping[str, Relation]) -> Waiver:
    rule = PREFIX + row["rule"].removeprefix(PREFIX)
    if rule not in relations:
        raise place.error(f"the policy has no relation {rule}{suggestion(rule, relations)}")
    if not row.get("reason"):
        raise place.error("a waiver needs a reason, in the column reason")
    column_of = {_heading(column.name): column for column in relations[rule].columns}
    cells = {}
    for heading, text in row.items():
        if heading in _OWN_COLUMNS or not text:
            continue
        # To pass over a misspelt column would make the waiver accept more than was meant.
        if heading not in column_of:
            hint = suggestion(heading, [*column_of, *_OWN_COLUMNS])
            known = f"its columns are {', '.join(column_of)}" if column_of else "it has none"
            raise place.error(
                f"{rule} has no column {heading!r}{hint}; {known}, and notes go into the reason"
            )
        column = column_of[heading]
        is_number = column.kind in (NUMBER, BYTES) and text != "*"
        cells[column.name] = str(whole_number(text, heading, place, -MOST_BYTES)) if is_number else text
    return Waiver(place, rule, one_line(row["reason"], limit=len(row["reason"])), row.get("model", ""), cells)
