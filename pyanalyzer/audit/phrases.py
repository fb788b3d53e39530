"""The phrases of an audit and the order of its parts, which the text and the page share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import groupby

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.findings import Findings, ModelChange, RewriteChange, RowChange, SearchReport
from pyanalyzer.core.metrics import MOST_LISTED, first_few
from pyanalyzer.util.messages import counted

_LEADING_WITHOUT_RISK = 3
"""How many changes of rows are shown at once if none of them is risky."""


class Part(StrEnum):
    """A section of the report, other than a search."""

    MODELS = "models"
    UNUSED_RELATIONS = "unused relations"
    UNSETTLED = "unsettled"
    PROOFS = "proofs"
    EDITS = "edits"


def parts_in_order(audit: Findings) -> list[Part | SearchReport]:
    """List the sections that are not empty: first the evidence for the verdict, and last the edits."""
    graphs = [search for search in audit.searches if search.graph]
    graphs.sort(key=lambda search: (not search.is_risky, search.cleared_nodes))
    parts: list[Part | SearchReport] = [*graphs[:1]]
    if audit.models and audit.edits:
        only_models_show_risk = audit.is_risky and not any(search.is_risky for search in graphs)
        parts.insert(0 if only_models_show_risk else len(parts), Part.MODELS)
    if audit.unused_relations:
        parts.append(Part.UNUSED_RELATIONS)
    if audit.unsettled:
        is_verdict = not audit.is_risky and not audit.is_cleared
        parts.insert(0 if is_verdict else len(parts), Part.UNSETTLED)
    parts += graphs[1:]
    parts += [search for search in audit.searches if not search.graph]
    if audit.proofs:
        parts.append(Part.PROOFS)
    if audit.edits:
        parts.append(Part.EDITS)
    return parts


def verdict(audit: Findings) -> str:
    """Give the outcome of the audit. It holds no text from the models or the rules."""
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


def overview(audit: Findings) -> str:
    """Count the edits, and say where their risk shows. It holds no text from the models or the rules."""
    text = f"The rules differ by {counted(len(audit.edits), 'edit')}."
    places = []
    if risky_models := sum(change.is_risky for change in audit.changes):
        places.append(f"on {risky_models:,} of {counted(audit.models, 'model')}")
    if sizes := [search.cleared_nodes + 1 for search in audit.searches if search.is_risky]:
        places.append(f"on a graph of {counted(min(sizes), 'node')}")
    if places:
        text += f" A risk shows {' and '.join(places)}."
    return text


def model_count(audit: Findings) -> str:
    """Say how many models changed, and how many were not compared in full."""
    changed = sum(each.is_changed for each in audit.changes)
    line = f"{changed:,} of {counted(audit.models, 'model')} changed."
    # The graphs of a search have gaps too, and are no models.
    searched = {search.change.model for search in audit.searches if search.change}
    if unsettled := {gap.model for gap in audit.unsettled if gap.model is not None} - searched:
        line += f" The comparison is not complete for {len(unsettled):,}."
    return line


def edit_runs(numbers: Sequence[int]) -> Iterator[tuple[int, str]]:
    """Give the numbers of edits as texts, each with its first number. Many are joined, as in "18-22"."""
    if len(numbers) <= MOST_LISTED:
        yield from ((number, str(number)) for number in numbers)
        return
    for _, pairs in groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in pairs)
        yield first, f"{first}-{rest[-1]}" if rest else str(first)


def edit_names(audit: Findings, numbers: Sequence[int]) -> str:
    """Name a single edit with its place, and several by the relations that they are edits to."""
    edits = [audit.edits[number - 1] for number in numbers]
    if len(edits) > 1:
        return "in " + first_few(list(dict.fromkeys(edit.relation for edit in edits)))
    (edit,) = edits
    name = edit.name.removesuffix(".")  # the name of a row is its text
    return f"{name} at {edit.place}" if edit.place else name


def edit_remarks(audit: Findings) -> dict[int, str]:
    """Say of each edit, by its number, what it was seen to do. The text can be empty."""
    risky, blamed = audit.risky_edits, audit.blamed_edits
    remarks = {}
    for edit in audit.edits:
        if edit.number in risky:
            remarks[edit.number] = "blamed for a risky change"
        elif edit.number in blamed:
            remarks[edit.number] = "blamed for a change"
        elif not edit.is_exercised and (audit.models or audit.searches):
            remarks[edit.number] = "nothing here exercises it"
        else:
            remarks[edit.number] = ""
    return remarks


def failure(change: ModelChange) -> str | None:
    """Say on which side a model fails, and why."""
    if change.old_error and change.new_error:
        return f"fails on both sides, so it is not compared: {change.new_error}"
    if change.old_error:
        return f"fails on the old side only: {change.old_error}"
    if change.new_error:
        return f"fails on the new side only: {change.new_error}"
    return None


def metric_text(change: RewriteChange) -> str:
    """Describe how the result of an analysis differs."""
    for metric in ANALYSES.metrics:
        if change.what == metric.name:
            return metric.describe(change.old, change.new)
        if metric.stored and change.what == metric.stored.rows_only_name:
            return metric.stored.rows_only_text
    raise LookupError(f"no analysis has a metric called {change.what}")


def leading_rows(change: ModelChange) -> tuple[list[RowChange], list[RowChange]]:
    """Split the changed rows into the few that are shown at once, with the risky first, and the rest."""
    rows = sorted(change.rows, key=lambda each: not each.is_risky)
    risky = sum(each.is_risky for each in rows)
    shown = min(risky or _LEADING_WITHOUT_RISK, MOST_LISTED)
    return rows[:shown], rows[shown:]


def relation_names(rows: Iterable[RowChange]) -> str:
    """List the first few of the relations that some changed rows belong to."""
    return first_few(sorted({each.relation for each in rows}))


def row_count(rows: RowChange) -> str:
    """Say how many rows changed."""
    count = counted(rows.count, "row")
    return count if rows.is_complete else f"at least {count}"


def graph_heading(search: SearchReport) -> str:
    """Introduce the graph that a search found."""
    return f"The smallest {search.operators} graph has {counted(search.cleared_nodes + 1, 'node')}:"


def where_saved(search: SearchReport) -> str:
    """Say where the graph that a search found is saved, or how to save it."""
    if search.saved_in:
        return f"Its facts, a drawing and a rule test are in {search.saved_in}."
    return "-o DIR saves it."


def nothing_found_lines(search: SearchReport) -> Iterator[str]:
    """Say among which graphs a search found none."""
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
