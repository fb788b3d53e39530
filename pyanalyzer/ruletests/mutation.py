"""Mutation testing: delete a rule or one of its conditions, and see whether any case notices."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.datalog.join_order import bound_by
from pyanalyzer.datalog.printer import show
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Aggregate, Atom, Literal, Rule, Term, map_rule, variables, walk
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError, LimitError
from pyanalyzer.ruletests.cases import Case

_REDUNDANT_MARK = re.compile(r"redundant\(([^)]*)\):\s*\w", re.IGNORECASE)


class Deletion(NamedTuple):
    """The deletion of a whole rule, or of one of its conditions."""

    rule: Rule
    name: str
    """What a `redundant(...)` mark calls it: "rule", or the relation or operator of the condition."""
    description: str
    remainder: Rule | None
    """What is left of the rule."""


def deletions(rule: Rule) -> Iterator[Deletion]:
    """List the deletions to try. One that leaves a variable unbound is skipped, as the checker refuses it."""
    yield Deletion(rule, name="rule", description="the rule", remainder=None)
    for condition in walk([*rule.head.args, *rule.body]):
        if not isinstance(condition, Literal):
            continue
        remainder = _without(rule, condition)
        if _binds_all_variables(remainder):
            name = condition.relation if isinstance(condition, Atom) else condition.op
            yield Deletion(rule, name=name, description=show(condition), remainder=remainder)


def is_marked_redundant(deletion: Deletion) -> bool:
    """Say whether the rule's comment excuses a deletion, with `redundant(NAME): reason`."""
    marks = _REDUNDANT_MARK.findall(deletion.rule.note)
    return any(deletion.name in re.split(r"[\s,]+", mark) for mark in marks)


def is_noticed(deletion: Deletion, cases: Sequence[Case], solver: Solver) -> bool:
    """Say whether some case fails after a deletion. The cases are tried in their order."""
    for case in cases:
        if not any(_is_same(rule, deletion.rule) for rule in case.program.rules_for(case.expect)):
            continue
        try:
            if any(case.differences(solver, _mutant(case.program, deletion))):
                return True
        except (InputError, LimitError):  # an overflow or an endless recursion fails the case too
            return True
    return False


def _is_same(rule: Rule, other: Rule) -> bool:
    return rule.place == other.place and rule == other


def _mutant(program: Program, deletion: Deletion) -> Program:
    rules = []
    for rule in program.rules:
        if not _is_same(rule, deletion.rule):
            rules.append(rule)
        elif deletion.remainder:
            rules.append(deletion.remainder)
    return replace(program, rules=rules)


def _without(rule: Rule, condition: Literal) -> Rule:
    """Remove a condition from the body of a rule, or from the aggregate that holds it."""
    if any(literal is condition for literal in rule.body):
        return replace(rule, body=tuple(literal for literal in rule.body if literal is not condition))

    def remove_from_aggregate(term: Term) -> Term:
        if not isinstance(term, Aggregate):
            return term
        return replace(term, body=tuple(literal for literal in term.body if literal != condition))

    return map_rule(rule, remove_from_aggregate)


def _binds_all_variables(rule: Rule) -> bool:
    whole = [rule.head, *rule.body]
    bound = bound_by(rule.body)
    if not bound.issuperset(variables(whole, into_aggregates=False)):
        return False
    return all(_is_bound_aggregate(item, bound) for item in walk(whole) if isinstance(item, Aggregate))


def _is_bound_aggregate(aggregate: Aggregate, bound_outside: set[str]) -> bool:
    if not aggregate.body or not aggregate.outer <= bound_outside:
        return False
    return bound_by(aggregate.body, aggregate.outer).issuperset(variables([aggregate]))
