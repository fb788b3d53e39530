"""The page of `analyze --html`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.analyses.prune.pruner import Changes
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.report.arena import map_of_plan
from pyanalyzer.report.page import rendered
from pyanalyzer.report.summary_lines import summary_lines

if TYPE_CHECKING:
    from pyanalyzer.analyses.patterns.matches import Match, Matches


def analysis_html(
    title: str,
    reasoner: Reasoner,
    summary: Mapping[str, Any],
    plan: MemoryPlan | None,
    matches: Matches | None,
) -> str:
    changes, nodes = Changes.of(reasoner), reasoner.model.names(NODE)
    ops = {nodes[node]: op for node, op in reasoner.model.rows("node_op")}
    dead = [(ops[name], name) for name in changes.nodes]
    dead += [(kind, name) for kind, names in changes.by_kind().items() if kind != "node" for name in names]
    groups: dict[tuple[str, bool], list[Match]] = defaultdict(list)
    for each in () if matches is None else (*matches, *matches.blocked):
        groups[each.pattern, bool(each.reason)].append(each)
    return rendered(
        "analysis.html",
        title=title,
        summary=summary,
        lines=list(summary_lines(summary)),
        map=plan and map_of_plan(reasoner, plan),
        dead=dead,
        matches=None if matches is None else sorted(groups.items()),
    )
