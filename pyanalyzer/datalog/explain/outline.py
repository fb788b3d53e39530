"""Lay out an explanation as lines, from which both its text and its drawing are made.

A proof of a closure can be thousands of steps deep. So its longest chain of steps, the *spine*, runs straight
down, and only the other premises are indented:

    path(1, 3)
        edge(2, 3)
    because path(1, 2)
    because edge(1, 2)
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from pyanalyzer.datalog.explain.steps import Absence, Miss, Proof, Step, Test

_SPINE_ENDS_SHOWN = 4
"""Of a long spine, this many steps are shown at each end."""
_MAX_DEPTH = 12
_MAX_DEPTH_WITH_ALL_MISSES = 2


class Line(NamedTuple):
    """One line of an explanation."""

    depth: int
    parent: int | None
    """The index of the line that this one explains."""
    statement: str
    words: str = ""
    """The row as a sentence, from its relation's comment."""
    source: str = ""
    holds: bool = True
    continues_spine: bool = False

    @property
    def text(self) -> str:
        return f"because {self.statement}" if self.continues_spine else self.statement


class _Pending(NamedTuple):
    """A step that is still to be laid out. A string is a note on steps that are left out."""

    step: Step | str
    depth: int
    parent: int | None
    spine: tuple[Proof | str, ...] = ()
    index_in_spine: int = 0


def outline(root: Step, *, full: bool) -> list[Line]:
    """Lay out the steps below `root`, depth first. With `full`, none are folded away."""
    lines: list[Line] = []
    expanded: set[Proof] = set()
    stack = [_Pending(root, depth=0, parent=None)]
    while stack:
        pending = stack.pop()
        step, line_number = pending.step, len(lines)
        expands = True
        if isinstance(step, Proof):
            expands = step not in expanded and (full or pending.depth < _MAX_DEPTH)
        lines.append(_line(pending, expands=expands))
        if not expands:
            continue
        if isinstance(step, Proof) and step.rule:
            expanded.add(step)
            if not pending.spine:
                pending = pending._replace(spine=_spine(step, full=full))
        stack += reversed(list(_children(pending, line_number, full=full)))
    return lines


def _spine(proof: Proof, *, full: bool) -> tuple[Proof | str, ...]:
    """Return the longest chain of a proof, with a note in place of the middle of a long one."""
    facts, proof_of = list(proof.derivations.spine(proof.fact)), proof.derivations.proof
    if full or len(facts) <= 3 * _SPINE_ENDS_SHOWN:
        return tuple(map(proof_of, facts))
    note = f"... {len(facts) - 2 * _SPINE_ENDS_SHOWN:,} more steps (--full shows them) ..."
    return (*map(proof_of, facts[:_SPINE_ENDS_SHOWN]), note, *map(proof_of, facts[-_SPINE_ENDS_SHOWN:]))


def _children(pending: _Pending, line_number: int, *, full: bool) -> Iterator[_Pending]:
    """Yield what is indented below a step, and then the next step of its spine."""
    step, depth, next_index = pending.step, pending.depth + 1, pending.index_in_spine + 1
    next_step = pending.spine[next_index] if next_index < len(pending.spine) else None
    indented: list[Step | str] = []
    if isinstance(step, Proof):
        indented += _side_premises(step, next_step)
    elif isinstance(step, Absence):
        indented += _shown_misses(step, show_all=full or depth <= _MAX_DEPTH_WITH_ALL_MISSES)
    elif isinstance(step, Miss) and (isinstance(step.failed, Proof) or _has_misses(step.failed)):
        indented.append(step.failed)
    for child in indented:
        yield _Pending(child, depth, parent=line_number)
    if next_step is not None:
        yield pending._replace(step=next_step, parent=line_number, index_in_spine=next_index)


def _side_premises(proof: Proof, next_step: Proof | str | None) -> list[Proof | Absence | Test]:
    """Return the premises that are not on the spine, with those that take one line first."""
    folded = list(islice(proof.derivations.spine(proof.fact), 2)) if isinstance(next_step, str) else []
    premises = [
        premise
        for premise in proof.premises
        if premise is not next_step and not (isinstance(premise, Proof) and premise.fact in folded)
    ]
    return sorted(premises, key=lambda premise: (_has_misses(premise), isinstance(premise, Proof)))


def _has_misses(step: Step) -> bool:
    return isinstance(step, Absence) and bool(step.misses)


def _shown_misses(absence: Absence, *, show_all: bool) -> list[Miss | str]:
    """Return the misses to show. Those that fail at their first condition may be folded into a note."""
    misses = list(absence.misses or ())
    near = [miss for miss in misses if miss.met] or misses[:1]
    if show_all or len(near) == len(misses):
        return [*misses]
    return [*near, f"... {len(misses) - len(near)} more, failing at their first condition"]


def _line(pending: _Pending, *, expands: bool) -> Line:
    step, depth, parent = pending.step, pending.depth, pending.parent
    if isinstance(step, str):
        return Line(depth, parent, step)
    if isinstance(step, Test):
        return Line(depth, parent, step.text, holds=step.holds)
    if isinstance(step, Miss):
        met = f"has {', '.join(step.met)} but " if step.met else ""
        verb = "lacks" if isinstance(step.failed, Absence) else "fails at"
        statement = f"[{step.rule.id}] {met}{verb} {step.failed_text}"
        return Line(depth, parent, statement, source=str(step.rule.place), holds=False)
    if isinstance(step, Absence):
        if parent is not None:
            return Line(depth, parent, f"not {step.text}", holds=False)
        source = "" if step.misses else "it is not given, and no rule could give it"
        return Line(depth, parent, f"{step.text} does not hold", source=source, holds=False)
    if step.rule is None:
        if step.words and parent is not None:
            return Line(depth, parent, step.words, source=f"given in {step.relation}")
        source = "given"
    else:
        source = f"[{step.rule.id}] {step.rule.place}"
        if not expands:
            source += ", not unfolded here"
    return Line(depth, parent, step.text, step.words, source, continues_spine=pending.index_in_spine > 0)
