"""What `batch`, `audit` and the report know of matching and rewriting."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.patterns import reads
from pyanalyzer.analyses.patterns.batch_rules import BatchPatternCompiler
from pyanalyzer.core.analysis import (
    Analysis,
    AnalysisInput,
    ComputedRows,
    DataSet,
    Metric,
    ModelOption,
    PageSection,
    WrittenModel,
)
from pyanalyzer.core.edits import ReplaceNodes
from pyanalyzer.core.metrics import describe_names, gains_names, operator_counts
from pyanalyzer.core.session import Computation
from pyanalyzer.datalog.syntax import SYMBOL


def _page_variables(given: AnalysisInput) -> dict[str, Any]:
    """Group the matches by their pattern, and by whether they are blocked."""
    if not given.patterns:
        return {"matches": None}
    found = given.graph.match(given.patterns)
    groups = defaultdict(list)
    for match in (*found, *found.blocked):
        groups[match.pattern, bool(match.reason)].append(match)
    return {"matches": sorted(groups.items())}


def _match_rows(given: AnalysisInput) -> ComputedRows:
    if not given.patterns:
        return ComputedRows((), {"matches": 0})
    found = given.graph.match(given.patterns)
    rows = [(match.pattern, match.root, match.reason) for match in (*found, *found.blocked)]
    return ComputedRows(rows, {"matches": len(found)})


def _legal_matches(given: AnalysisInput) -> list[str]:
    if not given.patterns:
        return []
    return sorted({f"{match.pattern} at {match.root}" for match in given.graph.match(given.patterns)})


def _rewritten(given: AnalysisInput) -> Any:
    if not given.patterns or ReplaceNodes not in given.session.model.supported_edits:
        return given.graph
    return given.graph.rewrite(given.patterns, opset=given.options.get("opset"))


_MATCHES = DataSet(
    name="pattern_match",
    columns=[("pattern", SYMBOL), ("root", SYMBOL), ("blocked_by", SYMBOL)],
    compute=_match_rows,
    reads=reads.MATCH,
    summary_columns={"matches": int},
    needs_patterns=True,
)
_REWRITTEN = WrittenModel(name="rewritten", transform=_rewritten, reads=reads.REWRITE, needs_patterns=True)

PATTERNS = Analysis(
    name="patterns",
    computations=[
        Computation("matcher", reads.CONSTANTS, start=None),
        Computation("rewriter", reads.TRIAL, start=None),
    ],
    page=[PageSection(Path(__file__).with_name("section.html"), _page_variables)],
    data_sets=[_MATCHES],
    written_models=[_REWRITTEN],
    options=[ModelOption(name="opset", types=(int,), description="a whole number")],
    pattern_compiler=BatchPatternCompiler(),
    metrics=[
        Metric(
            name="fusions",
            depends_on=[_MATCHES.name],
            measure=_legal_matches,
            permits_more=gains_names,
            describe=partial(describe_names, lost="fusions lost", gained="fusions gained"),
            needs_patterns=True,
        ),
        operator_counts(_REWRITTEN),
    ],
)
