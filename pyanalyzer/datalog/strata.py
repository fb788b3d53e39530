"""The dependencies between relations, and the check that a program is stratified.

A program is stratified if no relation depends on itself through a negation or an aggregate. Its relations
can then be derived in layers, or *strata*, each complete before a higher one negates it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from pyanalyzer.datalog.syntax import Atom, Rule, atoms, positive_atoms

Vertex = TypeVar("Vertex")


def rules_by_head(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    """Group rules by the relation that they derive. Any other relation gets an empty list."""
    defining = defaultdict(list)
    for rule in rules:
        defining[rule.head.relation].append(rule)
    return defining


def dependencies(rules: Iterable[Rule]) -> dict[str, set[str]]:
    """Return, for each relation with rules, the relations that those rules read."""
    uses: dict[str, set[str]] = defaultdict(set)
    for rule in rules:
        uses[rule.head.relation].update(rule.uses)
    return dict(uses)


def reachable(edges: Mapping[Vertex, Iterable[Vertex]], starts: Iterable[Vertex]) -> set[Vertex]:
    """Return the `starts` and everything that `edges` lead to from them."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def recursive_components(rules: Iterable[Rule]) -> dict[str, set[str]]:
    """Map each relation with rules to its strongly connected component, or to no names if not recursive."""
    edges = tuple((name, frozenset(used)) for name, used in dependencies(rules).items())
    return {name: set(component) for name, component in _components(edges).items()}


@lru_cache(maxsize=256)
def _components(edges: tuple[tuple[str, frozenset[str]], ...]) -> dict[str, set[str]]:
    """Find the components by Kosaraju's method, cached since each stage of making a job asks for them."""
    uses = dict(edges)
    users = defaultdict(list)
    for name, used in edges:
        for other in used:
            users[other].append(name)
    components: dict[str, set[str]] = {}
    for root in reversed(_postorder(uses)):
        if root in components:
            continue
        # The members are the users of the root, direct or not, that no earlier component has taken.
        members: set[str] = set()
        waiting = [root]
        while waiting:
            new = {user for user in users[waiting.pop()] if user not in components} - members
            members |= new
            waiting += new
        components.update(dict.fromkeys([root, *members], members))
    return {name: components[name] for name in uses}


def _postorder(uses: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the relations with rules, in the order in which a depth-first search finishes with them."""
    order = []
    unseen = set(uses)
    for start in uses:
        if start not in unseen:
            continue
        unseen.remove(start)
        path = [(start, iter(uses[start]))]
        while path:
            name, remaining = path[-1]
            following = next((other for other in remaining if other in unseen), None)
            if following is None:
                order.append(name)
                path.pop()
            else:
                unseen.remove(following)
                path.append((following, iter(uses[following])))
    return order


def find_unstratified(rules: Sequence[Rule]) -> tuple[Rule, Atom] | None:
    """Return a rule and an atom through whose negation or aggregate the rule depends on itself."""
    components = recursive_components(rules)
    for rule in rules:
        if component := components[rule.head.relation]:
            positive = {id(atom) for atom in positive_atoms(rule.body)}
            for atom in atoms([*rule.body, *rule.head.args]):
                if atom.relation in component and id(atom) not in positive:
                    return rule, atom
    return None


def check_stratified(rules: Sequence[Rule]) -> None:
    """Raise InputError unless the rules are stratified."""
    if found := find_unstratified(rules):
        rule, atom = found
        how = "the negation of" if atom.negated else "an aggregate over"
        raise atom.place.error(
            f"not stratified: {rule.head.relation} depends on itself through {how} {atom.relation}"
        )
