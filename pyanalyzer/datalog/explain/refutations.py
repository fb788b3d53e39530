"""Why a row does not hold: for each rule that could give it, how far that rule gets."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.datalog.explain.proofs import prove
from pyanalyzer.datalog.explain.questions import Extension, Subject
from pyanalyzer.datalog.explain.steps import Absence, Bindings, Fact, Miss, Proof, Test, fact_of
from pyanalyzer.datalog.join_order import binds, needs, schedule
from pyanalyzer.datalog.syntax import (
    Atom,
    Comparison,
    Constant,
    Literal,
    Rows,
    Rule,
    Variable,
    is_computed,
    variables,
)

MOST_FOLLOWED = 8
"""Per round, so that an explanation stays readable."""


class _Attempt(NamedTuple):
    """`stages[k]` holds the ways to meet the first k `conditions`."""

    absence: Absence
    written: Rule
    plain: Rule
    conditions: Sequence[Literal]
    stages: Sequence[Atom]


class _Stop(NamedTuple):
    attempt: _Attempt
    met: int
    bindings: Bindings


def likely_blockers(subject: Subject, question: Fact) -> list[Fact]:
    """The rows that the question's only rule forbids. To prove them along with it saves a run.

    If the question holds then they do not, and cost nothing.
    """
    name, row = question
    rules = [rule for rule in subject.program.rules if rule.head.relation == name]
    if len(rules) != 1 or name in subject.program.inputs:
        return []
    plain = subject.plain(rules[0])
    pairs = zip(plain.head.args, row, strict=True)
    given = {arg.name: cell for arg, cell in pairs if isinstance(arg, Variable) and cell is not None}
    negated = [x for x in plain.body if isinstance(x, Atom) and x.negated]
    return [fact_of(atom, given) for atom in negated if needs(atom) <= given.keys()]


def refute(
    subject: Subject,
    absences: Sequence[Absence],
    depth: int,
    proofs: Mapping[Fact, Proof | None] | None = None,
) -> None:
    """Fill in the misses of `absences`, and of the absent rows that those lack, `depth` rounds deep.

    `proofs` are those that are known already.
    """
    known = dict(proofs or {})
    seen: set[Fact] = set()
    for _ in range(depth):
        fresh = {
            each.fact: each
            for each in absences
            if each.fact not in seen and each.relation in subject.program.derived
        }
        absences = list(fresh.values())[:MOST_FOLLOWED]
        if not absences:
            return
        seen.update(each.fact for each in absences)
        absences = _one_round(subject, absences, known)


def _one_round(
    subject: Subject, absences: Sequence[Absence], proofs: dict[Fact, Proof | None]
) -> list[Absence]:
    extension = Extension()
    attempts = [
        attempt
        for absence in absences
        for rule in subject.program.rules
        if rule.head.relation == absence.relation and not rule.is_fact
        if (attempt := _attempt(subject, extension, absence, rule))
    ]
    rows = extension.run(subject, [stage.relation for attempt in attempts for stage in attempt.stages])
    stops = sorted(filter(None, (_stop(attempt, rows) for attempt in attempts)), key=lambda stop: -stop.met)
    failing = [stop.attempt.conditions[stop.met] for stop in stops]
    blockers = [
        fact_of(x, stop.bindings)
        for x, stop in zip(failing, stops, strict=True)
        if isinstance(x, Atom) and x.negated
    ]
    if unproved := [fact for fact in blockers if fact not in proofs]:
        proofs.update(zip(unproved, prove(subject, unproved), strict=True))
    misses: dict[Absence, list[Miss]] = {absence: [] for absence in absences}
    for stop in stops:
        misses[stop.attempt.absence].append(_miss(subject, stop, proofs))
    for absence, found in misses.items():
        absence.misses = found
    # A rule that fails at once tells little, unless that is all there is to it.
    near = (miss for found in misses.values() for miss in found if miss.met or len(found) == 1)
    return [miss.failed for miss in near if isinstance(miss.failed, Absence)]


def _attempt(subject: Subject, extension: Extension, absence: Absence, rule: Rule) -> _Attempt | None:
    plain = subject.plain(rule)
    kinds = subject.program.relations[absence.relation].kinds
    given = [
        (arg, cell, kind)
        for arg, cell, kind in zip(plain.head.args, absence.fact[1], kinds, strict=True)
        if cell is not None
    ]
    if any(isinstance(arg, Constant) and arg.value != cell for arg, cell, _ in given):
        return None
    start = [
        Comparison("=", arg, Constant(cell, kind), kind, subject.place(absence.fact))
        for arg, cell, kind in given
        if isinstance(arg, Variable)
    ]
    bound = set(variables(start))
    conditions = _in_telling_order(plain.body, bound, subject.program.derived)
    stages = [extension.record(f"#stage {len(extension.relations)}", plain, sorted(bound), start)]
    # With the values in their place, only the stored rows that have them go to the engine.
    values = {each.left: each.right for each in start}
    filled = [
        replace(x, args=tuple(values.get(arg, arg) for arg in x.args)) if isinstance(x, Atom) else x
        for x in conditions
    ]
    for count, condition in enumerate(conditions[:-1], 1):
        bound |= binds(condition, bound) or set()
        stages.append(
            extension.record(
                f"#stage {len(extension.relations)}", plain, sorted(bound), [*start, *filled[:count]]
            )
        )
    return _Attempt(absence, rule, plain, conditions, stages)


def _in_telling_order(body: Sequence[Literal], given: set[str], derived: Container[str]) -> list[Literal]:
    """Given facts go first and negations late, so that the miss is one the rule nearly made.

    Computations go last, after all that may protect them.
    """
    body = sorted(body, key=lambda x: isinstance(x, Atom) and x.relation in derived)
    plain = [literal for literal in body if not is_computed([literal])]
    positive = [literal for literal in plain if not (isinstance(literal, Atom) and literal.negated)]
    ordered: list[Literal] = []
    for candidates in (positive, plain, body):
        steps, given = schedule([literal for literal in candidates if literal not in ordered], given)
        ordered += steps
    return ordered


def _stop(attempt: _Attempt, rows: Mapping[str, Rows]) -> _Stop | None:
    for met, stage in reversed(list(enumerate(attempt.stages))):
        if rows[stage.relation]:
            return _Stop(
                attempt, met, dict(zip(variables(stage.args), min(rows[stage.relation]), strict=True))
            )
    return None


def _miss(subject: Subject, stop: _Stop, proofs: Mapping[Fact, Proof | None]) -> Miss:
    attempt, count, bindings = stop
    *met, text = (
        subject.wording.literal(each, attempt.plain, bindings) for each in attempt.conditions[: count + 1]
    )
    condition = attempt.conditions[count]
    if isinstance(condition, Comparison):
        return Miss(attempt.written, met, text, Test(text, holds=False))
    fact = fact_of(condition, bindings)
    blocker = proofs[fact] if condition.negated else None
    return Miss(attempt.written, met, text, blocker or Absence(subject.wording, fact))
