"""What an audit found, as data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from pyanalyzer.audit.gaps import Gap
from pyanalyzer.report.page import Page
from pyanalyzer.util.messages import paragraph


@dataclass
class ListedEdit:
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
    relation: str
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
    what: str
    old: Any
    new: Any
    is_risky: bool


@dataclass
class ModelChange:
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
        is_broken = self.fails_on_one_side and self.new_error is not None
        return is_broken or any(each.is_risky for each in (*self.rows, *self.rewrites))  # type: ignore[attr-defined]


@dataclass
class Proofs:
    model: str
    atom: str
    old: str
    new: str


@dataclass
class SearchReport:
    question: str
    """What was looked for, such as "difference" or "violation"."""
    operators: str
    bounds: str
    cleared_nodes: int
    stopped: str | None = None
    graph: list[str] | None = None
    change: ModelChange | None = None
    saved_in: str | None = None
    unexercised: list[str] = field(default_factory=list)
    """The relations or rules in question that these graphs cannot exercise. Nothing is claimed of them."""

    @property
    def is_settled(self) -> bool:
        return not (self.stopped or self.unexercised)


@dataclass
class Audit:
    old: str
    new: str
    edits: list[ListedEdit] = field(default_factory=list)
    downstream: list[str] = field(default_factory=list)
    unused_relations: list[str] = field(default_factory=list)
    """Those that only one side has, and that no other relation uses."""
    models: int = 0
    changes: list[ModelChange] = field(default_factory=list)
    """Also of the models that fail on both sides."""
    proofs: list[Proofs] = field(default_factory=list)
    searches: list[SearchReport] = field(default_factory=list)
    unsettled: list[Gap] = field(default_factory=list)

    @property
    def _all_changes(self) -> list[ModelChange]:
        return [*self.changes, *(each.change for each in self.searches if each.change)]

    @property
    def is_changed(self) -> bool:
        """True unless the edits are known to change nothing."""
        return self.has_effect or not self.is_settled

    @property
    def has_effect(self) -> bool:
        return bool(self.unused_relations) or any(each.is_changed for each in self._all_changes)

    @property
    def is_risky(self) -> bool:
        """Whether a risky change was found. That there is none takes `is_cleared`."""
        return any(each.is_risky for each in self._all_changes)

    @property
    def is_cleared(self) -> bool:
        """Whether no risky change was found, and none can hide in what is not settled."""
        return not self.is_risky and not any(gap.may_hide_risk for gap in self.unsettled)

    @property
    def is_settled(self) -> bool:
        return not self.unsettled

    @property
    def data(self) -> dict[str, Any]:
        """`risky` is None where it is not known."""
        return {
            "changed": self.is_changed,
            "risky": self.is_risky if self.is_risky or self.is_cleared else None,
            "settled": self.is_settled,
            **asdict(self),
        }

    def __str__(self) -> str:
        from pyanalyzer.audit.messages import as_text

        return paragraph(as_text(self))

    def report(self) -> Page:
        from pyanalyzer.audit.messages import as_html

        return Page(as_html(self))

    def markdown(self) -> str:
        from pyanalyzer.audit.messages import as_markdown

        return "\n".join(as_markdown(self)) + "\n"
