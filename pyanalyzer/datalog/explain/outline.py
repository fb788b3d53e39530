"""An explanation laid out as lines, which text and drawings share."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from pyanalyzer.datalog.explain.steps import Absence, Miss, Proof, Step, Test
from pyanalyzer.datalog.syntax import Rule

_ENDS_SHOWN = 4
_DEEPEST_SHOWN = 12


class Line(NamedTuple):
    depth: int
    parent: int | None
    text: str
    words: str = ""
    source: str = ""
    holds: bool = True


class _Task(NamedTuple):
    step: Step | str
    depth: int
    parent: int | None
    lead: str = ""
    chain: tuple[Proof | str, ...] | None = None
    """The steps that follow at the same depth, and how far along them this one is."""
    at: int = 0


def outline(root: Step, *, full: bool) -> list[Line]:
    """A proof's longest chain runs straight down; everything else is indented below what it supports."""
    lines: list[Line] = []
    shown: set[Proof] = set()
    waiting = [_Task(root, 0, None)]
    while waiting:
        task = waiting.pop()
        step, here = task.step, len(lines)
        is_open = not isinstance(step, Proof) or (step not in shown and (full or task.depth < _DEEPEST_SHOWN))
        lines.append(_line(task, is_open))
        if isinstance(step, Proof) and step.rule and is_open:
            shown.add(step)
            task = task if task.chain else task._replace(chain=_chain(step, full))
        if is_open:
            waiting += reversed(list(_below(task, here, full)))
    return lines


def _chain(proof: Proof, full: bool) -> tuple[Proof | str, ...]:
    facts, of = list(proof.derivations.spine(proof.fact)), proof.derivations.proof
    if full or len(facts) <= 3 * _ENDS_SHOWN:
        return tuple(map(of, facts))
    folded = f"... {len(facts) - 2 * _ENDS_SHOWN:,} more steps (--full shows them) ..."
    return (*map(of, facts[:_ENDS_SHOWN]), folded, *map(of, facts[-_ENDS_SHOWN:]))


def _below(task: _Task, here: int, full: bool) -> Iterator[_Task]:
    step, depth = task.step, task.depth + 1
    following = task.chain[task.at + 1 : task.at + 2] if task.chain else ()
    if isinstance(step, Proof):
        is_folded = following and isinstance(following[0], str)
        deepest = list(islice(step.derivations.spine(step.fact), 2)) if is_folded else []
        # Rows go after the conditions that ask for no row, so that a chain ends at a given one.
        for premise in sorted(
            step.premises, key=lambda each: isinstance(each, Proof) + 2 * bool(getattr(each, "misses", ()))
        ):
            if premise not in following and not (isinstance(premise, Proof) and premise.fact in deepest):
                yield _Task(premise, depth, here, "not " if isinstance(premise, Absence) else "")
    elif isinstance(step, Absence):
        misses = step.misses or ()
        near = misses if full or depth <= 2 else [miss for miss in misses if miss.met] or misses[:1]
        yield from (_Task(miss, depth, here) for miss in near)
        if len(near) < len(misses):
            yield _Task(f"... {len(misses) - len(near)} more, failing at their first condition", depth, here)
    elif isinstance(step, Miss) and isinstance(step.failed, Proof):
        yield _Task(step.failed, depth, here)
    elif isinstance(step, Miss) and isinstance(step.failed, Absence) and step.failed.misses:
        yield _Task(step.failed, depth, here, "not ")
    if following:
        yield _Task(following[0], task.depth, here, "because ", task.chain, task.at + 1)


def _line(task: _Task, is_open: bool) -> Line:
    step, depth, parent, lead, *_ = task
    if isinstance(step, str):
        return Line(depth, parent, step)
    if isinstance(step, Test):
        return Line(depth, parent, step.text, holds=step.holds)
    if isinstance(step, Miss):
        met = f"has {', '.join(step.met)} but " if step.met else ""
        verb = "lacks" if isinstance(step.failed, Absence) else "fails at"
        return Line(
            depth, parent, f"[{step.rule.id}] {met}{verb} {step.failed_text}", "", str(step.rule.place), False
        )
    if isinstance(step, Absence):
        is_root = parent is None
        source = "" if step.misses or not is_root else "it is not given, and no rule could give it"
        return Line(
            depth, parent, f"{step.text} does not hold" if is_root else lead + step.text, "", source, False
        )
    if step.rule is None and step.words and parent is not None:
        return Line(depth, parent, step.words, "", f"given in {step.relation}")
    return Line(depth, parent, lead + step.text, step.words, _source(step.rule, is_open))


def _source(rule: Rule | None, is_open: bool) -> str:
    if rule is None:
        return "given"
    return f"[{rule.id}] {rule.place}" + ("" if is_open else ", not unfolded here")
