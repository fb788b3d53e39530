"""The differences between two models, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from pyanalyzer.analyses.diff.parts import Kind


class Action(StrEnum):
    """What happened to a part on the way from the old model to the new one."""

    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"


@dataclass(frozen=True)
class Difference:
    """One respect in which a part differs. A side that lacks it has None."""

    what: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Change:
    """One part that was added, removed or changed. `old` and `new` are its names in the two models."""

    action: Action
    kind: Kind
    old: str | None
    new: str | None
    op: str
    differences: Sequence[Difference]
    """For an added or a removed part, these say what it is and where it stands."""
    calls: int = 1
    """In how many calls of a function the same change shows. The names are those in the first."""


@dataclass(frozen=True)
class Uncompared:
    """A property of a part that one of the models, or both, does not let us read."""

    kind: Kind
    old: str
    new: str
    what: str
    absent_from: str
    """One of "old", "new" and "both"."""


@dataclass(frozen=True)
class Total:
    """A figure of both models. It is None where it is unknown, and `reason` then says why."""

    old: int | None
    new: int | None
    reason: str | None = None

    @property
    def status(self) -> str:
        """One of "same", "changed" and "unknown"."""
        if self.old is None or self.new is None:
            return "unknown"
        return "same" if self.old == self.new else "changed"


class Findings(NamedTuple):
    """What comparing the parts of two models has found."""

    changes: list[Change]
    types: list[Change]
    """The parts whose inferred types, layouts or offsets differ. These mostly follow from `changes`."""
    uncompared: list[Uncompared]
    renamed: list[Difference]
    """The inputs and outputs that have new names, where callers use those names."""
