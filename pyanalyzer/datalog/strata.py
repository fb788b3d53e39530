"""Which relations depend on which, and whether negation and aggregation stay out of recursion."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from pyanalyzer.datalog.syntax import Atom, Rule, atoms, positive_atoms

Vertex = TypeVar("Vertex")


def rules_by_head(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    """A relation with no rules has an empty list."""
    defining = defaultdict(list)
    for rule in rules:
        defining[rule.head.relation].append(rule)
    return defining


def dependencies(rules: Iterable[Rule]) -> dict[str, set[str]]:
    uses: dict[str, set[str]] = defaultdict(set)
    for rule in rules:
        uses[rule.head.relation].update(rule.uses)
    return dict(uses)


def reachable(edges: Mapping[Vertex, Iterable[Vertex]], starts: Iterable[Vertex]) -> set[Vertex]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def recursive_groups(rules: Iterable[Rule]) -> dict[str, set[str]]:
    """For each relation with rules, those that it is mutually recursive with; itself only if recursive."""
    uses = dependencies(rules)
    return {name: set(group) for name, group in _groups(tuple((x, frozenset(uses[x])) for x in uses)).items()}


@lru_cache(maxsize=256)
def _groups(edges: tuple[tuple[str, frozenset[str]], ...]) -> dict[str, set[str]]:
    """Each step of planning a question asks for these again."""
    uses = dict(edges)
    below = {name: reachable(uses, used) for name, used in edges}
    return {name: {other for other in below[name] if name in below.get(other, ())} for name in uses}


def unstratified(rules: Sequence[Rule]) -> tuple[Rule, Atom] | None:
    """A rule that negates or aggregates a relation which depends on that rule, with the atom."""
    groups = recursive_groups(rules)
    for rule in rules:
        if group := groups[rule.head.relation]:
            plain = {id(atom) for atom in positive_atoms(rule.body)}
            for atom in atoms([*rule.body, *rule.head.args]):
                if atom.relation in group and id(atom) not in plain:
                    return rule, atom
    return None


def check_stratified(rules: Sequence[Rule]) -> None:
    if found := unstratified(rules):
        rule, atom = found
        raise atom.place.error(
            f"not stratified: {rule.head.relation} depends on itself through "
            f"{'the negation of' if atom.negated else 'an aggregate over'} {atom.relation}"
        )
