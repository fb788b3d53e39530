"""Unfold atoms: replace each by the body of a rule that derives it.

With `big(X) :- size(X, N), N > 9.`, the rule `out(A) :- big(A).` becomes `out(A) :- size(X, N), N > 9, A =
X.`, and `big` need not be derived at all.
"""

from __future__ import annotations

from collections.abc import Sequence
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
_MAX_EXTRA_RULES, _MAX_EXTRA_LITERALS = 1000, 200


def _unfold(rule: Rule, atom: Atom, definition: Rule, kinds: Sequence[str]) -> Rule:
    """Replace `atom` in `rule` by the body of `definition`. `kinds` are those of the atom's columns."""
    suffix = f"#u{len(rule.kinds)}"

    def rename(term: Term) -> Term:
        if isinstance(term, Aggregate):
            return replace(term, outer=frozenset(name + suffix for name in term.outer))
        return Variable(term.name + suffix) if isinstance(term, Variable) else term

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
        kinds={**rule.kinds, **{name + suffix: kind for name, kind in definition.kinds.items()}},
    )


def inlined(rules: Sequence[Rule], kinds: dict[str, tuple[str, ...]]) -> list[Rule]:
    """Unfold the positive atoms of the relations in `kinds`, which must have no recursion or stored rows."""
    done: list[Rule] = []
    waiting = list(reversed(rules))
    longest = max((len(rule.body) for rule in rules), default=0) + _MAX_EXTRA_LITERALS
    while waiting:
        rule = waiting.pop()
        atom = next((atom for atom in positive_atoms(rule.body) if atom.relation in kinds), None)
        is_large = len(rule.body) > longest or len(done) + len(waiting) > len(rules) + _MAX_EXTRA_RULES
        if atom is None or is_large:
            done.append(rule)
        else:
            waiting += [
                _unfold(rule, atom, each, kinds[atom.relation])
                for each in rules
                if each.head.relation == atom.relation
            ]
    return done


def linearise(rules: Sequence[Rule]) -> Sequence[Rule]:
    """Rewrite a closure `p(A, C) :- p(A, B), p(B, C)` so that it grows by one base step at a time.

    `rules` are all the rules of one relation. If they have another form, they are returned as they are.
    """
    name = rules[0].head.relation
    recursive = [rule for rule in rules if name in rule.uses]
    if len(recursive) != 1 or not _is_transitivity(recursive[0]):
        return rules
    rule, steps = recursive[0], [rule for rule in rules if name not in rule.uses]
    kinds = [next(iter(rule.kinds.values()))] * 2
    return [*steps, *(_unfold(rule, positive_atoms(rule.body)[1], step, kinds) for step in steps)]


def _is_transitivity(rule: Rule) -> bool:
    """Say whether a rule has the form `p(A, C) :- p(A, B), p(B, C)`."""
    head, joined = rule.head, positive_atoms(rule.body)
    if len(head.args) != 2 or len(rule.body) != 2:
        return False
    terms = {arg for atom in joined for arg in atom.args}
    if len(terms) != 3 or not all(isinstance(term, Variable) for term in terms):
        return False
    first, last = head.args
    return any(
        set(joined) == {Atom(head.relation, (first, middle)), Atom(head.relation, (middle, last))}
        for middle in terms - {first, last}
    )
