"""Find the conditions that one version of a rule has and another lacks.

    p(A, B) :- edge(A, B).
    p(X, Y) :- edge(X, Y), !blocked(Y).

Here the extra condition of the second is `!blocked(B)`. The first can only derive a row that the second
lacks where that condition fails. For a pairwise relation, that is often a few instances out of millions.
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


def extra_conditions(rule: Rule, other: Rule, shared: Container[str]) -> Rule | None:
    """Return `other` in the variables of `rule`, without the conditions that both have.

    Returns None if the two cannot be aligned. Only a relation in `shared` means the same in both. Any way
    to align the variables is sound, so the first that fits is taken.
    """
    if any(isinstance(item, Aggregate) for item in walk([other.head, *other.body])):
        return None
    substitution = _match_atom({}, other.head, rule.head)
    if substitution is None:
        return None
    own = [atom for atom in positive_atoms(rule.body) if atom.relation in shared]
    for atom in positive_atoms(other.body):
        for candidate in sorted(own, key=lambda each: each != atom):
            extended = _match_atom(substitution, atom, candidate)
            if extended is not None:
                substitution = extended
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
    aligned = map_rule(other, lambda x: substitution[x.name] if isinstance(x, Variable) else x)
    if aligned.head != rule.head:
        return None
    extra = []
    for literal in aligned.body:
        differs_by_side = isinstance(literal, Atom) and literal.relation not in shared
        if differs_by_side or literal not in rule.body:
            extra.append(literal)
    return replace(aligned, body=tuple(extra), kinds=kinds)


def _match_atom(substitution: Substitution, atom: Atom, target: Atom) -> Substitution | None:
    """Extend a substitution so that it turns `atom` into `target`. Returns None if that cannot be done."""
    if atom.relation != target.relation:
        return None
    extended = dict(substitution)
    for term, wanted in zip(atom.args, target.args, strict=True):
        if isinstance(term, Variable) and isinstance(wanted, Variable | Constant):
            if extended.setdefault(term.name, wanted) != wanted:
                return None
        elif term != wanted:
            return None
    return extended


def linked_groups(literals: Sequence[Literal], bound: Container[str]) -> list[list[Literal]]:
    """Split a conjunction into parts that share no variable but those that are `bound`."""
    groups: list[list[Literal]] = []
    for literal in literals:
        free = {name for name in variables([literal]) if name not in bound}
        linked = [group for group in groups if not free.isdisjoint(variables(group))]
        groups = [group for group in groups if group not in linked]
        groups.append([*(each for group in linked for each in group), literal])
    return groups
