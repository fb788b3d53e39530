"""Run every analysis on a graph, for a summary or a page."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyanalyzer.core.analysis import AnalysisInput
from pyanalyzer.operations.state import GraphState
from pyanalyzer.report.page import Page
from pyanalyzer.report.summary import summarise

if TYPE_CHECKING:
    from pyanalyzer.analyses.patterns.matches import Matches


def summary(state: GraphState, *, simplify: bool = False) -> dict[str, Any]:
    """Summarise every analysis, as data that JSON can hold."""
    return summarise(state.session, requested=["simplify"] if simplify else [])


def matches(
    state: GraphState,
    patterns: Sequence[object],
    *,
    const_values: bool = True,
    attributes: bool = True,
    cross_subgraph: bool = True,
    tolerance: float = 0.0,
) -> Matches:
    """Find the matches of patterns."""
    from pyanalyzer.analyses.patterns import api

    return api.match(state.session, patterns, (const_values, attributes, cross_subgraph), tolerance)


def page(graph: object, state: GraphState, patterns: Sequence[object] | None) -> Page:
    """Show every analysis on one page. With None for `patterns`, it lists the matches of the library."""
    from pyanalyzer.analyses.patterns.library import library_of
    from pyanalyzer.report.analysis import analysis_html

    if patterns is None and library_of(state.model.operators, state.settings.rules):
        patterns = ["all"]
    html = analysis_html(state.title, AnalysisInput(graph, state.session, patterns or ()), summary(state))
    return Page(html, state.files(patterns or ()))
