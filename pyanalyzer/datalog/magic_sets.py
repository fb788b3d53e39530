"""Rewrite rules with magic sets, so that a large relation is derived only for the values in demand.

Given the query `out(C) :- start(A), path(A, C).`, the rules

    path(A, C) :- edge(A, C).
    path(A, C) :- path(A, B), edge(B, C).

become

    magic(A)      :- start(A).
    path_bf(A, C) :- magic(A), edge(A, C).
    path_bf(A, C) :- magic(A), path_bf(A, B), edge(B, C).
    out(C)        :- start(A), path_bf(A, C).

The *adornment* of an atom says which of its arguments are bound. The atom is redirected to an *adorned copy*
of its relation, whose rules start with a *guard*: an atom of the *magic relation*, which holds the *seeds*,
the values in demand. Seeds come from the literals to the left of the atom, by *sideways passing*.

Not every bound argument is worth passing. Each bound variable has a *distance*, the number of joins between
it and a constant or a seed. A nearer variable is likely to have fewer values.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from math import inf

from pyanalyzer.datalog.estimates import Cardinality, Constants, Estimates, RowCounter, cardinality_of
from pyanalyzer.datalog.factoring import Adornment, can_factor, factor
from pyanalyzer.datalog.inliner import linearise
from pyanalyzer.datalog.join_order import bound_by, needs, order_steps
from pyanalyzer.datalog.pairwise import is_join, magic_candidates, pairwise_relations
from pyanalyzer.datalog.strata import (
    dependencies,
    find_unstratified,
    reachable,
    recursive_components,
    rules_by_head,
)
from pyanalyzer.datalog.syntax import (
    Aggregate,
    Atom,
    Comparison,
    Constant,
    Literal,
    Relation,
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

MAGIC_SUFFIX = "#magic"
"""The name of a magic relation is that of its adorned copy with this suffix."""
_CONSTANT_DISTANCE = -1
_SCAN_DISTANCE = 1000
"""The distance of a variable that only a scan of a whole relation binds."""
_SECOND_END_FACTOR = 2
"""A closure's second end is bound too if it has at most this many times the values of the first."""


def apply_magic_sets(
    rules: Sequence[Rule],
    relations: Mapping[str, Relation],
    *,
    with_facts: Collection[str],
    outputs: Collection[str],
    count_rows: RowCounter | None = None,
) -> tuple[list[Rule], dict[str, tuple[str, ...]]]:
    """Return rules that give the same `outputs`, and the column kinds of the relations that they add.

    The relations in `with_facts` have stored rows as well as rules, so they are left as they are. The
    sizes from `count_rows` decide from which end a closure is traversed. Without it, nothing is stored.
    """
    components = recursive_components(rules)
    candidates = magic_candidates(rules, relations) - reachable(components, {*with_facts, *outputs})
    pairwise = pairwise_relations(rules, relations) & candidates
    if not pairwise and candidates.isdisjoint(_used_with_constants(rules)):
        return list(rules), {}

    def count_no_rows(name: str, constants: Constants) -> Cardinality:
        return cardinality_of((), constants, len(relations[name].columns))

    estimates = Estimates(rules, count_rows or count_no_rows, pairwise)

    def rewrite(*, pass_variables: bool) -> _MagicRewriter:
        remaining = candidates
        while True:
            rewriter = _MagicRewriter(rules, relations, remaining, estimates, pass_variables=pass_variables)
            rewriter.rewrite(outputs)
            # A copy of a relation that is derived in full anyway is wasted work.
            wasted = reachable(components, rewriter.in_full).intersection(rewriter.original_of.values())
            if not wasted:
                return rewriter
            remaining = remaining - wasted

    result = rewrite(pass_variables=True)
    # Passing variables can put a negation on a cycle. Passing only constants never does.
    if find_unstratified(result.rules):
        result = rewrite(pass_variables=False)
    needed = reachable(dependencies(result.rules), outputs)
    return [rule for rule in result.rules if rule.head.relation in needed], result.added_kinds


def _used_with_constants(rules: Sequence[Rule]) -> set[str]:
    """Return the relations that some rule reads with a constant, or with a variable equal to one."""
    found = set()
    for rule in rules:
        fixed = bound_by([literal for literal in rule.body if isinstance(literal, Comparison)])
        for atom in atoms(rule.body):
            has_constant = any(isinstance(arg, Constant) for arg in atom.args)
            if has_constant or not fixed.isdisjoint(variables(atom.args)):
                found.add(atom.relation)
    return found


class _MagicRewriter:
    """Makes one pass over the rules, from the outputs down.

    Each use of a relation gets copies of its own, so that the seeds of one use cannot depend on the results
    of another. A `use_id` numbers that use, and the recursive atoms below it share its copies.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        relations: Mapping[str, Relation],
        candidates: set[str],
        estimates: Estimates,
        *,
        pass_variables: bool,
    ) -> None:
        self.rules: list[Rule] = []
        self.added_kinds: dict[str, tuple[str, ...]] = {}
        self.in_full: set[str] = set()
        """The relations that are derived with no guard."""
        self.original_of: dict[str, str] = {}
        """The relation that each adorned copy stands for."""
        self._relations = relations
        self._candidates = candidates
        self._estimates = estimates
        self._pass_variables = pass_variables
        self._pairwise = estimates.pairwise
        self._components = recursive_components(rules)
        self._rules_of = rules_by_head(rules)
        self._wanted_in_full: list[str] = []
        self._use_ids = count()

        nonlinear = {
            name
            for name, component in self._components.items()
            if component and not _is_linear(self._rules_of[name], component)
        }
        uses = dependencies(rules)
        below = {name: reachable(uses, [name]) & self._pairwise for name in self._pairwise}
        self._only_linear = {name for name in below if not below[name] & nonlinear}
        self._built_on_closure = {name for name in below if any(map(self._components.get, below[name]))}

    def rewrite(self, outputs: Collection[str]) -> None:
        """Fill `rules` with all that the outputs need."""
        self._wanted_in_full += outputs
        while self._wanted_in_full:
            name = self._wanted_in_full.pop()
            if name not in self.in_full:
                self.in_full.add(name)
                for rule in self._rules_of[name]:
                    self._add_rule(rule, head=rule.head)

    def _add_rule(
        self, rule: Rule, *, head: Atom, guard: Atom | None = None, use_id: int | None = None
    ) -> None:
        """Add `head :- guard, body`, with the atoms of `rule`'s body redirected to adorned copies."""
        start = [guard] if guard else []
        distances = dict.fromkeys(variables(start), 0)
        body = self._pass_sideways(rule, start, rule.body, distances, use_id)
        new_head = self._pass_into_aggregates(rule, head, [*start, *body], distances)
        assert isinstance(new_head, Atom)
        self.rules.append(replace(rule, head=new_head, body=(*start, *body)))

    def _pass_sideways(
        self,
        rule: Rule,
        before: Sequence[Literal],
        body: Sequence[Literal],
        distances: dict[str, int],
        use_id: int | None,
    ) -> list[Literal]:
        """Order a body, and adorn each atom with what the literals before it bind. Updates `distances`."""
        pairwise_last = sorted(body, key=lambda x: isinstance(x, Atom) and x.relation in self._pairwise)
        ordered, _ = order_steps(pairwise_last, given=bound_by(before))
        ordered += [literal for literal in pairwise_last if literal not in ordered]
        done = list(before)
        for index, literal in enumerate(ordered):
            literal = self._pass_into_aggregates(rule, literal, done, distances)
            if isinstance(literal, Atom):
                literal = self._adorn(
                    rule, literal, before=done, after=ordered[index + 1 :], distances=distances, use_id=use_id
                )
            done.append(literal)
            _record_distances(literal, distances)
        return done[len(before) :]

    def _pass_into_aggregates(
        self, rule: Rule, literal: Literal, before: Sequence[Literal], distances: Mapping[str, int]
    ) -> Literal:
        """Adorn the atoms inside the aggregates of a literal."""

        def rewrite(term: Term) -> Term:
            if not isinstance(term, Aggregate):
                return term
            body = self._pass_sideways(rule, before, term.body, dict(distances), use_id=None)
            return replace(term, body=tuple(body))

        return map_body([literal], rewrite)[0]

    def _adorn(
        self,
        rule: Rule,
        atom: Atom,
        *,
        before: Sequence[Literal],
        after: Sequence[Literal],
        distances: Mapping[str, int],
        use_id: int | None,
    ) -> Atom:
        """Redirect an atom to an adorned copy and add the rule for its seeds, if that is likely to pay."""
        name = atom.relation
        is_recursive = use_id is not None and name in self._components[rule.head.relation]
        bound = _bound_arguments(atom, distances if self._pass_variables or is_recursive else {})
        nearest = min(bound.values(), default=0)
        if not bound or not self._is_worth_a_copy(rule, name, nearest, is_recursive=is_recursive):
            self._wanted_in_full.append(name)
            return atom

        if "magic" in self._relations[name].hints and not self._components[name]:
            adornment = tuple(bound)  # its author means it as a test of given values
        elif name in self._pairwise and nearest > 0 and not is_recursive:
            adornment, before = self._cheapest_adornment(atom, before, after, distances)
        else:
            adornment = tuple(position for position in bound if bound[position] <= max(nearest, 0))

        if use_id is None or not is_recursive:
            use_id = next(self._use_ids)
        copy = self._adorned_copy(name, adornment, use_id)
        seed = Atom(copy + MAGIC_SUFFIX, tuple(atom.args[i] for i in adornment), place=atom.place)
        seed_body = _seed_body(before, seed)
        if seed not in seed_body:  # otherwise the rule would derive nothing new
            self.rules.append(replace(rule, head=seed, body=seed_body))
        return replace(atom, relation=copy)

    def _is_worth_a_copy(self, rule: Rule, name: str, nearest: int, *, is_recursive: bool) -> bool:
        """Decide for a use of `name` in `rule`, whose nearest bound argument has the distance `nearest`."""
        if name not in self._candidates:
            return False
        if name in self._pairwise:
            # Seeds from a scan seldom pay for themselves in a nonlinear recursion.
            return nearest < _SCAN_DISTANCE or name in self._only_linear or is_recursive
        return nearest <= 0 and not self._components[rule.head.relation]

    def _cheapest_adornment(
        self, atom: Atom, before: Sequence[Literal], after: Sequence[Literal], distances: Mapping[str, int]
    ) -> tuple[Adornment, Sequence[Literal]]:
        """Bind the arguments that have the fewest values. Returns them and the literals that bind them."""
        # A relation that is derived in full anyway can give seeds, wherever it stands in the rule.
        later = [
            x for x in positive_atoms(after) if x.relation not in self._pairwise and not is_computed([x])
        ]
        bound = {*distances, *variables(later)}
        ends = {i: x.name for i, x in enumerate(atom.args) if isinstance(x, Variable) and x.name in bound}
        if len(ends) == 1:
            return tuple(ends), before

        joined = self._as_written(positive_atoms([*before, *later]))
        comparisons = [literal for literal in before if isinstance(literal, Comparison)]
        seeds = {name: 1.0 for name, distance in distances.items() if distance <= 0}
        counts = self._estimates.count_values([*joined, *comparisons], given=seeds)
        sizes = {position: counts.get(name, inf) for position, name in ends.items()}
        best = min(ends, key=lambda position: (sizes[position], distances.get(ends[position], inf)))

        # Ends that come from the same rows narrow each other, but a closure is traversed once per pair.
        partners = variables(x for x in joined if x.relation not in self._pairwise and ends[best] in needs(x))
        most = _SECOND_END_FACTOR * sizes[best] if atom.relation in self._built_on_closure else inf
        adornment = tuple(i for i in ends if i == best or (ends[i] in partners and sizes[i] <= most))
        if all(ends[position] in distances for position in adornment):
            return adornment, before
        seed_body = _seed_body([*before, *later], Atom("", tuple(atom.args[i] for i in adornment)))
        self._wanted_in_full += (each.relation for each in later if each in seed_body)
        return adornment, seed_body

    def _as_written(self, joined: Sequence[Atom]) -> list[Atom]:
        """Undo the rewrite on some atoms, since estimates exist only for the original relations."""
        written = []
        for atom in joined:
            if atom.relation in self.original_of:
                written.append(replace(atom, relation=self.original_of[atom.relation]))
            elif atom.relation not in self.added_kinds:
                written.append(atom)
        return written

    def _adorned_copy(self, name: str, adornment: Adornment, use_id: int) -> str:
        """Return the name of an adorned copy, and add its rules if it is new."""
        copy = f"{name}#{use_id}#{adornment}"
        if copy in self.added_kinds:
            return copy
        magic, kinds = copy + MAGIC_SUFFIX, self._relations[name].kinds
        seed_kinds = tuple(kinds[position] for position in adornment)
        self.original_of[copy] = name
        self.added_kinds[copy] = kinds
        self.added_kinds[magic] = seed_kinds
        rules = linearise(self._rules_of[name])
        if self._components[name] == {name} and all(can_factor(rule, adornment) for rule in rules):
            reached = f"{copy}#reached"
            self.added_kinds[reached] = (*seed_kinds, *seed_kinds)
            start, factored = factor(rules, adornment, seed_kinds, copy=copy, magic=magic, reached=reached)
            self.rules.append(start)
            for each in factored:
                self._add_rule(each.rule, head=each.head, guard=each.guard)
        else:
            for rule in rules:
                guard = Atom(magic, _guard_arguments(rule.head, adornment))
                self._add_rule(rule, head=replace(rule.head, relation=copy), guard=guard, use_id=use_id)
        return copy


def _is_linear(rules: Sequence[Rule], component: set[str]) -> bool:
    """Say whether a relation is recursive only with itself, and at most once in each rule."""
    if len(component) != 1:
        return False
    return all(sum(atom.relation in component for atom in atoms(rule.body)) <= 1 for rule in linearise(rules))


def _bound_arguments(atom: Atom, distances: Mapping[str, int]) -> dict[int, int]:
    """Return the distance of each bound argument, by its position."""
    bound = {}
    for position, arg in enumerate(atom.args):
        if isinstance(arg, Constant):
            bound[position] = _CONSTANT_DISTANCE
        elif isinstance(arg, Variable) and arg.name in distances:
            bound[position] = distances[arg.name]
    return bound


def _guard_arguments(head: Atom, adornment: Adornment) -> tuple[Term, ...]:
    """Return the bound arguments of a head. A computed one is left unguarded, which only derives more."""
    return tuple(Wildcard() if is_computed([head.args[i]]) else head.args[i] for i in adornment)


def _record_distances(literal: Literal, distances: dict[str, int]) -> None:
    """Give a distance to each variable that a literal binds.

    A computed value gets none, and so is never a seed: `K - 1` could demand smaller numbers without end.
    """
    if is_computed([literal]) or not is_join(literal):
        return
    names = variables([literal])
    known = [distances[name] for name in names if name in distances]
    has_constant = any(isinstance(item, Constant) for item in walk([literal]))
    if isinstance(literal, Atom):
        distance = 1 if has_constant else 1 + min(known, default=_SCAN_DISTANCE)
    elif known or has_constant:
        distance = min(known, default=0)
    else:
        return
    for name in names:
        distances.setdefault(name, distance)


def _seed_body(before: Sequence[Literal], seed: Atom) -> tuple[Literal, ...]:
    """Pick the literals that narrow a seed, leaving out computations and scans that have no link to it."""
    usable = [literal for literal in before if not is_computed([literal])]
    bound = bound_by(usable)
    usable = [literal for literal in usable if needs(literal) <= bound]
    linked_with: dict[str, set[str]] = defaultdict(set)
    for literal in usable:
        for name in needs(literal):
            linked_with[name] |= needs(literal)
    related = reachable(linked_with, needs(seed))
    return tuple(literal for literal in usable if needs(literal) & related)
