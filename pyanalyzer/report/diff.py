"""The result of comparing two models, as data, as text and as Markdown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pyanalyzer.analyses.diff.changes import Action, Change, Difference, Total, Uncompared
from pyanalyzer.analyses.diff.contents import is_digest
from pyanalyzer.analyses.diff.parts import Kind
from pyanalyzer.report.markdown import code_block
from pyanalyzer.util.messages import counted, paragraph

_MOST_LINES = 20
"""How many entries of a section are shown, unless the user asks for all."""
_MOST_CHARACTERS = 120
_SIGNS = {Action.ADDED: "+", Action.REMOVED: "-", Action.CHANGED: "~"}
_SECTIONS = {
    "Model": (Kind.MODEL,),
    "Interface": (Kind.INPUT, Kind.OUTPUT),
    "Nodes": (Kind.NODE,),
    "Subgraphs and functions": (Kind.GRAPH, Kind.PARAMETER),
    "Weights": (Kind.WEIGHT,),
    "Buffers": (Kind.BUFFER,),
}
_TOTALS = {
    "nodes": "nodes",
    "weight_bytes": "bytes of weights",
    "arithmetic": "arithmetic",
    "arena_bytes": "bytes of a quick plan's arena",
}
_SIDES = {"old": "the old model", "new": "the new model", "both": "either model"}


@dataclass(frozen=True, repr=False)
class Diff:
    """What changed from one model to another. It prints as text."""

    old: str
    new: str
    changes: Sequence[Change]
    """Each input, output, node, weight and subgraph that was added, removed or changed."""
    types: Sequence[Change]
    """The parts whose inferred types, layouts or offsets differ, mostly as a result of `changes`."""
    uncompared: Sequence[Uncompared]
    """What could not be compared, such as weights whose file is absent."""
    renamed: Sequence[Difference]
    """The inputs and outputs that have new names. That is no change, but a caller must know of it."""
    operators: Mapping[str, Total]
    """The number of nodes of each operator, where it differs."""
    totals: Mapping[str, Total]

    @property
    def is_changed(self) -> bool | None:
        """Whether the models differ. None if no change was found, but not all could be compared."""
        if self.changes or self.types:
            return True
        return None if self.uncompared else False

    @property
    def verdict(self) -> str:
        """The result in one sentence, which holds no text from the models."""
        if self.changes:
            return f"{counted(len(self.changes), 'change')}."
        if self.types:
            return f"Only types or layouts differ, in {counted(len(self.types), 'place')}."
        if self.uncompared:
            return "No change in what was compared, but not everything could be."
        return "No change."

    @property
    def data(self) -> dict[str, Any]:
        """The result as `diff --json` prints it."""
        return {
            "changed": self.is_changed,
            **asdict(self),
            "operators": {op: {"old": each.old, "new": each.new} for op, each in self.operators.items()},
            "totals": {name: {"status": each.status, **asdict(each)} for name, each in self.totals.items()},
        }

    def __bool__(self) -> bool:
        """Be false only if the models are known to be the same."""
        return self.is_changed is not False

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from pyanalyzer.report.notebook import diff_html

        return diff_html(self.verdict, self.sections())

    def text(self, *, full: bool = False) -> str:
        """Return the report as text. With `full`, no list and no text is cut short."""
        lines = [self.verdict]
        for heading, entries in self.sections(full=full):
            lines += ["", heading, *(f"  {entry}" for entry in entries)]
        return paragraph(lines)

    def markdown(self, *, full: bool = False) -> str:
        """Return the report for a pull request. All that comes from a model stands in blocks of code."""
        blocks = ["## Difference between two models", f"**{self.verdict}**"]
        for heading, entries in [
            ("Models", [f"old: {self.old}", f"new: {self.new}"]),
            *self.sections(full=full),
        ]:
            blocks += [f"### {heading}", code_block(entries, "diff")]
        return "\n\n".join(blocks) + "\n"

    def sections(self, *, full: bool = False) -> list[tuple[str, list[str]]]:
        """List the heading and the lines of each section that is not empty."""
        sections = {
            heading: [_change_line(each, full) for each in self.changes if each.kind in kinds]
            for heading, kinds in _SECTIONS.items()
        }
        sections |= {
            "Types and layouts": [_change_line(each, full) for each in self.types],
            "Renamed, which is no change": [f"{each.what} {each.old} -> {each.new}" for each in self.renamed],
            "Operators": [f"{op}: {each.old:,} -> {each.new:,}" for op, each in self.operators.items()],
            "Totals": [f"{_TOTALS[name]}: {_total_text(each)}" for name, each in self.totals.items()],
            "Not compared": list(_uncompared_lines(self.uncompared, full)),
        }
        return [(heading, lines if full else _first(lines)) for heading, lines in sections.items() if lines]


def _first(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES:,} more; --full lists all"]


def _change_line(change: Change, full: bool) -> str:
    subject = change.new if change.old is None else change.old
    if change.kind not in (Kind.MODEL, Kind.NODE, Kind.WEIGHT, Kind.BUFFER):
        subject = f"{change.kind} {subject}"
    remarks = [change.op] if change.op else []
    if change.action == Action.CHANGED and change.new != change.old:
        remarks.append(f"now {change.new}")
    if change.calls > 1:
        remarks.append(f"in {change.calls:,} calls")
    line = f"{_SIGNS[change.action]} {subject}"
    if remarks:
        line += f" ({', '.join(remarks)})"
    if change.differences:
        line += ": " + "; ".join(_difference_text(each, change.action, full) for each in change.differences)
    return line


def _difference_text(difference: Difference, action: Action, full: bool) -> str:
    old, new = _shown(difference.old, full), _shown(difference.new, full)
    if action == Action.CHANGED:
        return f"{difference.what} {old} -> {new}"
    return f"{difference.what} {new if action == Action.ADDED else old}"


def _shown(text: str | None, full: bool) -> str:
    if text is None:
        return "(none)"
    most = len("sha256:") + 8 if is_digest(text) else _MOST_CHARACTERS
    if full or len(text) <= most:
        return text or '""'
    return text[:most] + "..."


def _total_text(total: Total) -> str:
    if total.old is None and total.new is None:
        return f"unknown; {total.reason}"
    if total.old is None or total.new is None:
        old, new = ("unknown" if each is None else f"{each:,}" for each in (total.old, total.new))
        return f"{old} -> {new}; {total.reason}"
    if total.old == total.new:
        return f"{total.old:,} in both"
    text = f"{total.old:,} -> {total.new:,}"
    return f"{text} ({total.new - total.old:+,})"


def _uncompared_lines(uncompared: Iterable[Uncompared], full: bool) -> Iterator[str]:
    """Yield a line for each thing that was not compared. Unless `full`, like things share a line."""
    counts: Counter[object] = Counter()
    firsts: dict[object, Uncompared] = {}
    for each in uncompared:
        key: object = each if full else (each.kind, each.what, each.absent_from)
        counts[key] += 1
        firsts.setdefault(key, each)
    for key, first in firsts.items():
        subject = first.what
        if first.kind != Kind.MODEL:
            subject = f"the {first.what} of {first.kind} {first.old}"
        if counts[key] > 1:
            subject += f" and of {counts[key] - 1:,} more"
        yield f"{subject}: it cannot be read from {_SIDES[first.absent_from]}"
