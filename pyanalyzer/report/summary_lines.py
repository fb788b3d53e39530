"""The summary of `analyze` in words."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.core.analysis import Figures, SummaryLine
from pyanalyzer.util.messages import counted, size_text

_MOST_OPERATORS = 5


def summary_lines(summary: Figures) -> Iterator[SummaryLine]:
    """Put a summary into lines, each with a heading and a text."""
    yield from _model_lines(summary["model"])
    for section in ANALYSES.summary_sections:
        if section.key in summary:
            yield from section.lines(summary[section.key])


def _model_lines(model: Figures) -> Iterator[SummaryLine]:
    counts = [
        counted(model["nodes"], "node"),
        counted(model["inputs"], "input"),
        counted(model["outputs"], "output"),
    ]
    if model["subgraphs"]:
        counts.append(counted(model["subgraphs"], "subgraph"))
    if model["functions"]:
        counts.append(counted(model["functions"], "function"))
    yield "Model", f"{model['description']}: {', '.join(counts)}"
    if model["initializers"]:
        size = size_text(model["initializer_bytes"])
        yield "Weights", f"{counted(model['initializers'], 'initializer')}, {size}"
    if operators := model["operators"]:
        commonest = ", ".join(f"{op} {number:,}" for op, number in islice(operators.items(), _MOST_OPERATORS))
        yield "Operators", f"{counted(len(operators), 'kind')}; most used: {commonest}"
