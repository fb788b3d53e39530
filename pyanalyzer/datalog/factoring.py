"""Factor a linear recursion, so that a closure with one end bound costs one traversal.

With `A` bound, plain magic sets on

    path(A, C) :- edge(A, C).
    path(A, C) :- edge(A, B), path(B, C).

ask for `path` from every `B` on the way, which is quadratic. But the free argument `C` passes through the
recursive rule unchanged, so it is enough to record what each seed reaches:

    reached(Seed, Seed) :- magic(Seed).
    reached(Seed, B)    :- reached(Seed, A), edge(A, B).
    path(Seed, C)       :- reached(Seed, A), edge(A, C).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.datalog.join_order import bound_by
from pyanalyzer.datalog.syntax import Atom, Rule, Variable, Wildcard, is_computed, positive_atoms, variables

Adornment = tuple[int, ...]
"""The positions of the bound arguments of an atom. A textbook writes (0,) on a pair as `bf`."""


class FactoredRule(NamedTuple):
    """The parts of a rule `head :- guard, body`."""

    head: Atom
    guard: Atom
    rule: Rule
    """The written rule without its recursive atom, which gives the body."""


def can_factor(rule: Rule, adornment: Adornment) -> bool:
    """Say whether a rule is a base case, or is linear and passes its free arguments through unchanged."""
    head, recursive = rule.head, _recursive_atoms(rule)
    if is_computed([head, *recursive]) or len(recursive) > 1:
        return False
    if not recursive:
        return True
    (call,) = recursive
    occurrences = variables([head, *rule.body])
    for position, arg in enumerate(head.args):
        if position in adornment:
            continue
        if not isinstance(arg, Variable) or arg != call.args[position] or occurrences.count(arg.name) != 2:
            return False
    rest = [literal for literal in rule.body if literal is not call]
    next_args = [call.args[position] for position in adornment]
    if Wildcard() in next_args or is_computed(rest):
        return False
    bound = bound_by(rest, given=variables(head.args[position] for position in adornment))
    return set(variables([*next_args, *rest])) <= bound


def factor(
    rules: Sequence[Rule], adornment: Adornment, kinds: Sequence[str], *, copy: str, magic: str, reached: str
) -> tuple[Rule, list[FactoredRule]]:
    """Return the rule that starts `reached` from `magic`, and the factored form of each of `rules`.

    `kinds` are those of the bound arguments, and `copy` is the relation that gets the answers.
    """
    seeds = tuple(Variable(f"Seed#{position}") for position in adornment)
    seed_at = dict(zip(adornment, seeds, strict=True))
    seed_kinds = {seed.name: kind for seed, kind in zip(seeds, kinds, strict=True)}
    start = Rule(Atom(reached, (*seeds, *seeds)), (Atom(magic, seeds),), kinds=seed_kinds)

    def reaching(atom: Atom) -> Atom:
        return Atom(reached, (*seeds, *(atom.args[position] for position in adornment)))

    factored = []
    for rule in rules:
        recursive = _recursive_atoms(rule)
        if recursive:
            head = reaching(recursive[0])
        else:
            head = Atom(copy, tuple(seed_at.get(i, arg) for i, arg in enumerate(rule.head.args)))
        new_rule = replace(
            rule,
            body=tuple(literal for literal in rule.body if literal not in recursive),
            kinds={**rule.kinds, **seed_kinds},
        )
        factored.append(
            FactoredRule(replace(head, place=rule.head.place), guard=reaching(rule.head), rule=new_rule)
        )
    return start, factored


def _recursive_atoms(rule: Rule) -> list[Atom]:
    return [atom for atom in positive_atoms(rule.body) if atom.relation == rule.head.relation]
