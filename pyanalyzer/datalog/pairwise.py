"""Find the pairwise relations: those whose size can grow with the square of the facts.

A transitive closure such as `path(A, B)` is the usual example. Deriving one in full is too costly on a
large input, so the magic-sets rewrite derives only the rows that a query can use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pyanalyzer.datalog.strata import reachable, recursive_components
from pyanalyzer.datalog.syntax import Atom, Literal, Relation, Rule, positive_atoms, variables


def pairwise_relations(rules: Sequence[Rule], relations: Mapping[str, Relation]) -> set[str]:
    """Return the closures, the cross products, the relations marked `magic`, and those built on them."""
    candidates = magic_candidates(rules, relations)
    components = recursive_components(rules)
    found = {name for name in candidates if components[name] or "magic" in relations[name].hints}
    found |= candidates.intersection(rule.head.relation for rule in rules if _is_cross_product(rule))
    while True:
        users = {rule.head.relation for rule in rules if rule.uses & found}
        new = (users & candidates) - found
        if not new:
            return found
        found |= new


def magic_candidates(rules: Sequence[Rule], relations: Mapping[str, Relation]) -> set[str]:
    """Return the derived relations that the magic-sets rewrite may specialise.

    A relation of one column is cheaper to derive in full, and so is any that is recursive with it.
    """

    def is_wide(name: str) -> bool:
        return len(relations[name].columns) > 1 and not is_declared_small(relations[name])

    components = recursive_components(rules)
    return {name for name in components if is_wide(name) and all(map(is_wide, components[name]))}


def is_declared_small(relation: Relation) -> bool:
    """Say whether a relation's declaration asks for it to be derived in full."""
    return "no_magic" in relation.hints


def is_join(literal: Literal) -> bool:
    """Say whether a literal can bind its variables, as a positive atom or an equality can."""
    if isinstance(literal, Atom):
        return not literal.negated
    return literal.op == "="


def _is_cross_product(rule: Rule) -> bool:
    """Say whether the head combines variables that no chain of joins connects."""
    joined_with: dict[str, set[str]] = defaultdict(set)
    for literal in filter(is_join, rule.body):
        names = set(variables([literal]))
        for name in names:
            joined_with[name] |= names
    from_atoms = set(variables(rule.head.args)) & set(variables(positive_atoms(rule.body)))
    if not from_atoms:
        return False
    return not from_atoms <= reachable(joined_with, [min(from_atoms)])
