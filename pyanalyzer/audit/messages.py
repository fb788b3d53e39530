"""An audit in words, for a terminal and for a pull request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.findings import Findings, ModelChange, RewriteChange, RowChange, SearchReport
from pyanalyzer.core.metrics import MOST_LISTED, first_few
from pyanalyzer.datalog.strings import quote
from pyanalyzer.report.markdown import code_block
from pyanalyzer.report.page import rendered
from pyanalyzer.util.messages import counted

_MOST_LINES = 60
_MOST_EDIT_LINES = 240
_MOST_PROOF_LINES = 12


class _TextSection(NamedTuple):
    title: str
    lines: list[str]


def as_text(audit: Findings) -> Iterator[str]:
    """Yield the lines of the report for a terminal. The verdict comes last."""
    for section in _sections(audit):
        yield section.title
        yield from _indented(section.lines)
    yield _verdict(audit)


def as_markdown(audit: Findings) -> Iterator[str]:
    """Yield the blocks of the report for a pull request.

    All that comes from a model or a rule stands in a block of code, where it is only text.
    """
    yield f"## Audit of the rules\n\n**{_verdict(audit)}**"
    sides = _TextSection("Sides", [f"old: {audit.old}", f"new: {audit.new}"])
    for title, lines in [sides, *_sections(audit)]:
        heading = re.sub(r"[^\w ,-]", "?", title)  # it can hold the name of a relation
        yield f"\n### {heading}\n\n{code_block(lines)}"


def as_html(audit: Findings) -> str:
    """Render the report as a page."""
    return rendered(
        "audit.html",
        title=f"{audit.old} → {audit.new}",
        audit=audit,
        verdict=_verdict(audit),
        change_lines=change_lines,
        search_lines=search_lines,
        gap_lines=list(_gap_lines(audit)),
        model_count=_model_count(audit),
    )


def _verdict(audit: Findings) -> str:
    if audit.is_risky:
        return "A risky change."
    if not audit.is_cleared:
        found = "A change was found" if audit.has_effect else "Nothing was found so far"
        return f"Not settled. {found}, and a risky change is not ruled out."
    if audit.has_effect:
        return f"A change, and none in a risky direction {_scope(audit)}."
    if not audit.is_settled:
        return "Not settled. The edits may change rows, but nothing that can be risky depends on them."
    return f"No change {_scope(audit)}." if audit.edits else "No change."


def _scope(audit: Findings) -> str:
    """Say what the verdict holds for."""
    tried = []
    if audit.models:
        tried.append(f"on {counted(audit.models, 'model')}")
    if audit.searches:
        tried.append("among the graphs that were searched")
    return " or ".join(tried) or "follows from the edits"


def _model_count(audit: Findings) -> str:
    changed = sum(each.is_changed for each in audit.changes)
    line = f"{changed:,} of {counted(audit.models, 'model')} changed."
    if unsettled := {gap.model for gap in audit.unsettled if gap.model is not None}:
        line += f" The comparison is not complete for {len(unsettled):,}."
    return line


def _gap_lines(audit: Findings) -> Iterator[str]:
    for gap in audit.unsettled:
        if gap.model is not None:
            yield f"{gap.model}: {gap.cause}"
        elif gap.edits:
            yield f"{_edit_numbers(gap.edits)}: {gap.cause}"
        else:
            yield gap.cause
        yield f"  To settle it: {gap.remedy}"


def _edit_numbers(numbers: Sequence[int]) -> str:
    return f"{'edit' if len(numbers) == 1 else 'edits'} {first_few(numbers)}"


def _sections(audit: Findings) -> Iterator[_TextSection]:
    if audit.edits:
        yield _TextSection("Edits", _shortened(list(_edit_lines(audit)), _MOST_EDIT_LINES))
        downstream = f"{counted(len(audit.downstream), 'relation')}: {first_few(audit.downstream)}"
        yield _TextSection("Downstream", [downstream])
    if audit.unused_relations:
        yield _TextSection("Relations on one side only", [first_few(audit.unused_relations)])
    if audit.models and audit.edits:
        lines = []
        for change in audit.changes:
            lines += [f"{change.model}:", *_indented(change_lines(change))]
        yield _TextSection("Models", [_model_count(audit), *_shortened(lines, _MOST_LINES)])
    for proofs in audit.proofs:
        lines = [f"{proofs.atom} in {proofs.model}"]
        for side, text in (("old", proofs.old), ("new", proofs.new)):
            lines += [f"{side}:", *_indented(_shortened(text.split("\n"), _MOST_PROOF_LINES))]
        yield _TextSection("Proofs", lines)
    for search in audit.searches:
        yield _TextSection(f"Search for a {search.question}", list(search_lines(search)))
    if audit.unsettled:
        yield _TextSection("Not settled", _shortened(list(_gap_lines(audit)), _MOST_LINES))


def _edit_lines(audit: Findings) -> Iterator[str]:
    is_tried = audit.models or audit.searches
    for edit in audit.edits:
        remark = "" if edit.is_exercised or not is_tried else "; nothing here exercises it"
        place = f" at {edit.place}" if edit.place else ""
        yield f"{edit.number}. {edit.action} {edit.kind} {edit.name}{place}{remark}"
        if edit.kind in ("rule", "declaration"):
            if edit.old:
                yield f"   - {edit.old}"
            if edit.new:
                yield f"   + {edit.new}"


def change_lines(change: ModelChange) -> Iterator[str]:
    """Describe what differs on one model: its failures, its metrics, then its rows with the risky first."""
    if change.old_error and change.new_error:
        yield f"fails on both sides, so it is not compared: {change.new_error}"
    elif change.old_error:
        yield f"fails on the old side only: {change.old_error}"
    elif change.new_error:
        yield f"fails on the new side only: {change.new_error}"
    for metric in change.rewrites:
        yield _marked(metric.is_risky, _metric_text(metric))
    rows = sorted(change.rows, key=lambda each: not each.is_risky)
    for each in rows[:MOST_LISTED]:
        yield _marked(each.is_risky, _rows_text(each))
    if rest := sorted({each.relation for each in rows[MOST_LISTED:]}):
        yield f"also changed: {first_few(rest)}"


def _marked(is_risky: bool, text: str) -> str:
    return f"RISKY {text}" if is_risky else text


def _rows_text(rows: RowChange) -> str:
    cells = ", ".join(quote(cell) if isinstance(cell, str) else str(cell) for cell in rows.rows[0])
    blame = f", by {_edit_numbers(rows.edits)}" if rows.edits else ""
    count = counted(rows.count, "row") if rows.is_complete else f"at least {counted(rows.count, 'row')}"
    example = f"({cells}), ..." if rows.count > 1 else f"({cells})"
    return f"{rows.relation} {rows.direction} {count}{blame}: {example}"


def _metric_text(change: RewriteChange) -> str:
    for metric in ANALYSES.metrics:
        if change.what == metric.name:
            return metric.describe(change.old, change.new)
        if metric.stored and change.what == metric.stored.rows_only_name:
            return metric.stored.rows_only_text
    raise LookupError(f"no analysis has a metric called {change.what}")


def search_lines(search: SearchReport) -> Iterator[str]:
    """Describe the graph that a search found, or say among which graphs there is none."""
    if search.graph is None:
        yield from _nothing_found_lines(search)
        return
    yield f"The smallest {search.operators} graph has {counted(search.cleared_nodes + 1, 'node')}:"
    yield from _indented(search.graph)
    if search.change:
        yield from change_lines(search.change)
    if search.saved_in:
        yield f"Its facts, a drawing and a rule test are in {search.saved_in}."
    else:
        yield "-o DIR saves it."


def _nothing_found_lines(search: SearchReport) -> Iterator[str]:
    graphs = f"{search.operators} graphs of {search.bounds}"
    if search.stopped:
        yield f"Not settled for {graphs}, since {search.stopped}."
        if search.cleared_nodes:
            yield f"None was found with up to {counted(search.cleared_nodes, 'node')}."
    elif search.unexercised:
        yield f"Not settled, since the search cannot exercise {first_few(search.unexercised)}."
        yield f"For the rest, there is none among {graphs}."
        yield "A larger search may settle that; otherwise it takes models, or rule tests."
    else:
        yield f"There is none among all {graphs}."


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _shortened(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"... {len(lines) - most:,} more lines; --json has all"]
