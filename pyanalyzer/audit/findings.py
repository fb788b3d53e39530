"""What an audit found, as data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from pyanalyzer.report.page import Page
from pyanalyzer.texts import paragraph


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
    is_sample: bool
    """Whether only the pairs of some nodes and values were compared."""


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
class Search:
    question: str
    """What was looked for, such as "difference" or "violation"."""
    operators: str
    bounds: str
    cleared_nodes: int
    stopped: str | None = None
    graph: list[str] | None = None
    change: ModelChange | None = None
    saved_in: str | None = None


@dataclass
class Audit:
    old: str
    new: str
    edits: list[ListedEdit] = field(default_factory=list)
    downstream: list[str] = field(default_factory=list)
    unused_relations: list[str] = field(default_factory=list)
    """Those that only one side has, and that no other relation uses."""
    models: int = 0
    sampled_models: int = 0
    """Those on which only the pairs of some nodes and values were compared."""
    changes: list[ModelChange] = field(default_factory=list)
    """Also of the models that fail on both sides."""
    proofs: list[Proofs] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)

    @property
    def _all_changes(self) -> list[ModelChange]:
        return [*self.changes, *(each.change for each in self.searches if each.change)]

    @property
    def is_changed(self) -> bool:
        """An edit that nothing exercised is not known to be harmless."""
        return self.has_effect or not all(each.is_exercised for each in self.edits)

    @property
    def has_effect(self) -> bool:
        return bool(self.unused_relations) or any(each.is_changed for each in self._all_changes)

    @property
    def is_risky(self) -> bool:
        return any(each.is_risky for each in self._all_changes)

    @property
    def is_settled(self) -> bool:
        """False if a search ended early, or a model could not be compared."""
        is_skipped = any(each.old_error and each.new_error for each in self.changes)
        return not (is_skipped or any(each.stopped for each in self.searches))

    @property
    def data(self) -> dict[str, Any]:
        return {
            "changed": self.is_changed,
            "risky": self.is_risky,
            "settled": self.is_settled,
            **asdict(self),
        }

    def __str__(self) -> str:
        from pyanalyzer.audit.wording import as_text

        return paragraph(as_text(self))

    def report(self) -> Page:
        from pyanalyzer.audit.wording import as_html

        return Page(as_html(self))

    def markdown(self) -> str:
        from pyanalyzer.audit.wording import as_markdown

        return "\n".join(as_markdown(self)) + "\n"
