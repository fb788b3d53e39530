"""An audit in words, for a terminal and for a pull request."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pyanalyzer.audit.risk import ARENA, OFFSETS, OPERATORS, REMOVED
from pyanalyzer.datalog.strings import quote
from pyanalyzer.report.page import rendered
from pyanalyzer.util.messages import counted, paragraph

if TYPE_CHECKING:
    from pyanalyzer.audit.findings import Audit, ModelChange, RewriteChange, RowChange, SearchReport

Section = tuple[str, list[str]]
_MOST_SHOWN, _MOST_LINES = 6, 60


def as_text(audit: Audit) -> Iterator[str]:
    for title, lines in _sections(audit):
        yield from (title, *(f"  {line}" for line in lines))
    yield _verdict(audit)


def as_markdown(audit: Audit) -> Iterator[str]:
    """All that comes from a model or a rule stands in a block of code, where it is only text."""
    yield f"## Audit of the rules\n\n**{_verdict(audit)}**"
    for title, lines in [("Sides", [f"old: {audit.old}", f"new: {audit.new}"]), *_sections(audit)]:
        text = paragraph(lines)
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        heading = re.sub(r"[^\w ,-]", "?", title)  # it can hold the name of a relation
        yield f"\n### {heading}\n\n{fence}text\n{text}\n{fence}"


def as_html(audit: Audit) -> str:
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


def _verdict(audit: Audit) -> str:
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


def _scope(audit: Audit) -> str:
    """What the verdict holds for."""
    tried = []
    if audit.models:
        tried.append(f"on {counted(audit.models, 'model')}")
    if audit.searches:
        tried.append("among the graphs that were searched")
    return " or ".join(tried) or "follows from the edits"


def _model_count(audit: Audit) -> str:
    changed = sum(each.is_changed for each in audit.changes)
    line = f"{changed:,} of {counted(audit.models, 'model')} changed."
    if unsettled := {gap.model for gap in audit.unsettled if gap.model is not None}:
        line += f" The comparison is not complete for {len(unsettled):,}."
    return line


def _gap_lines(audit: Audit) -> Iterator[str]:
    for gap in audit.unsettled:
        if gap.model is not None:
            yield f"{gap.model}: {gap.cause}"
        elif gap.edits:
            yield f"{_edit_numbers(gap.edits)}: {gap.cause}"
        else:
            yield gap.cause
        yield f"  To settle it: {gap.remedy}"


def _edit_numbers(numbers: Sequence[int]) -> str:
    return f"{'edit' if len(numbers) == 1 else 'edits'} {_some(numbers)}"


def _sections(audit: Audit) -> Iterator[Section]:
    if audit.edits:
        yield "Edits", _cut(list(_edit_lines(audit)), 4 * _MOST_LINES)
        yield "Downstream", [f"{counted(len(audit.downstream), 'relation')}: {_some(audit.downstream)}"]
    if audit.unused_relations:
        yield "Relations on one side only", [_some(audit.unused_relations)]
    if audit.models and audit.edits:
        lines = [
            line for each in audit.changes for line in (f"{each.model}:", *_indented(change_lines(each)))
        ]
        yield "Models", [_model_count(audit), *_cut(lines, _MOST_LINES)]
    for proofs in audit.proofs:
        sides = (("old", proofs.old), ("new", proofs.new))
        lines = [
            line for side, text in sides for line in (f"{side}:", *_indented(_cut(text.split("\n"), 12)))
        ]
        yield "Proofs", [f"{proofs.atom} in {proofs.model}", *lines]
    yield from ((f"Search for a {each.question}", list(search_lines(each))) for each in audit.searches)
    if audit.unsettled:
        yield "Not settled", _cut(list(_gap_lines(audit)), _MOST_LINES)


def _edit_lines(audit: Audit) -> Iterator[str]:
    is_tried = audit.models or audit.searches
    for edit in audit.edits:
        remark = "" if edit.is_exercised or not is_tried else "; nothing here exercises it"
        place = f" at {edit.place}" * bool(edit.place)
        yield f"{edit.number}. {edit.action} {edit.kind} {edit.name}{place}{remark}"
        if edit.kind in ("rule", "declaration"):
            yield from (f"   {sign} {text}" for sign, text in (("-", edit.old), ("+", edit.new)) if text)


def change_lines(change: ModelChange) -> Iterator[str]:
    errors = {"old": change.old_error, "new": change.new_error}
    if change.fails_on_one_side:
        yield from (f"fails on the {side} side only: {error}" for side, error in errors.items() if error)
    elif change.new_error:
        yield f"fails on both sides, so it is not compared: {change.new_error}"
    yield from (_marked(each.is_risky, _rewrite_text(each)) for each in change.rewrites)
    rows = sorted(change.rows, key=lambda each: not each.is_risky)
    yield from (_marked(each.is_risky, _rows_text(each)) for each in rows[:_MOST_SHOWN])
    if rest := sorted({each.relation for each in rows[_MOST_SHOWN:]}):
        yield f"also changed: {_some(rest)}"


def _marked(is_risky: bool, text: str) -> str:
    return f"RISKY {text}" if is_risky else text


def _rows_text(rows: RowChange) -> str:
    cells = ", ".join(quote(cell) if isinstance(cell, str) else str(cell) for cell in rows.rows[0])
    blame = f", by {_edit_numbers(rows.edits)}" if rows.edits else ""
    count = counted(rows.count, "row") if rows.is_complete else f"at least {counted(rows.count, 'row')}"
    example = f"({cells}), ..." if rows.count > 1 else f"({cells})"
    return f"{rows.relation} {rows.direction} {count}{blame}: {example}"


def _rewrite_text(change: RewriteChange) -> str:
    old, new = change.old, change.new
    if change.what == OFFSETS:
        return "the plan differs, with an arena of the same size"
    if change.what == ARENA:
        return "arena " + " -> ".join(
            f"{each:,} bytes" if isinstance(each, int) else f"none ({each})" for each in (old, new)
        )
    if change.what == OPERATORS:
        counts = (
            f"{op} {old.get(op, 0):,} -> {new.get(op, 0):,}"
            for op in sorted({*old, *new})
            if old.get(op) != new.get(op)
        )
        return f"the rewritten model differs: {_some(list(counts))}"
    words = (
        ("no longer removed", "newly removed")
        if change.what == REMOVED
        else ("fusions lost", "fusions gained")
    )
    return "; ".join(
        f"{word}: {_some(names)}" for word, names in zip(words, (old, new), strict=True) if names
    )


def search_lines(search: SearchReport) -> Iterator[str]:
    graphs = f"{search.operators} graphs of {search.bounds}"
    if search.graph is None:
        if search.stopped:
            yield f"Not settled for {graphs}, since {search.stopped}."
        elif search.unexercised:
            yield f"Not settled, since the search cannot exercise {_some(search.unexercised)}."
            yield f"For the rest, there is none among {graphs}."
            yield "A larger search may settle that; otherwise it takes models, or rule tests."
        else:
            yield f"There is none among all {graphs}."
        if search.stopped and search.cleared_nodes:
            yield f"None was found with up to {counted(search.cleared_nodes, 'node')}."
        return
    yield f"The smallest {search.operators} graph has {counted(search.cleared_nodes + 1, 'node')}:"
    yield from _indented(search.graph)
    yield from change_lines(search.change) if search.change else ()
    yield (
        f"Its facts, a drawing and a rule test are in {search.saved_in}."
        if search.saved_in
        else "-o DIR saves it."
    )


def _some(items: Sequence[Any]) -> str:
    more = f" and {len(items) - _MOST_SHOWN:,} more" * (len(items) > _MOST_SHOWN)
    return ", ".join(map(str, items[:_MOST_SHOWN])) + more


def _indented(lines: Any) -> list[str]:
    return [f"  {line}" for line in lines]


def _cut(lines: list[str], most: int) -> list[str]:
    return (
        lines
        if len(lines) <= most
        else [*lines[:most], f"... {len(lines) - most:,} more lines; --json has all"]
    )
