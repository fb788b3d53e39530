"""The page of `analyze --html`."""

from __future__ import annotations

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.core.analysis import AnalysisInput, Figures
from pyanalyzer.report.arena import map_of_plan
from pyanalyzer.report.made_with import made_with
from pyanalyzer.report.page import rendered, rendered_section
from pyanalyzer.report.summary_lines import summary_lines


def analysis_html(title: str, given: AnalysisInput, summary: Figures) -> str:
    """Render the summary of a model, followed by the sections of each analysis."""
    sections = [section for analysis in ANALYSES for section in analysis.page]
    sections.sort(key=lambda section: not section.comes_first)
    settings = given.session.settings
    texts = []
    for section in sections:
        variables = section.variables(given) if section.variables else {}
        texts.append(
            rendered_section(
                section.template,
                summary=summary,
                profile=settings.profile,
                map_of_plan=map_of_plan,
                **variables,
            )
        )
    return rendered(
        "analysis.html",
        title=title,
        made_with=made_with(settings),
        lines=list(summary_lines(summary)),
        sections=texts,
    )
