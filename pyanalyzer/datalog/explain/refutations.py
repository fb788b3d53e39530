"""Explain why a row does not hold: for each rule that could derive it, find how far that rule gets.

Each prefix of the rule's body becomes a relation, a *stage*. To refute `out(1)` under `out(A) :- edge(A,
B), !blocked(B).`:

    stage0(A)    :- A = 1.
    stage1(A, B) :- A = 1, edge(1, B).

The condition after the last stage that has a row is the one that fails. If it is a negation, the row that
it forbids, the *blocker*, is proved. If it is an atom, that atom is refuted in the next round.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.datalog.explain.proofs import prove
from pyanalyzer.datalog.explain.questions import Extension, Subject
from pyanalyzer.datalog.explain.steps import Absence, Bindings, Fact, Miss, Proof, Test, fact_of
from pyanalyzer.datalog.join_order import binds, needs, order_steps
from pyanalyzer.datalog.syntax import (
    Atom,
    Comparison,
    Constant,
    Literal,
    Rows,
    Rule,
    Variable,
    is_computed,
    positive_atoms,
    variables,
)

MOST_FOLLOWED = 8
"""The most missing rows that one round explains, so that an explanation stays readable."""


class _Attempt(NamedTuple):
    """A rule's attempt to derive a missing row. `stages[k]` has the ways to meet the first k conditions."""

    absence: Absence
    written: Rule
    normal: Rule
    conditions: Sequence[Literal]
    stages: Sequence[Atom]


class _Progress(NamedTuple):
    """The number of conditions that an attempt has met, and one way to meet them."""

    attempt: _Attempt
    met: int
    bindings: Bindings


def likely_blockers(subject: Subject, question: Fact) -> list[Fact]:
    """List the rows that the question's only rule negates. To prove them along with it saves a run.

    If the question holds then they do not, and cost nothing.
    """
    name, row = question
    rules = [rule for rule in subject.program.rules if rule.head.relation == name]
    if len(rules) != 1 or name in subject.program.inputs:
        return []
    normal = subject.normalise(rules[0])
    pairs = zip(normal.head.args, row, strict=True)
    given = {arg.name: cell for arg, cell in pairs if isinstance(arg, Variable) and cell is not None}
    negated = [x for x in normal.body if isinstance(x, Atom) and x.negated]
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
        absences = _refute_one_level(subject, absences, known)


def _refute_one_level(
    subject: Subject, absences: Sequence[Absence], proofs: dict[Fact, Proof | None]
) -> list[Absence]:
    """Fill in the misses of `absences`, and return the missing rows that are worth explaining next."""
    extension = Extension()
    attempts = []
    for absence in absences:
        for rule in subject.program.rules:
            if rule.head.relation != absence.relation or rule.is_fact:
                continue
            if attempt := _attempt(subject, extension, absence, rule):
                attempts.append(attempt)
    rows = extension.run(subject, [stage.relation for attempt in attempts for stage in attempt.stages])
    progresses = [progress for attempt in attempts if (progress := _progress(attempt, rows))]
    progresses.sort(key=lambda progress: -progress.met)

    blockers = []
    for progress in progresses:
        failed = progress.attempt.conditions[progress.met]
        if isinstance(failed, Atom) and failed.negated:
            blockers.append(fact_of(failed, progress.bindings))
    if unproved := [fact for fact in blockers if fact not in proofs]:
        proofs.update(zip(unproved, prove(subject, unproved), strict=True))

    misses: dict[Absence, list[Miss]] = {absence: [] for absence in absences}
    for progress in progresses:
        misses[progress.attempt.absence].append(_miss(subject, progress, proofs))
    to_follow = []
    for absence, found in misses.items():
        absence.misses = found
        for miss in found:
            # A rule that fails at once tells little, unless it is the only one.
            if isinstance(miss.failed, Absence) and (miss.met or len(found) == 1):
                to_follow.append(miss.failed)
    return to_follow


def _attempt(subject: Subject, extension: Extension, absence: Absence, rule: Rule) -> _Attempt | None:
    """Add the stages of a rule to `extension`. Returns None if its head cannot match the missing row."""
    normal = subject.normalise(rule)
    name, row = absence.fact
    start = []
    for arg, cell, kind in zip(normal.head.args, row, subject.program.relations[name].kinds, strict=True):
        if cell is None:
            continue
        if isinstance(arg, Variable):
            start.append(Comparison("=", arg, Constant(cell, kind), kind, subject.place(absence.fact)))
        elif isinstance(arg, Constant) and arg.value != cell:
            return None
    bound = set(variables(start))
    conditions = _order_for_explaining(normal.body, bound, subject.program.derived)
    values = {equality.left: equality.right for equality in start}
    prefix: list[Literal] = list(start)

    def add_stage() -> Atom:
        return extension.record(f"#stage {len(extension.relations)}", normal, sorted(bound), prefix)

    stages = [add_stage()]
    for condition in conditions[:-1]:
        bound |= binds(condition, bound) or set()
        if isinstance(condition, Atom):
            # With the values in their place, only the stored rows that have them go to the engine.
            condition = replace(condition, args=tuple(values.get(arg, arg) for arg in condition.args))
        prefix.append(condition)
        stages.append(add_stage())
    return _Attempt(absence, rule, normal, conditions, stages)


def _order_for_explaining(body: Sequence[Literal], given: set[str], derived: Container[str]) -> list[Literal]:
    """Order a body so that the miss is one that the rule nearly made: given facts first, negations late.

    Computations go last, after all that may protect them.
    """
    body = sorted(body, key=lambda x: isinstance(x, Atom) and x.relation in derived)
    uncomputed = [literal for literal in body if not is_computed([literal])]
    positive = [literal for literal in uncomputed if not (isinstance(literal, Atom) and literal.negated)]
    ordered: list[Literal] = []
    for candidates in (positive, uncomputed, body):
        steps, given = order_steps([literal for literal in candidates if literal not in ordered], given)
        ordered += steps
    return ordered


def _progress(attempt: _Attempt, rows: Mapping[str, Rows]) -> _Progress | None:
    """Find the last stage that has a row."""
    for met, stage in reversed(list(enumerate(attempt.stages))):
        if rows[stage.relation]:
            bindings = dict(zip(variables(stage.args), min(rows[stage.relation]), strict=True))
            return _Progress(attempt, met, bindings)
    return None


def _miss(subject: Subject, progress: _Progress, proofs: Mapping[Fact, Proof | None]) -> Miss:
    attempt, bindings = progress.attempt, progress.bindings
    condition = attempt.conditions[progress.met]
    met = attempt.conditions[: progress.met]
    text = subject.wording.literal(condition, attempt.normal, bindings)
    failed: Proof | Absence | Test
    if isinstance(condition, Comparison):
        failed = Test(text, holds=False)
    else:
        fact = fact_of(condition, bindings)
        blocker = proofs[fact] if condition.negated else None
        failed = blocker or Absence(subject.wording, fact)
    return Miss(
        rule=attempt.written,
        met=[subject.wording.literal(literal, attempt.normal, bindings) for literal in met],
        met_relations=[atom.relation for atom in positive_atoms(met)],
        failed_text=text,
        failed=failed,
    )
