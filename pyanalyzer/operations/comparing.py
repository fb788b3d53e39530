"""Compare the models of two graphs."""

from __future__ import annotations

from pyanalyzer.analyses.diff.comparison import compare
from pyanalyzer.analyses.diff.totals import operator_counts, totals
from pyanalyzer.operations.state import GraphState
from pyanalyzer.report.diff import Diff


def diff(old: GraphState, new: GraphState) -> Diff:
    """Say what changed from `old` to `new`."""
    findings = compare(old.session, new.session)
    return Diff(
        old=old.title,
        new=new.title,
        **findings._asdict(),
        operators=operator_counts(old.session, new.session),
        totals=totals(old.session, new.session, are_alike=not findings.changes and not findings.types),
    )
