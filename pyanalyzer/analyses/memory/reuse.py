"""Answer whether one value may be written into the memory of another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.limits import advice_on_limits
from pyanalyzer.analyses.memory.messages import MemoryWording, Verdict
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.explain.questions import Extension
from pyanalyzer.datalog.syntax import Rows, variables
from pyanalyzer.util.messages import paragraph

_MOST_NODES_COMPARED_IN_FULL = 100
"""Up to this size, the rules for large blocks would cost more to prepare than they save."""
_MOST_CONFLICTS_SHOWN = 5
_MOST_CONFLICTS_AS_DATA = 100
"""Each conflict lists a path of aliases, so describing them all could take quadratic time."""


def can_reuse(reasoner: Reasoner, name: str, other_name: str) -> Verdict:
    """Say whether the value `name` may be written into the memory of `other_name`, and if not, why."""
    new, old = reasoner.id_of(VALUE, name), reasoner.id_of(VALUE, other_name)
    with advice_on_limits(reasoner, "deciding on reuse"):
        return _verdict_on_pair(reasoner, new, old)


def _verdict_on_pair(reasoner: Reasoner, new: int, old: int) -> Verdict:
    asked = reasoner
    if reasoner.model.count(NODE) > _MOST_NODES_COMPARED_IN_FULL:
        asked = reasoner.assuming(asked_value=[(new,), (old,)])
    wording = MemoryWording(reasoner)
    name, other_name = wording.value(new), wording.value(old)
    if _rows_for_pair(asked, reads.REUSE_ALLOWED, new, old)["may_reuse"]:
        reason = paragraph([f"{name} may be written into the memory of {other_name}."])
        return Verdict(holds=True, reason=reason, basis=reasoner)
    found = _rows_for_pair(asked, reads.REUSE_OBSTACLES, new, old)
    if found["reuse_refused"]:
        lines, details = _describe_refusals(wording, found["reuse_refused"], new, old)
    else:
        lines, details = _describe_conflicts(wording, found["reuse_blocked"], found["reuse_cure"], new, old)
    reason = paragraph([f"{name} may not be written into the memory of {other_name}:", *lines])
    return Verdict(holds=False, reason=reason, details=details, basis=reasoner)


def _rows_for_pair(reasoner: Reasoner, relations: Sequence[str], new: int, old: int) -> dict[str, Rows]:
    """Derive the rows that start with these two values, and return their other columns.

    The relations hold pairs of values, so deriving them whole would take quadratic time.
    """
    extension = Extension()
    outputs = {}
    for relation in relations:
        open_columns = [None] * (len(reasoner.program.relations[relation].columns) - 2)
        rule = reasoner.subject.pattern((relation, (new, old, *open_columns)))
        outputs[relation] = extension.record(f"#{relation}", rule, variables(rule.body), rule.body).relation
    rows = extension.run(reasoner.subject, list(outputs.values()))
    return {relation: sorted(rows[output]) for relation, output in outputs.items()}


def _describe_refusals(
    wording: MemoryWording, refusals: Rows, new: int, old: int
) -> tuple[list[str], dict[str, Any]]:
    """Describe the values whose memory is never shared, whatever the order."""
    lines, causes = [], []
    for cause, what in refusals:
        line = f"  {wording.value(cause)} is {what}"
        if cause not in (new, old):
            line += " and shares that memory"
        lines.append(line)
        causes.append({"value": wording.value(cause), "is": what})
    return lines, {"refusals": causes}


def _describe_conflicts(
    wording: MemoryWording, blocking: Rows, cures: Rows, new: int, old: int
) -> tuple[list[str], dict[str, Any]]:
    """Describe the readers and writers that may run in the wrong order, and the edges that would cure it."""
    conflicts = [
        wording.conflict(new=new, old=old, reader=reader, writer=writer)
        for reader, writer in blocking[:_MOST_CONFLICTS_AS_DATA]
    ]
    lines = [f"  {text}" for text, _ in conflicts[:_MOST_CONFLICTS_SHOWN]]
    if len(blocking) > _MOST_CONFLICTS_SHOWN:
        lines.append(f"  and {len(blocking) - _MOST_CONFLICTS_SHOWN} more such pairs")
    edges = [[wording.node(before), wording.node(after)] for before, after in cures]
    if edges:
        noun = "edges" if len(edges) > 1 else "edge"
        arrows = ", ".join(f"{before} -> {after}" for before, after in edges)
        lines.append(f"It would be legal with the control {noun} {arrows}.")
    data: dict[str, Any] = {"conflicts": [details for _, details in conflicts], "control_edges": edges}
    if len(blocking) > len(conflicts):
        data["more_conflicts"] = len(blocking) - len(conflicts)
    return lines, data
