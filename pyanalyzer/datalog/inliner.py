"""Replace an atom by the bodies of the rules that derive it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from pyanalyzer.datalog.syntax import (
    Aggregate,
    Atom,
    Comparison,
    Rule,
    Term,
    Variable,
    Wildcard,
    map_rule,
    positive_atoms,
)

# Unfolding can double a program at each step, so it stops at this much growth.
_MORE_RULES, _MORE_CONDITIONS = 1000, 200


def unfolded(rule: Rule, atom: Atom, definition: Rule, kinds: Sequence[str]) -> Rule:
    """`kinds` are those of the atom's columns."""
    mark = f"#u{len(rule.kinds)}"

    def rename(term: Term) -> Term:
        if isinstance(term, Aggregate):
            return replace(term, outer=frozenset(name + mark for name in term.outer))
        return Variable(term.name + mark) if isinstance(term, Variable) else term

    definition = map_rule(definition, rename)
    equalities = [
        Comparison("=", given, own, kind, atom.place)
        for given, own, kind in zip(atom.args, definition.head.args, kinds, strict=True)
        if given != Wildcard()
    ]
    body = (*(literal for literal in rule.body if literal is not atom), *definition.body, *equalities)
    return replace(
        rule,
        body=body,
        kinds={**rule.kinds, **{name + mark: kind for name, kind in definition.kinds.items()}},
    )


def inlined(rules: Sequence[Rule], kinds: dict[str, tuple[str, ...]]) -> list[Rule]:
    """Unfold the plain uses of the relations in `kinds`, which are not recursive and have no stored rows."""
    done: list[Rule] = []
    waiting = list(reversed(rules))
    longest = max((len(rule.body) for rule in rules), default=0) + _MORE_CONDITIONS
    while waiting:
        rule = waiting.pop()
        atom = next((atom for atom in positive_atoms(rule.body) if atom.relation in kinds), None)
        is_large = len(rule.body) > longest or len(done) + len(waiting) > len(rules) + _MORE_RULES
        if atom is None or is_large:
            done.append(rule)
        else:
            waiting += [
                unfolded(rule, atom, each, kinds[atom.relation])
                for each in rules
                if each.head.relation == atom.relation
            ]
    return done


def linearised(rules: Sequence[Rule]) -> Sequence[Rule]:
    """A closure written as `p(A, C) :- p(A, B), p(B, C)`, extended one step at a time instead."""
    name = rules[0].head.relation
    recursive = [rule for rule in rules if name in rule.uses]
    if len(recursive) != 1 or not _is_transitivity(recursive[0]):
        return rules
    rule, steps = recursive[0], [rule for rule in rules if name not in rule.uses]
    kinds = [next(iter(rule.kinds.values()))] * 2
    return [*steps, *(unfolded(rule, positive_atoms(rule.body)[1], step, kinds) for step in steps)]


def _is_transitivity(rule: Rule) -> bool:
    head, joined = rule.head, positive_atoms(rule.body)
    terms: Collection[Term] = {arg for atom in joined for arg in atom.args}
    if (
        len(head.args) != 2
        or len(rule.body) != 2
        or len(terms) != 3
        or not all(isinstance(x, Variable) for x in terms)
    ):
        return False
    (first, last), middles = head.args, set(terms) - set(head.args)
    return any(
        set(joined) == {Atom(head.relation, (first, x)), Atom(head.relation, (x, last))} for x in middles
    )
