"""Decide which changes of rows permit more. Models and the search are both judged by what is here."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Literal, Term

GAINED, LOST = "gained", "lost"
INVARIANT_PREFIX = "violation_"
_DECLARED_RISK = re.compile(r"Risky\s+if\s+it\s+(gains|loses)\s+rows")


def risky_direction(relation: str, programs: Sequence[Program]) -> str | None:
    """Return GAINED or LOST if a relation's comment says that this permits more, and None otherwise."""
    comments = " ".join(each.relations[relation].doc for each in programs if relation in each.relations)
    if declared := _DECLARED_RISK.search(comments):
        return GAINED if declared[1] == "gains" else LOST
    if relation.startswith(INVARIANT_PREFIX):
        return GAINED
    return None


def risk_conditions(relation: str, row: Sequence[Term]) -> list[Literal]:
    """List what else must hold for a row that changes in the risky direction to be a risk."""
    for analysis in ANALYSES:
        if relation in analysis.risk_conditions:
            return analysis.risk_conditions[relation](row)
    return []
