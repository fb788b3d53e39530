"""Derive only the rows of a large relation that its users can see (magic sets).

A use with bound arguments gets its own copy of the relation's rules, guarded by the values asked
for. Where a recursion passes the free arguments through unchanged, the copy walks from the bound
end instead, so a closure costs one traversal from either end.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from math import inf

from pyanalyzer.datalog.estimates import Estimates
from pyanalyzer.datalog.inliner import linearised
from pyanalyzer.datalog.join_order import bound_by, needs, schedule
from pyanalyzer.datalog.strata import dependencies, reachable, recursive_groups, rules_by_head, unstratified
from pyanalyzer.datalog.syntax import (
    Aggregate,
    Atom,
    Comparison,
    Constant,
    Literal,
    Relation,
    Rows,
    Rule,
    Term,
    Variable,
    Wildcard,
    atoms,
    is_computed,
    map_body,
    positive_atoms,
    variables,
    walk,
)

Positions = tuple[int, ...]
_SCAN = 1000
"""How far from a constant a variable counts as being, when a scan of a whole relation binds it."""
_FEW_MORE = 2
"""A second end of a closure is passed on too if it has at most this many times the values of the first."""


def pairwise_relations(rules: Sequence[Rule], relations: Mapping[str, Relation]) -> set[str]:
    """Those that may grow with the square of the facts: closures, cross products, and what they feed."""
    wide = _demandable(rules, relations)
    groups = recursive_groups(rules)
    found = {name for name in wide if groups[name] or "magic" in relations[name].hints}
    found |= wide.intersection(rule.head.relation for rule in rules if _is_product(rule))
    while new := {rule.head.relation for rule in rules if rule.uses & found} & wide - found:
        found |= new
    return found


def _demandable(rules: Sequence[Rule], relations: Mapping[str, Relation]) -> set[str]:
    """A relation that is recursive with a plain set is cheaper to derive whole."""

    def is_wide(name: str) -> bool:
        return len(relations[name].columns) > 1 and "no_magic" not in relations[name].hints

    return {name for name, group in recursive_groups(rules).items() if all(map(is_wide, (name, *group)))}


def _is_join(literal: Literal) -> bool:
    """Whether it ties its variables together, where other conditions only test them."""
    return not literal.negated if isinstance(literal, Atom) else literal.op == "="


def _is_product(rule: Rule) -> bool:
    links: dict[str, set[str]] = defaultdict(set)
    for literal in rule.body:
        if _is_join(literal):
            for name in (names := set(variables([literal]))):
                links[name] |= names
    scanned = set(variables(rule.head.args)) & set(variables(positive_atoms(rule.body)))
    return not scanned <= reachable(links, sorted(scanned)[:1])


def on_demand(
    rules: Sequence[Rule],
    relations: Mapping[str, Relation],
    whole: Collection[str],
    outputs: Collection[str],
    rows: Callable[[str], Rows] = lambda _: (),
) -> tuple[list[Rule], dict[str, tuple[str, ...]]]:
    """Rules that give the same `outputs`, and the kinds of the relations they add.

    The relations in `whole` have stored rows too, so they are left as they are. The stored `rows`
    decide from which end a closure is walked.
    """
    groups = recursive_groups(rules)
    demandable = _demandable(rules, relations) - reachable(groups, {*whole, *outputs})
    pairwise = pairwise_relations(rules, relations) & demandable
    with_constants = {
        atom.relation for rule in rules for atom in atoms(rule.body) if _may_be_bound(rule, atom)
    }
    if not pairwise and not with_constants & demandable:
        return list(rules), {}
    estimates = Estimates(rules, rows, pairwise)
    # Demand through a negation can close a cycle. Constants alone never do.
    for by_variables in (True, False):
        rewriter = _Rewriter(rules, relations, demandable, estimates, by_variables).run(outputs)
        # A copy of what is derived whole anyway is wasted work.
        while wasted := reachable(groups, rewriter.whole).intersection(rewriter.originals.values()):
            rewriter = _Rewriter(rules, relations, rewriter.demandable - wasted, estimates, by_variables)
            rewriter.run(outputs)
        if not unstratified(rewriter.rules):
            break
    needed = reachable(dependencies(rewriter.rules), outputs)
    return [rule for rule in rewriter.rules if rule.head.relation in needed], rewriter.kinds


def _may_be_bound(rule: Rule, atom: Atom) -> bool:
    fixed = bound_by([literal for literal in rule.body if isinstance(literal, Comparison)])
    return any(isinstance(arg, Constant) for arg in atom.args) or not fixed.isdisjoint(variables(atom.args))


class _Rewriter:
    def __init__(
        self,
        rules: Sequence[Rule],
        relations: Mapping[str, Relation],
        demandable: set[str],
        estimates: Estimates,
        by_variables: bool,
    ) -> None:
        self.relations, self.demandable, self.by_variables = relations, demandable, by_variables
        self.estimates, self.pairwise = estimates, estimates.pairwise
        self.groups = recursive_groups(rules)
        self.defining = rules_by_head(rules)
        # Demand from a scan seldom pays for itself in a recursion that is more than one walk.
        tangled = {
            name for name, group in self.groups.items() if group and not _is_walk(self.defining[name], group)
        }
        uses = dependencies(rules)
        below = {name: reachable(uses, [name]) & self.pairwise for name in self.pairwise}
        self.simple = {name for name in below if not below[name] & tangled}
        self.closures = {name for name in below if any(self.groups[each] for each in below[name])}
        self.rules: list[Rule] = []
        self.kinds: dict[str, tuple[str, ...]] = {}
        self.whole: set[str] = set()
        self.originals: dict[str, str] = {}  # of the copies
        self.waiting: list[str] = []
        self.families = count()

    def run(self, outputs: Collection[str]) -> _Rewriter:
        self.waiting += outputs
        while self.waiting:
            if (name := self.waiting.pop()) not in self.whole:
                self.whole.add(name)
                for rule in self.defining[name]:
                    self.add(rule, rule.head, None, rule.body, None)
        return self

    def add(
        self, rule: Rule, head: Atom, guard: Atom | None, body: Sequence[Literal], family: int | None
    ) -> None:
        """Add `head :- guard, body`, with each use in the body that has bound arguments redirected."""
        start = [guard] if guard else []
        distances = dict.fromkeys(variables(start), 0)
        body = self.pass_demand(rule, start, body, distances, family)
        head_atom = self.inside_aggregates(rule, head, [*start, *body], distances)
        assert isinstance(head_atom, Atom)
        self.rules.append(replace(rule, head=head_atom, body=(*start, *body)))

    def pass_demand(
        self,
        rule: Rule,
        before: Sequence[Literal],
        body: Sequence[Literal],
        distances: dict[str, int],
        family: int | None,
    ) -> list[Literal]:
        """`distances` says how many joins lie between each bound variable and a value asked for."""
        last = sorted(
            body, key=lambda literal: isinstance(literal, Atom) and literal.relation in self.pairwise
        )
        ordered, _ = schedule(last, bound_by(before))
        ordered += [literal for literal in last if literal not in ordered]
        done = list(before)
        for turn, literal in enumerate(ordered, 1):
            literal = self.inside_aggregates(rule, literal, done, distances)
            if isinstance(literal, Atom):
                literal = self.redirected(rule, literal, done, ordered[turn:], distances, family)
            done.append(literal)
            _note_distances(literal, distances)
        return done[len(before) :]

    def inside_aggregates(
        self, rule: Rule, literal: Literal, before: Sequence[Literal], distances: Mapping[str, int]
    ) -> Literal:
        def change(term: Term) -> Term:
            if not isinstance(term, Aggregate):
                return term
            return replace(term, body=tuple(self.pass_demand(rule, before, term.body, dict(distances), None)))

        return map_body([literal], change)[0]

    def redirected(
        self,
        rule: Rule,
        atom: Atom,
        before: Sequence[Literal],
        after: Sequence[Literal],
        distances: Mapping[str, int],
        family: int | None,
    ) -> Atom:
        """Only the nearest arguments are passed on: fewer values are asked for that way."""
        name = atom.relation
        is_recursive = family is not None and name in self.groups[rule.head.relation]
        reach = {
            position: -1 if isinstance(arg, Constant) else distances[arg.name]
            for position, arg in enumerate(atom.args)
            if isinstance(arg, Constant)
            or (isinstance(arg, Variable) and arg.name in distances and (self.by_variables or is_recursive))
        }
        nearest = min(reach.values(), default=0)
        if name in self.pairwise:
            is_worth = nearest < _SCAN or name in self.simple or is_recursive
        else:
            is_worth = name in self.demandable and nearest <= 0 and not self.groups[rule.head.relation]
        if not reach or name not in self.demandable or not is_worth:
            self.waiting.append(name)
            return atom
        positions = tuple(position for position, distance in reach.items() if distance <= max(nearest, 0))
        if "magic" in self.relations[name].hints and not self.groups[name]:  # it is meant as a test
            positions = tuple(reach)
        elif name in self.pairwise and nearest > 0 and not is_recursive:
            positions, before = self.cheapest_end(atom, before, after, distances)
        copy = self.copy(
            name, positions, family if is_recursive and family is not None else next(self.families)
        )
        asked = Atom(f"{copy}#asked", tuple(atom.args[position] for position in positions), place=atom.place)
        support = _support(before, asked)
        if asked not in support:
            self.rules.append(replace(rule, head=asked, body=support))
        return replace(atom, relation=copy)

    def cheapest_end(
        self, atom: Atom, before: Sequence[Literal], after: Sequence[Literal], distances: Mapping[str, int]
    ) -> tuple[Positions, Sequence[Literal]]:
        """The arguments to pass on, by how few values they have, and the conditions that bind them."""
        # What is derived whole anyway can bind an end, wherever it stands in the rule.
        later = [x for x in positive_atoms(after) if x.relation not in self.pairwise and not is_computed([x])]
        bound = {*distances, *variables(later)}
        ends = {i: x.name for i, x in enumerate(atom.args) if isinstance(x, Variable) and x.name in bound}
        if len(ends) == 1:
            return tuple(ends), before
        body = [
            replace(x, relation=self.originals.get(x.relation, x.relation))
            for x in positive_atoms([*before, *later])
            if x.relation not in self.kinds or x.relation in self.originals
        ]
        asked_for = {name: 1.0 for name, distance in distances.items() if distance <= 0}
        counts = self.estimates.values([*body, *(x for x in before if isinstance(x, Comparison))], asked_for)
        sizes = {i: counts.get(name, inf) for i, name in ends.items()}
        best = min(ends, key=lambda i: (sizes[i], distances.get(ends[i], inf)))
        # Ends that come in the same rows narrow each other, but a closure is walked once per pair.
        partners = variables(x for x in body if x.relation not in self.pairwise and ends[best] in needs(x))
        most = _FEW_MORE * sizes[best] if atom.relation in self.closures else inf
        positions = tuple(i for i in ends if i == best or (ends[i] in partners and sizes[i] <= most))
        if all(ends[i] in distances for i in positions):
            return positions, before
        support = _support([*before, *later], Atom("", tuple(atom.args[i] for i in positions)))
        self.waiting += (x.relation for x in later if x in support)
        return positions, support

    def copy(self, name: str, positions: Positions, family: int) -> str:
        copy = f"{name}#{family}#{positions}"
        if copy in self.kinds:
            return copy
        self.originals[copy] = name
        kinds = self.kinds[copy] = self.relations[name].kinds
        self.kinds[f"{copy}#asked"] = tuple(kinds[position] for position in positions)
        rules = linearised(self.defining[name])
        if self.groups[name] == {name} and all(_passes_free_arguments(rule, positions) for rule in rules):
            self.walk_from_bound_end(copy, rules, positions)
            return copy
        for rule in rules:
            guard = Atom(f"{copy}#asked", _guarding(rule.head, positions))
            self.add(rule, replace(rule.head, relation=copy), guard, rule.body, family)
        return copy

    def walk_from_bound_end(self, copy: str, rules: Sequence[Rule], positions: Positions) -> None:
        """`met` pairs each value asked for with all that the recursion would ask for on its behalf."""
        kinds, met = self.kinds[f"{copy}#asked"], f"{copy}#met"
        self.kinds[met] = kinds * 2
        seeds = tuple(Variable(f"Seed#{position}") for position in positions)
        seed_kinds = {seed.name: kind for seed, kind in zip(seeds, kinds, strict=True)}
        self.rules.append(Rule(Atom(met, seeds * 2), (Atom(f"{copy}#asked", seeds),), kinds=seed_kinds))
        for rule in rules:
            rule = replace(rule, kinds={**rule.kinds, **seed_kinds})
            guard = Atom(met, (*seeds, *(rule.head.args[position] for position in positions)))
            if recursive := [
                atom for atom in positive_atoms(rule.body) if atom.relation == rule.head.relation
            ]:
                head = Atom(met, (*seeds, *(recursive[0].args[position] for position in positions)))
            else:
                seed_at = dict(zip(positions, seeds, strict=True))
                head = Atom(copy, tuple(seed_at.get(i, arg) for i, arg in enumerate(rule.head.args)))
            body = [literal for literal in rule.body if literal not in recursive]
            self.add(rule, replace(head, place=rule.head.place), guard, body, None)


def _is_walk(rules: Sequence[Rule], group: set[str]) -> bool:
    return len(group) == 1 and all(
        sum(atom.relation in group for atom in atoms(rule.body)) <= 1 for rule in linearised(rules)
    )


def _guarding(head: Atom, positions: Positions) -> tuple[Term, ...]:
    """A computed argument is left unguarded; that only derives more rows."""
    return tuple(Wildcard() if is_computed([head.args[i]]) else head.args[i] for i in positions)


def _note_distances(literal: Literal, distances: dict[str, int]) -> None:
    """A computed value is never asked for: `K - 1` could ask for smaller numbers without end."""
    if is_computed([literal]) or not _is_join(literal):
        return
    names = variables([literal])
    known = [distances[name] for name in names if name in distances]
    has_constant = any(isinstance(item, Constant) for item in walk([literal]))
    if isinstance(literal, Atom):
        distance = 1 + (0 if has_constant else min(known, default=_SCAN))
    elif known or has_constant:
        distance = min(known, default=0)
    else:
        return
    for name in names:
        distances.setdefault(name, distance)


def _support(before: Sequence[Literal], asked: Atom) -> tuple[Literal, ...]:
    """The conditions that narrow what is asked for, without computations or unrelated scans."""
    plain = [literal for literal in before if not is_computed([literal])]
    bound = bound_by(plain)
    plain = [literal for literal in plain if needs(literal) <= bound]
    links: dict[str, set[str]] = defaultdict(set)
    for literal in plain:
        for name in needs(literal):
            links[name] |= needs(literal)
    related = reachable(links, needs(asked))
    return tuple(literal for literal in plain if needs(literal) & related)


def _passes_free_arguments(rule: Rule, positions: Positions) -> bool:
    head = rule.head
    recursive = [atom for atom in positive_atoms(rule.body) if atom.relation == head.relation]
    if is_computed([head, *recursive]) or len(recursive) > 1:
        return False
    if not recursive:
        return True
    free = [i for i in range(len(head.args)) if i not in positions]
    uses = variables([head, *rule.body])
    rest = [literal for literal in rule.body if literal is not recursive[0]]
    asked = [recursive[0].args[i] for i in positions]
    known = bound_by(rest, variables(head.args[i] for i in positions))
    return (
        all(
            isinstance(arg := head.args[i], Variable)
            and arg == recursive[0].args[i]
            and uses.count(arg.name) == 2
            for i in free
        )
        and Wildcard() not in asked
        and not is_computed(rest)
        and set(variables([*asked, *rest])) <= known
    )
