"""The figures of two whole models: nodes, weights, arithmetic and arena."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from pyanalyzer.analyses.diff.changes import Total
from pyanalyzer.analyses.memory.summary import arena_figures
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.core.session import Session
from pyanalyzer.util.messages import counted


class Figure(NamedTuple):
    """A number, or the reason why it is unknown."""

    number: int | None
    reason: str | None = None


def totals(old: Session, new: Session, *, are_alike: bool) -> dict[str, Total]:
    """Compute each total for both models. `are_alike` says that their graphs and types are the same."""
    first = _figures(old)
    # The quick plan depends on the order of the file, and another order must not look like a change.
    if are_alike and _sizes(old) == _sizes(new):
        second = _figures(new, arena=first["arena_bytes"])
    else:
        second = _figures(new)
    return {
        name: Total(first[name].number, second[name].number, first[name].reason or second[name].reason)
        for name in first
    }


def operator_counts(old: Session, new: Session) -> dict[str, Total]:
    """Count the nodes of each operator whose count differs. A function counts once for each call."""
    first, second = _operators(old), _operators(new)
    return {op: Total(first[op], second[op]) for op in sorted(first | second) if first[op] != second[op]}


def _operators(session: Session) -> Counter[str]:
    functions = {name for _, name in session.rows("function_graph")}
    return Counter(op for _, op in session.rows("node_op") if op not in functions)


def _sizes(session: Session) -> object:
    """Return what a plan depends on beyond the graph."""
    return sorted(size for _, size in session.lenient.rows("value_most_bytes")), session.settings.schedule


def _figures(session: Session, arena: Figure | None = None) -> dict[str, Figure]:
    return {
        "nodes": Figure(session.model.count(NODE)),
        "weight_bytes": _weight_bytes(session),
        "arithmetic": _arithmetic(session.lenient),
        "arena_bytes": arena or _arena(session.lenient),
    }


def _weight_bytes(session: Session) -> Figure:
    sizes: dict[int, int] = dict(session.rows("stored_bytes"))
    sizes.update(session.reasoner.derive("tied_bytes")["tied_bytes"])
    return Figure(sum(sizes.values()))


def _arithmetic(session: Session) -> Figure:
    counts: dict[int, int] = dict(session.rows("node_arithmetic"))
    unknown = [node for node in range(session.model.count(NODE)) if node not in counts]
    if unknown:
        example = session.model.names(NODE)[unknown[0]]
        reason = (
            f"a size or an operator's cost is unknown at {counted(len(unknown), 'node')}, first at {example}"
        )
        return Figure(None, reason)
    return Figure(sum(counts.values()))


def _arena(session: Session) -> Figure:
    figures = arena_figures(session)
    return Figure(figures.get("bytes"), figures.get("reason"))
