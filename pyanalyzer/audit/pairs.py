"""Find the rows that pairwise relations gain and lose, without deriving those relations in full.

This is incremental view maintenance, with the edit as the update. The *delta* of a relation is the rows
that it gains, or those that it loses. A row that only one side derives has a rule instance there which the
other side lacks: either the rule was edited, or a row that it reads has changed. So each rule is run from
those causes alone, which gives the *candidates*, and the other side is asked about just these:

    maybe_gained_path(A, C) :- gained_edge(B, C), new_path(A, B).
    gained_path(A, C)       :- maybe_gained_path(A, C), !old_path(A, C).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyanalyzer.audit.difference import Difference
from pyanalyzer.audit.instances import extra_conditions, linked_groups
from pyanalyzer.audit.joined_program import NEW, joined, on_new_side, rule_on_new_side
from pyanalyzer.audit.risk import GAINED, LOST, risk_conditions
from pyanalyzer.audit.rule_edits import DECLARATION, FILE
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.explain.questions import Extension
from pyanalyzer.datalog.join_order import bound_by
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable, recursive_components
from pyanalyzer.datalog.syntax import (
    NOWHERE,
    OPPOSITE,
    Aggregate,
    Atom,
    Directive,
    Literal,
    Relation,
    Row,
    Rows,
    Rule,
    Variable,
    atoms,
    is_computed,
    variables,
    walk,
)
from pyanalyzer.errors import LimitError

Change = tuple[str, str]
"""A relation, and GAINED or LOST."""
Table = Mapping[str, set[Row]]

_OLD_SIDE, _NEW_SIDE = 0, 1
"""The indices of the sides in each pair of programs, rules or reasoners."""
_OTHER_SIDE = {_OLD_SIDE: _NEW_SIDE, _NEW_SIDE: _OLD_SIDE}
_ONLY_ON_SIDE = {_OLD_SIDE: LOST, _NEW_SIDE: GAINED}
"""The direction of change of a row that only this side has."""
_PAIRS_IN_FIRST_ROUND = 20_000
_FEWEST_IN_FIRST_ROUND = 8
_GROWTH_PER_ROUND = 32
_MOST_LISTED = 2_000
"""Where about this many rows change, listing all of them costs time and tells nothing more."""
_ENOUGH_EXAMPLES = 5


@dataclass
class ChangedPairs:
    """The rows that pairwise relations gain and lose on one model, as far as they were listed."""

    rows: dict[Change, set[Row]] = field(default_factory=dict)
    unfinished: set[Change] = field(default_factory=set)
    """These may have more rows than were listed."""
    limit: LimitError | None = None
    """What stopped the work before it was known whether there is a change, or a risky one."""


def changed_pairs(
    difference: Difference, reasoners: Sequence[Reasoner], tables: Sequence[Table], wanted: Collection[str]
) -> ChangedPairs:
    """Find what the pairwise relations `wanted` gain and lose on one model.

    `tables` holds, for each side, the rows of the other relations that depend on an edit. The work goes in
    rounds over ever more nodes and values, so that a change to millions of pairs shows early. Listing then
    stops, but a risky direction is followed until it has a risky row or every node and value is done.
    """
    deltas = _DeltaRules(difference, tables)
    names = sorted(deltas.may_change.intersection(wanted))
    asked = [(name, direction) for name in names for direction in (LOST, GAINED)]
    risk_tests = {
        (name, direction): deltas.add_risk_test((name, direction))
        for name, direction in asked
        if difference.risk(name) == direction
    }
    program = deltas.program()
    model, solver = reasoners[_OLD_SIDE].model, reasoners[_OLD_SIDE].solver
    found = ChangedPairs()
    rows: dict[Change, set[Row]] = defaultdict(set)
    for windows, share_done in _rounds({kind: model.count(kind) for kind in (NODE, VALUE)}):
        if not asked:
            break
        facts = _BothSides(reasoners, stored=deltas.stored | windows)
        try:
            derived = solver.solve(program, facts, [*map(_delta_name, asked), *risk_tests.values()])
        except LimitError as error:
            found.limit = error
            found.unfinished.update(asked)
            break
        for change in asked:
            rows[change].update(derived[_delta_name(change)])
        risk_tests = {change: test for change, test in risk_tests.items() if not derived[test]}
        listed = sum(map(len, rows.values()))
        if share_done < 1 and listed >= max(_ENOUGH_EXAMPLES, _MOST_LISTED * share_done):
            found.unfinished.update(change for change in asked if change not in risk_tests)
            asked = list(risk_tests)
    found.rows = {change: each for change, each in rows.items() if each}
    return found


def _rounds(counts: Mapping[str, int]) -> Iterator[tuple[dict[str, Rows], float]]:
    """Yield each round's window, the ids that it starts from, and the share of ids that is then done."""
    # Fibonacci hashing spreads each round over the model, whose first values may all be weights.
    orders = {kind: sorted(range(n), key=lambda id: id * 2654435761 % 2**32) for kind, n in counts.items()}
    most = max(1, *counts.values())
    start, end = 0, max(_FEWEST_IN_FIRST_ROUND, _PAIRS_IN_FIRST_ROUND // most)
    while start < most:
        if 4 * end > most:
            end = most
        windows: dict[str, Rows] = {
            _window_name(kind): list(zip(ids[start * len(ids) // most : end * len(ids) // most]))
            for kind, ids in orders.items()
        }
        yield windows, end / most
        start, end = end, end * _GROWTH_PER_ROUND


def _window_name(kind: str) -> str:
    return f"#window {kind}"


def _delta_name(change: Change) -> str:
    relation, direction = change
    return f"#{direction} {relation}"


def _candidates_name(change: Change) -> str:
    relation, direction = change
    return f"#maybe {direction} {relation}"


def every_row(relation: Relation) -> Rule:
    """Make a rule with no body, whose head has a variable for each column. It is a template for others."""
    kinds = {f"X{i}": kind for i, kind in enumerate(relation.kinds)}
    return Rule(Atom(relation.name, tuple(map(Variable, kinds))), (), kinds=kinds)


@dataclass(frozen=True)
class _BothSides:
    """The facts of a joined program."""

    reasoners: Sequence[Reasoner]
    stored: Mapping[str, Rows]

    def rows(self, relation: str) -> Rows:
        if relation in self.stored:
            return self.stored[relation]
        side = _NEW_SIDE if relation.endswith(NEW) else _OLD_SIDE
        return self.reasoners[side].rows(relation.removesuffix(NEW))

    def id_of(self, kind: str, name: str) -> int:
        return self.reasoners[_OLD_SIDE].id_of(kind, name)


class _DeltaRules:
    """Builds the rules that derive what each pairwise relation gains and loses."""

    def __init__(self, difference: Difference, tables: Sequence[Table]) -> None:
        self.difference, self.extension = difference, Extension()
        old, new = tables
        self.differing = {name for name in old if old[name] != new[name]}
        # A change goes no further than a relation that is known to have the same rows on both sides.
        spreads_to = {name: users - old.keys() for name, users in difference.users.items()}
        affected = reachable(spreads_to, self.differing | (difference.edited - old.keys()))
        self.duplicated = affected & difference.programs[_NEW_SIDE].relations.keys()
        self.may_change = affected & difference.pairwise & difference.comparable
        self.stored: dict[str, Rows] = {name: list(rows) for name, rows in old.items()}
        for name in self.differing:
            self.stored[name + NEW] = list(new[name])
            self.stored[self._declare(_delta_name, (name, GAINED))] = list(new[name] - old[name])
            self.stored[self._declare(_delta_name, (name, LOST))] = list(old[name] - new[name])
        for side in (_OLD_SIDE, _NEW_SIDE):
            self._add_side(side)

    def program(self) -> Program:
        """Return the joined program with the delta rules, in which the known relations are inputs."""
        windows = [self.extension.declare(_window_name(kind), [kind]) for kind in (NODE, VALUE)]
        both = joined(*self.difference.programs, self.duplicated)
        inputs = [Directive("input", name, {}, NOWHERE) for name in [*self.stored, *windows]]
        rules = [rule for rule in both.rules if rule.head.relation not in self.stored]
        both = replace(both, rules=rules, directives=[*both.directives, *inputs])
        return both.extended(self.extension.relations.values(), self.extension.rules)

    def add_risk_test(self, change: Change) -> str:
        """Add a relation that holds if some row of `change` is a risk, and return its name."""
        name, _ = change
        like = every_row(self.difference.programs[_OLD_SIDE].relations[name])
        body = [Atom(_delta_name(change), like.head.args), *risk_conditions(name, like.head.args)]
        return self.extension.record(f"#risky {name}", like, names=[], body=body).relation

    def _declare(self, naming: Callable[[Change], str], change: Change) -> str:
        """Declare a relation with the columns of the one that changes, and return its name."""
        name, _ = change
        return self.extension.declare(
            naming(change), self.difference.programs[_OLD_SIDE].relations[name].kinds
        )

    def _on_side(self, side: int, literals: Sequence[Literal]) -> tuple[Literal, ...]:
        return on_new_side(literals, self.duplicated) if side == _NEW_SIDE else tuple(literals)

    def _add_side(self, side: int) -> None:
        """Add the rules that find the rows which only this side has."""
        program, edits = self.difference.programs[side], self.difference.edits
        redeclared = {edit.relation for edit in edits if edit.kind in (FILE, DECLARATION)}
        for name in sorted(self.may_change):
            change = name, _ONLY_ON_SIDE[side]
            like = every_row(program.relations[name])
            candidate = Atom(self._declare(_candidates_name, change), like.head.args)
            delta = Atom(self._declare(_delta_name, change), like.head.args)
            other_side_lacks_it = self._on_side(_OTHER_SIDE[side], [replace(like.head, negated=True)])
            self.extension.add(like, head=delta, body=[candidate, *other_side_lacks_it])
            if name in redeclared:
                self._add_edited_rule(side, replace(like, body=(like.head,)))
        rules = [rule for rule in program.rules if rule.head.relation in self.may_change]
        components = recursive_components(rules)
        counterparts = {id(edit.rules[side]): edit.rules[_OTHER_SIDE[side]] for edit in edits}
        for rule in rules:
            divergences: list[list[Literal]] | None = []
            if self._has_changed_aggregate(rule):
                divergences = None
            elif id(rule) in counterparts or not rule.uses <= self.difference.common:
                divergences = self._divergences(side, rule, counterparts.get(id(rule)))
            if divergences is None:
                self._add_edited_rule(side, rule)
                continue
            for conditions in divergences:
                self._add_edited_rule(side, rule, conditions)
            self._add_delta_rules(side, rule, components[rule.head.relation])

    def _has_changed_aggregate(self, rule: Rule) -> bool:
        aggregates = [item for item in walk([rule.head, *rule.body]) if isinstance(item, Aggregate)]
        same = self.difference.common - self.duplicated
        return any(atom.relation not in same for atom in atoms(aggregates))

    def _divergences(self, side: int, rule: Rule, counterpart: Rule | None) -> list[list[Literal]] | None:
        """List conjunctions of which one holds wherever an edited rule fires and its `counterpart` does not.

        None means that they are not known, so that every instance of the rule gives a candidate.
        """
        common, other_side = self.difference.common, _OTHER_SIDE[side]
        for other in self.difference.programs[other_side].rules:
            if other.head.relation == rule.head.relation and not other.is_fact:
                extra = extra_conditions(rule, other, common)
                if extra and not extra.body:  # the other side has a rule that asks for no more
                    return []
        extra = extra_conditions(rule, counterpart, common) if counterpart else None
        if extra is None:
            return None
        bound = set(variables(rule.body, into_aggregates=False))
        tests: list[Literal] = []
        for group in linked_groups(extra.body, bound):
            names = set(variables(group))
            reads_pairs = any(atom.relation in self.difference.pairwise for atom in atoms(group))
            if names <= bound:
                tests += self._on_side(other_side, group)
            elif names <= bound_by(group) and not reads_pairs:
                # The group has variables of its own, so it can be negated only as a relation.
                name = f"#extra {len(self.extension.relations)}"
                body = self._on_side(other_side, group)
                tests.append(self.extension.record(name, extra, sorted(names & bound), body))
            else:
                return None
        # A computation keeps the tests that come before it, which may be what protects a division.
        tests.sort(key=lambda test: is_computed([test]))
        divergences = []
        for index, test in enumerate(tests):
            protection = tests[:index] if is_computed([test]) else []
            divergences.append([*protection, _negation(test)])
        return divergences

    def _add_edited_rule(self, side: int, rule: Rule, conditions: Sequence[Literal] = ()) -> None:
        """Make candidates of the instances that meet the `conditions`, in the round of their first id."""
        self._add_candidates(side, rule, [*conditions, *self._on_side(side, rule.body), *_in_window(rule)])

    def _add_delta_rules(self, side: int, rule: Rule, component: set[str]) -> None:
        """Make candidates of the instances in which one condition holds on this side only."""
        body = self._on_side(side, rule.body)
        for at, atom in enumerate(rule.body):
            if not isinstance(atom, Atom) or atom.relation not in self.differing | self.may_change:
                continue
            change = atom.relation, _ONLY_ON_SIDE[_OTHER_SIDE[side] if atom.negated else side]
            # Asking the other side within a recursion would have it derive its relation whole.
            cause = Atom(
                _candidates_name(change) if atom.relation in component else _delta_name(change), atom.args
            )
            rest = body if atom.negated or is_computed([atom]) else (*body[:at], *body[at + 1 :])
            window = _in_window(rule) if atom.relation in self.differing else []
            self._add_candidates(side, rule, [cause, *rest, *window])

    def _add_candidates(self, side: int, rule: Rule, body: Sequence[Literal]) -> None:
        head = (rule_on_new_side(rule, self.duplicated) if side == _NEW_SIDE else rule).head
        name = _candidates_name((rule.head.relation, _ONLY_ON_SIDE[side]))
        self.extension.add(rule, replace(head, relation=name), body)


def _in_window(rule: Rule) -> list[Literal]:
    """Limit a rule to the round's window. One with no node or value in its head runs in full each round."""
    for term in rule.head.args:
        if isinstance(term, Variable) and rule.kinds[term.name] in (NODE, VALUE):
            return [Atom(_window_name(rule.kinds[term.name]), (term,))]
    return []


def _negation(test: Literal) -> Literal:
    if isinstance(test, Atom):
        return replace(test, negated=not test.negated)
    return replace(test, op=OPPOSITE[test.op])
