"""Cheap bounds on the numbers of a job, so that a computation which cannot go wrong needs no guard."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence, Set
from itertools import product
from typing import NamedTuple

from pyanalyzer.datalog.join_order import Compute, Step, flat_aggregate, flat_rule, needs, schedule
from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.strata import rules_by_head
from pyanalyzer.datalog.syntax import (
    BYTES,
    MOST_BYTES,
    NUMBER,
    Aggregate,
    Atom,
    Call,
    Comparison,
    Constant,
    Term,
    Variable,
)

_DEEPEST = 30
"""How many relations deep a bound is looked for."""
_MONOTONE: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "min": min,
    "max": max,
}
"""Their extremes lie at the extremes of their arguments."""
_MIRROR = str.maketrans("<>", "><")


class Range(NamedTuple):
    low: int
    high: int

    def within(self, other: Range) -> Range:
        return Range(max(self.low, other.low), min(self.high, other.high))


_ANY = Range(-MOST_BYTES, MOST_BYTES)
Known = dict[str, Range]


class Ranges:
    def __init__(self, job: Job, most: int) -> None:
        self.job = job
        self.allowed = {NUMBER: Range(-most, most), BYTES: Range(0, MOST_BYTES)}
        self.columns: dict[tuple[str, int], Range] = {}
        self.depth = 0
        self.defining = rules_by_head(job.rules)

    def is_safe(self, step: Compute, before: Sequence[Step]) -> bool:
        """Whether `step` has a right result for all values that pass the steps `before` it."""
        call = step.value
        if not isinstance(call, Call) or call.kind not in self.allowed:
            return False
        known = self.after(before, needs(step))
        if call.op in ("/", "%"):
            divisor = _of(call.args[1], known)
            return divisor.low > 0 or divisor.high < 0
        exact = _exact(call, known)
        return exact is not None and exact.within(self.allowed[call.kind]) == exact

    def after(self, steps: Sequence[Step], wanted: Set[str]) -> Known:
        """Bounds on the `wanted` variables. No column is read that has no bearing on them."""
        for step in reversed(steps):
            about = {step.result.name} if isinstance(step, Compute) else needs(step)
            if not isinstance(step, Atom) and about & wanted:
                wanted = wanted | needs(step)
        known: Known = {}

        def narrow(term: Term, to: Range) -> None:
            if isinstance(term, Variable):
                known[term.name] = _of(term, known).within(to)

        for step in steps:
            if isinstance(step, Atom) and not step.negated:
                for column, arg in enumerate(step.args):
                    if needs(arg) & wanted:
                        narrow(arg, self.column(step.relation, column))
            elif isinstance(step, Comparison) and step.kind in self.allowed:
                narrow(step.left, _beside(step.op, _of(step.right, known)))
                narrow(step.right, _beside(step.op.translate(_MIRROR), _of(step.left, known)))
            elif isinstance(step, Compute) and step.result.name in wanted:
                narrow(step.result, self.result(step, known))
        return known

    def result(self, step: Compute, known: Known) -> Range:
        value = step.value
        allowed = self.allowed.get(value.kind, _ANY)
        if isinstance(value, Aggregate) and value.op in ("min", "max"):
            target, steps = flat_aggregate(step)
            assert target is not None
            return _of(target, self.after(schedule(steps, value.outer)[0], needs(target)))
        if value.op in ("count", "strlen"):  # of what the engine holds in memory
            return Range(0, allowed.high // 2)
        exact = _exact(value, known) if isinstance(value, Call) else None
        return (exact or allowed).within(allowed)

    def column(self, relation: str, column: int) -> Range:
        key, allowed = (relation, column), self.allowed.get(self.job.kinds[relation][column])
        if allowed is None or key in self.columns or self.depth > _DEEPEST:
            return self.columns.get(key, allowed or _ANY)
        self.columns[key] = allowed  # for a recursion that comes back here
        found = []
        if cells := list(map(operator.itemgetter(column), self.job.facts.get(relation, ()))):
            found.append(Range(min(cells), max(cells)))
        self.depth += 1
        for head, steps in map(flat_rule, self.defining[relation]):
            term = head.args[column]
            found.append(_of(term, self.after(schedule(steps)[0], needs(term))))
        self.depth -= 1
        if found:
            lows, highs = zip(*found, strict=True)
            self.columns[key] = Range(min(lows), max(highs)).within(allowed)
        return self.columns[key]


def _of(term: Term, known: Known) -> Range:
    if isinstance(term, Constant) and isinstance(term.value, int):
        return Range(term.value, term.value)
    return known.get(term.name, _ANY) if isinstance(term, Variable) else _ANY


def _beside(op: str, other: Range) -> Range:
    """The numbers X for which `X op Y` can hold, with Y in `other`."""
    gap = int("=" not in op)
    low = other.low + gap if op in ("=", ">", ">=") else _ANY.low
    high = other.high - gap if op in ("=", "<", "<=") else _ANY.high
    return Range(low, high)


def _exact(call: Call, known: Known) -> Range | None:
    """The range of the result, if numbers had no limit."""
    args = [_of(arg, known) for arg in call.args]
    if call.op in _MONOTONE:
        corners = [_MONOTONE[call.op](a, b) for a, b in product(*args)]
        return Range(min(corners), max(corners))
    if call.op in ("/", "%"):
        size = max(map(abs, args[call.op == "%"]))
        return Range(-size, size)
    return None
