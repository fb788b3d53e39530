"""What `analyze`, `batch` and `audit` know of simplifying."""

from collections.abc import Iterator
from typing import Any

from pyanalyzer.analyses.simplify import reads
from pyanalyzer.analyses.simplify.provider import SIMPLIFIER
from pyanalyzer.core.analysis import (
    Analysis,
    AnalysisInput,
    Figures,
    SummaryLine,
    SummarySection,
    WrittenModel,
)
from pyanalyzer.core.edits import LiftConstants
from pyanalyzer.core.metrics import operator_counts
from pyanalyzer.core.session import Session
from pyanalyzer.errors import AnalyzerError
from pyanalyzer.util.messages import counted


def _figures(session: Session) -> Figures:
    """Simplify a copy of the model, and count what goes. There are no figures if its format cannot be."""
    if LiftConstants not in session.model.supported_edits:
        return {}
    from pyanalyzer.analyses.simplify.simplifier import simplified  # this imports numpy, which is slow

    try:
        report = simplified(session, fix_dims=False).report
    except AnalyzerError as error:  # the rest of the summary does not depend on this
        return {"failure": str(error)}
    return {"removed_nodes": report.nodes_before - report.nodes_after, "nodes_left": report.nodes_after}


def _lines(figures: Figures) -> Iterator[SummaryLine]:
    if not figures:
        return
    if "failure" in figures:
        yield "Simplify", f"would fail: {figures['failure']}"
    elif figures["removed_nodes"] > 0:
        removed = counted(figures["removed_nodes"], "node")
        yield "Simplify", f"would remove {removed}, and leave {figures['nodes_left']:,}"
    else:
        yield "Simplify", "would remove no node"


def _simplified(given: AnalysisInput) -> Any:
    if LiftConstants not in given.session.model.supported_edits:
        return given.graph
    return given.graph.simplify()


_SIMPLIFIED = WrittenModel(name="simplified", transform=_simplified, reads=reads.ALL)

SIMPLIFY = Analysis(
    name="simplify",
    computations=[SIMPLIFIER],
    summary=[SummarySection(key="simplify", figures=_figures, lines=_lines, is_on_request=True)],
    written_models=[_SIMPLIFIED],
    metrics=[operator_counts(_SIMPLIFIED)],
)
