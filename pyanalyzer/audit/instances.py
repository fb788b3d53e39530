"""Find the conditions by which one version of a rule asks for more than another.

An instance of a rule can only derive a row that the other version lacks where one of those conditions
fails. For a rule about pairs, that is often a few instances out of millions.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from pyanalyzer.datalog.syntax import (
    Aggregate,
    Atom,
    Constant,
    Literal,
    Rule,
    Term,
    Variable,
    map_rule,
    positive_atoms,
    variables,
    walk,
)

Substitution = dict[str, Term]


def further_conditions(rule: Rule, other: Rule, shared: Container[str]) -> Rule | None:
    """`other` in the variables of `rule`, less the conditions that both have. None if they do not line up.

    Only a relation in `shared` means the same in both. Any way to line the variables up is sound.
    """
    if any(isinstance(item, Aggregate) for item in walk([other.head, *other.body])):
        return None
    substitution = _extended({}, other.head, rule.head)
    if substitution is None:
        return None
    own = [atom for atom in positive_atoms(rule.body) if atom.relation in shared]
    for atom in positive_atoms(other.body):
        for candidate in sorted(own, key=lambda each: each != atom):
            if (wider := _extended(substitution, atom, candidate)) is not None:
                substitution = wider
                break
    bound = set(variables(rule.body, into_aggregates=False))
    kinds = dict(rule.kinds)
    for name, kind in other.kinds.items():
        if name in substitution:
            continue
        if name in bound and rule.kinds[name] == kind:
            substitution[name] = Variable(name)
        else:
            substitution[name] = Variable(f"{name}#other")
            kinds[f"{name}#other"] = kind
    lined_up = map_rule(other, lambda x: substitution[x.name] if isinstance(x, Variable) else x)
    if lined_up.head != rule.head:
        return None
    further = [
        x for x in lined_up.body if x not in rule.body or (isinstance(x, Atom) and x.relation not in shared)
    ]
    return replace(lined_up, body=tuple(further), kinds=kinds)


def _extended(substitution: Substitution, atom: Atom, target: Atom) -> Substitution | None:
    """With the variables that make `atom` into `target`, if there is a way."""
    if atom.relation != target.relation:
        return None
    wider = dict(substitution)
    for term, wanted in zip(atom.args, target.args, strict=True):
        if isinstance(term, Variable) and isinstance(wanted, Variable | Constant):
            if wider.setdefault(term.name, wanted) != wanted:
                return None
        elif term != wanted:
            return None
    return wider


def linked_groups(literals: Sequence[Literal], bound: Container[str]) -> list[list[Literal]]:
    """Split a conjunction into parts that share no variable but those that are `bound`."""
    groups: list[list[Literal]] = []
    for literal in literals:
        free = {name for name in variables([literal]) if name not in bound}
        linked = [group for group in groups if not free.isdisjoint(variables(group))]
        groups = [group for group in groups if group not in linked]
        groups.append([*(each for group in linked for each in group), literal])
    return groups
