"""Join the rules of both sides into one program, in which what may differ stands twice."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import replace

from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Atom, Literal, Rule, map_atoms

NEW = " on the new side"
"""Ends the name of the new side's copy of a relation."""


def on_new_side(literals: Iterable[Literal], twice: Container[str]) -> tuple[Literal, ...]:
    """The literals, reading the new side's copy of each relation in `twice`."""

    def renamed(atom: Atom) -> Atom:
        return replace(atom, relation=atom.relation + NEW) if atom.relation in twice else atom

    return map_atoms(literals, renamed)


def rule_on_new_side(rule: Rule, twice: Container[str]) -> Rule:
    head, *body = on_new_side([rule.head, *rule.body], twice)
    assert isinstance(head, Atom)
    return replace(rule, head=head, body=tuple(body))


def joined(old: Program, new: Program, twice: set[str]) -> Program:
    """The old program, and the new one's relations in `twice` under other names."""
    program = old.extended(
        [replace(new.relations[name], name=name + NEW) for name in sorted(twice)],
        [rule_on_new_side(rule, twice) for rule in new.rules if rule.head.relation in twice],
    )
    inputs = [x._replace(relation=x.relation + NEW) for x in new.directives if x.relation in twice]
    return replace(program, directives=[*old.directives, *inputs])
