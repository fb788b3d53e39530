"""Decide which differences permit more. Models and the search are both judged by what is here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Atom, Comparison, Literal, Term

GAINED, LOST = "gained", "lost"
INVARIANT_PREFIX = "violation_"
REMOVED, ARENA, OFFSETS, FUSIONS, OPERATORS = "removed", "arena", "offsets", "fusions", "rewritten"
"""What is compared besides rows: pruned nodes, a plan's size and layout, matches, and a rewritten model."""


def risky_direction(relation: str, programs: Sequence[Program]) -> str | None:
    """The direction in which a relation permits more, as its comment declares it."""
    docs = " ".join(each.relations[relation].doc for each in programs if relation in each.relations)
    if declared := re.search(r"Risky if it (gains|loses) rows", docs):
        return GAINED if declared[1] == "gains" else LOST
    return GAINED if relation.startswith(INVARIANT_PREFIX) else None


def risk_conditions(relation: str, row: Sequence[Term]) -> list[Literal]:
    """What else must hold for a row that changes in the risky direction to be a risk.

    Nothing writes an input or a weight, or a value into itself, so such a permission is never used.
    """
    if relation != "may_reuse":
        return []
    value, other = row
    return [
        Comparison("!=", value, other, VALUE),
        Atom("model_input", (value,), negated=True),
        Atom("initializer", (value,), negated=True),
    ]


def permits_more(what: str, old: Any, new: Any) -> bool:
    """Whether a result that differs between the sides is bolder on the new one."""
    if what == ARENA:  # its bytes, or why there is none
        return isinstance(new, int) and (not isinstance(old, int) or new < old)
    if what == OPERATORS:  # a count of each
        return sum(new.values()) <= sum(old.values())
    if what == OFFSETS:
        return False
    return bool(new)  # what only the new side removes or matches
