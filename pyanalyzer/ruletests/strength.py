"""How well cases pin rules down: which rules never fire, and which deletions go unnoticed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.datalog.explain.questions import Extension
from pyanalyzer.datalog.join_order import bound_by
from pyanalyzer.datalog.printer import show
from pyanalyzer.datalog.syntax import Aggregate, Atom, Literal, Place, Rule, Term, map_rule, variables, walk
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError, LimitError
from pyanalyzer.ruletests.cases import Case

Key = tuple[Place, Rule]


class Deletion(NamedTuple):
    what: str
    """`rule`, or the relation or operator of a condition: what a `redundant(...)` mark names."""
    text: str
    left: Rule | None


def key_of(rule: Rule) -> Key:
    """The same for one rule in the programs of different profiles."""
    return rule.place, rule


def fired_rules(case: Case, solver: Solver) -> set[Key]:
    """The rules behind the expected relations whose bodies hold."""
    rules = [rule for rule in case.program.rules_for(case.expect) if not rule.is_fact]
    extension = Extension()
    names = [extension.record(f"#fired {i}", rule, [], rule.body).relation for i, rule in enumerate(rules)]
    rows = extension.run(case.reasoner(solver).subject, names)
    return {key_of(rule) for rule, name in zip(rules, names, strict=True) if rows[name]}


def deletions(rule: Rule) -> Iterator[Deletion]:
    """Those that leave a variable unbound are left out, since the checker would notice them."""
    yield Deletion("rule", "the rule", None)
    for condition in (item for item in walk([*rule.head.args, *rule.body]) if isinstance(item, Literal)):
        if _is_safe(left := _without(rule, condition)):
            yield Deletion(
                condition.relation if isinstance(condition, Atom) else condition.op, show(condition), left
            )


def _without(rule: Rule, condition: Literal) -> Rule:
    def remove(term: Term) -> Term:
        return (
            replace(term, body=tuple(x for x in term.body if x != condition))
            if isinstance(term, Aggregate)
            else term
        )

    if any(literal is condition for literal in rule.body):
        return replace(rule, body=tuple(literal for literal in rule.body if literal is not condition))
    return map_rule(rule, remove)


def _is_safe(rule: Rule) -> bool:
    bound = bound_by(rule.body)
    aggregates = [item for item in walk([rule.head, *rule.body]) if isinstance(item, Aggregate)]
    return bound >= set(variables([rule.head, *rule.body], into_aggregates=False)) and all(
        each.body and each.outer <= bound and bound_by(each.body, each.outer) >= set(variables([each]))
        for each in aggregates
    )


def is_marked(rule: Rule, deletion: Deletion) -> bool:
    """Whether the rule's comment says `redundant(WHAT): reason`."""
    marks = re.findall(r"redundant\(([^)]*)\):\s*\w", rule.note, re.IGNORECASE)
    return any(deletion.what in re.split(r"[\s,]+", mark) for mark in marks)


def is_noticed(rule: Rule, deletion: Deletion, cases: Sequence[Case], solver: Solver) -> bool:
    for case in cases:
        if not any(each == rule and each.place == rule.place for each in case.program.rules_for(case.expect)):
            continue
        rules = [
            deletion.left if each.place == rule.place and each == rule else each
            for each in case.program.rules
        ]
        try:
            if any(case.differences(solver, replace(case.program, rules=list(filter(None, rules))))):
                return True
        except (InputError, LimitError):  # an overflow or an endless recursion fails the case too
            return True
    return False
