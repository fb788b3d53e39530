"""Join the old and the new rules into one program, so that a single run can compare them.

A relation that may differ is *duplicated*: the old rules derive it under its own name, and the new rules
under that name plus `NEW`. All other relations are shared.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import replace

from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Atom, Literal, Rule, map_atoms

NEW = " on the new side"
"""The suffix of the name of the new side's copy of a relation."""


def on_new_side(literals: Iterable[Literal], duplicated: Container[str]) -> tuple[Literal, ...]:
    """Make some literals read the new side's copy of each duplicated relation."""

    def renamed(atom: Atom) -> Atom:
        return replace(atom, relation=atom.relation + NEW) if atom.relation in duplicated else atom

    return map_atoms(literals, renamed)


def rule_on_new_side(rule: Rule, duplicated: Container[str]) -> Rule:
    """Make a rule read and derive the new side's copy of each duplicated relation."""
    head, *body = on_new_side([rule.head, *rule.body], duplicated)
    assert isinstance(head, Atom)
    return replace(rule, head=head, body=tuple(body))


def joined(old: Program, new: Program, duplicated: set[str]) -> Program:
    """Return the old program, extended with the new program's version of each duplicated relation."""
    program = old.extended(
        [replace(new.relations[name], name=name + NEW) for name in sorted(duplicated)],
        [rule_on_new_side(rule, duplicated) for rule in new.rules if rule.head.relation in duplicated],
    )
    inputs = [x._replace(relation=x.relation + NEW) for x in new.directives if x.relation in duplicated]
    return replace(program, directives=[*old.directives, *inputs])
