"""An audit in words, for a terminal and for a pull request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyanalyzer.audit import phrases
from pyanalyzer.audit.findings import Findings, ModelChange, RowChange, SearchReport
from pyanalyzer.audit.phrases import Part
from pyanalyzer.core.metrics import first_few
from pyanalyzer.datalog.strings import quote
from pyanalyzer.report.markdown import code_block
from pyanalyzer.util.messages import counted

_MOST_LINES = 100
_MOST_EDIT_LINES = 240
_MOST_PROOF_LINES = 12
_MOST_ROWS = 3


class _TextSection(NamedTuple):
    title: str
    lines: list[str]


def as_text(audit: Findings) -> Iterator[str]:
    """Yield the lines of the report for a terminal.

    The verdict comes first, and again at the end, which is what stays on the screen.
    """
    yield phrases.verdict(audit)
    if not audit.edits and not audit.unsettled:
        return
    yield phrases.overview(audit)
    if audit.risky_edits:
        yield _blame_for_risk(audit)
    for section in _sections(audit):
        yield from ("", section.title)
        yield from _indented(section.lines)
    yield from ("", phrases.verdict(audit))


def as_markdown(audit: Findings) -> Iterator[str]:
    """Yield the blocks of the report for a pull request.

    All that comes from a model or a rule stands in a block of code, where it is only text.
    """
    yield f"## Audit of the rules\n\n**{phrases.verdict(audit)}**"
    if audit.edits:
        yield f"\n{phrases.overview(audit)}"
    sides = _TextSection("Sides", [f"old: {audit.old}", f"new: {audit.new}"])
    for title, lines in [*_sections(audit), sides]:
        heading = re.sub(r"[^\w ,-]", "?", title)  # it can hold the name of a relation
        yield f"\n### {heading}\n\n{code_block(lines)}"


def _blame_for_risk(audit: Findings) -> str:
    return f"The risky rows are blamed on {_edits_text(audit, sorted(audit.risky_edits))}."


def _edits_text(audit: Findings, numbers: Sequence[int]) -> str:
    """Refer to some edits by number and by name, as in "edit 2 (live.effect at my.dl:7)"."""
    runs = ", ".join(text for _, text in phrases.edit_runs(numbers))
    return f"{'edit' if len(numbers) == 1 else 'edits'} {runs} ({phrases.edit_names(audit, numbers)})"


def _sections(audit: Findings) -> Iterator[_TextSection]:
    for part in phrases.parts_in_order(audit):
        match part:
            case SearchReport():
                yield _TextSection(f"Search for a {part.question}", list(search_lines(part, audit)))
            case Part.MODELS:
                lines = _shortened(list(_model_lines(audit)), _MOST_LINES)
                yield _TextSection("Models", [phrases.model_count(audit), *lines])
            case Part.UNUSED_RELATIONS:
                yield _TextSection("Relations on one side only", [first_few(audit.unused_relations)])
            case Part.UNSETTLED:
                yield _TextSection("Not settled", _shortened(list(_gap_lines(audit)), _MOST_LINES))
            case Part.PROOFS:
                yield _TextSection("Proofs", list(_proof_lines(audit)))
            case Part.EDITS:
                yield _TextSection("Edits", _shortened(list(_edit_lines(audit)), _MOST_EDIT_LINES))
                downstream = f"{counted(len(audit.downstream), 'relation')}: {first_few(audit.downstream)}"
                yield _TextSection("Downstream", [downstream])


def _model_lines(audit: Findings) -> Iterator[str]:
    for change in audit.changes:
        yield f"{change.model}:"
        yield from _indented(_change_lines(change, audit))


def _gap_lines(audit: Findings) -> Iterator[str]:
    for gap in audit.unsettled:
        if gap.model is not None:
            yield f"{gap.model}: {gap.cause}"
        elif gap.edits:
            yield f"{_edits_text(audit, gap.edits)}: {gap.cause}"
        else:
            yield gap.cause
        yield f"  To settle it: {gap.remedy}"


def _proof_lines(audit: Findings) -> Iterator[str]:
    for proofs in audit.proofs:
        yield f"{proofs.atom} in {proofs.model}"
        for side, text in (("old", proofs.old), ("new", proofs.new)):
            yield from _indented([f"{side}:", *_indented(_shortened(text.split("\n"), _MOST_PROOF_LINES))])


def _edit_lines(audit: Findings) -> Iterator[str]:
    remarks = phrases.edit_remarks(audit)
    for edit in audit.edits_by_blame:
        place = f" at {edit.place}" if edit.place else ""
        remark = f"; {remarks[edit.number]}" if remarks[edit.number] else ""
        yield f"{edit.number}. {edit.action} {edit.kind} {edit.name}{place}{remark}"
        if edit.kind in ("rule", "declaration"):
            if edit.old:
                yield f"   - {edit.old}"
            if edit.new:
                yield f"   + {edit.new}"


def search_lines(search: SearchReport, audit: Findings | None = None) -> Iterator[str]:
    """Describe the graph that a search found, or say among which graphs there is none.

    `audit` has the edits that the graph's rows are blamed on. A search for a violation has none.
    """
    if search.graph is None:
        yield from phrases.nothing_found_lines(search)
        return
    yield phrases.graph_heading(search)
    yield from _indented(search.graph)
    if search.change:
        yield from _change_lines(search.change, audit)
    yield phrases.where_saved(search)


def _change_lines(change: ModelChange, audit: Findings | None) -> Iterator[str]:
    """Describe what differs on one model: its failures, its metrics, then its rows with the risky first."""
    if failure := phrases.failure(change):
        yield failure
    for metric in change.rewrites:
        yield _marked(metric.is_risky, phrases.metric_text(metric))
    leading, rest = phrases.leading_rows(change)
    for rows in leading:
        blame = f", by {_edits_text(audit, rows.edits)}" if audit and rows.edits else ""
        yield _marked(rows.is_risky, f"{rows.relation} {rows.direction} {phrases.row_count(rows)}{blame}")
        yield from _indented(_row_lines(rows))
    if rest:
        yield f"also changed: {phrases.relation_names(rest)}"


def _row_lines(rows: RowChange) -> Iterator[str]:
    """Say what a relation means, and give its first rows with the name of each column."""
    if rows.meaning:
        yield rows.meaning
    if not rows.columns:
        return
    for row in rows.rows[:_MOST_ROWS]:
        cells = (quote(cell) if isinstance(cell, str) else cell for cell in row)
        yield ", ".join(f"{column}={cell}" for column, cell in zip(rows.columns, cells, strict=True))
    if rows.count > _MOST_ROWS:
        yield f"and {rows.count - _MOST_ROWS:,} more"


def _marked(is_risky: bool, text: str) -> str:
    return f"RISKY {text}" if is_risky else text


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _shortened(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"... {len(lines) - most:,} more lines; --json has all"]
