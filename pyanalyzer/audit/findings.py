"""What an audit found, as data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pyanalyzer.audit.gaps import Gap


@dataclass
class ListedEdit:
    """One difference between the two sets of rules. The rest of the report refers to it by `number`."""

    number: int
    kind: str
    action: str
    name: str
    relation: str
    place: str
    old: str | None
    new: str | None
    is_exercised: bool = False
    """Whether a model, or the search, put it to use."""


@dataclass
class RowChange:
    """The rows that one relation gains or loses on one model, through the same edits."""

    relation: str
    columns: Sequence[str]
    meaning: str
    """The comment on the relation's declaration, which has the names of columns between backticks."""
    direction: str
    count: int
    rows: Sequence[Sequence[Any]]
    """The first few."""
    edits: Sequence[int]
    is_risky: bool
    is_complete: bool = True
    """False if so many pairs change that they were not all listed. There are then at least `count`."""


@dataclass
class RewriteChange:
    """A metric of an analysis, called `what`, that differs between the sides."""

    what: str
    old: Any
    new: Any
    is_risky: bool


@dataclass
class ModelChange:
    """All that differs on one model."""

    model: str
    rows: list[RowChange] = field(default_factory=list)
    rewrites: list[RewriteChange] = field(default_factory=list)
    old_error: str | None = None
    new_error: str | None = None

    @property
    def fails_on_one_side(self) -> bool:
        return (self.old_error is None) != (self.new_error is None)

    @property
    def is_changed(self) -> bool:
        return bool(self.rows or self.rewrites or self.fails_on_one_side)

    @property
    def is_risky(self) -> bool:
        """Whether the new rules permit more, or fail where the old ones did not."""
        if self.new_error is not None and self.old_error is None:
            return True
        return any(each.is_risky for each in self.rows) or any(each.is_risky for each in self.rewrites)


@dataclass
class Proofs:
    """One changed row, with its proof, or why it has none, on each side."""

    model: str
    atom: str
    old: str
    new: str


@dataclass
class SearchReport:
    """The outcome of one search of small graphs."""

    question: str
    """What was looked for, such as "difference" or "violation"."""
    operators: str
    bounds: str
    """The graphs that were covered, in words."""
    cleared_nodes: int
    """There is no such graph with this many nodes, or fewer."""
    stopped: str | None = None
    """Why the search ended early."""
    graph: list[str] | None = None
    """The graph that was found, as lines of text."""
    change: ModelChange | None = None
    saved_in: str | None = None
    unexercised: list[str] = field(default_factory=list)
    """The relations or rules in question that these graphs cannot exercise. Nothing is claimed of them."""

    @property
    def is_settled(self) -> bool:
        return not (self.stopped or self.unexercised)

    @property
    def is_risky(self) -> bool:
        """Whether it found a graph that shows a risky change."""
        return self.change is not None and self.change.is_risky


@dataclass
class Findings:
    """All that an audit found, and the verdicts that follow from it."""

    old: str
    new: str
    edits: list[ListedEdit] = field(default_factory=list)
    downstream: list[str] = field(default_factory=list)
    """The relations that depend on an edit."""
    unused_relations: list[str] = field(default_factory=list)
    """The relations that only one side has, and that no other relation uses."""
    models: int = 0
    changes: list[ModelChange] = field(default_factory=list)
    """The models that changed, and those that fail on both sides."""
    proofs: list[Proofs] = field(default_factory=list)
    searches: list[SearchReport] = field(default_factory=list)
    unsettled: list[Gap] = field(default_factory=list)

    @property
    def _all_changes(self) -> list[ModelChange]:
        return [*self.changes, *(each.change for each in self.searches if each.change)]

    @property
    def blamed_edits(self) -> set[int]:
        """The numbers of the edits that some changed row is blamed on."""
        return {number for change in self._all_changes for rows in change.rows for number in rows.edits}

    @property
    def risky_edits(self) -> set[int]:
        """The numbers of the edits that a row which changed in its risky direction is blamed on."""
        risky = [rows for change in self._all_changes for rows in change.rows if rows.is_risky]
        return {number for rows in risky for number in rows.edits}

    @property
    def edits_by_blame(self) -> list[ListedEdit]:
        """The edits: first those that are blamed for a risk, then for any change, and then the others."""
        risky, blamed = self.risky_edits, self.blamed_edits
        return sorted(self.edits, key=lambda edit: (edit.number not in risky, edit.number not in blamed))

    @property
    def is_changed(self) -> bool:
        """True unless the edits are known to change nothing."""
        return self.has_effect or not self.is_settled

    @property
    def has_effect(self) -> bool:
        """Whether a change was found."""
        return bool(self.unused_relations) or any(each.is_changed for each in self._all_changes)

    @property
    def is_risky(self) -> bool:
        """Whether a risky change was found. To know that there is none, ask `is_cleared`."""
        return any(each.is_risky for each in self._all_changes)

    @property
    def is_cleared(self) -> bool:
        """Whether no risky change was found, and none can hide in what is not settled."""
        return not self.is_risky and not any(gap.may_hide_risk for gap in self.unsettled)

    @property
    def is_settled(self) -> bool:
        """Whether nothing was left unchecked."""
        return not self.unsettled
