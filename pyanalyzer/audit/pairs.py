"""Find the rows that pairwise relations gain and lose, without deriving those relations whole.

A row that only one side derives has a rule instance there which the other side lacks. Either the rule was
edited, or a row that it reads has changed. So each rule is run from those causes alone, which gives the
suspects, and the other side is asked about just these. This is incremental view maintenance, with the edit
as the update.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyanalyzer.audit.instances import further_conditions, linked_groups
from pyanalyzer.audit.joined_program import NEW, joined, on_new_side, rule_on_new_side
from pyanalyzer.audit.risk import GAINED, LOST, risk_conditions
from pyanalyzer.audit.rule_edits import DECLARATION, FILE, Difference
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.explain.questions import Extension
from pyanalyzer.datalog.join_order import bound_by
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable, recursive_groups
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

_ONLY_ON_SIDE = LOST, GAINED
"""What a row is that only the old side has, and one that only the new side has."""
_PAIRS_IN_FIRST_ROUND = 20_000
_FEWEST_IN_FIRST_ROUND = 8
_GROWTH = 32
_MOST_LISTED = 2_000
"""Where about this many rows change, listing all of them costs time and tells nothing more."""
_ENOUGH_EXAMPLES = 5


@dataclass
class ChangedPairs:
    rows: dict[Change, set[Row]] = field(default_factory=dict)
    unfinished: set[Change] = field(default_factory=set)
    """These may have more rows than were listed."""
    limit: LimitError | None = None
    """What stopped the work before it was known whether there is a change, or a risky one."""


def changed_pairs(
    difference: Difference, reasoners: Sequence[Reasoner], tables: Sequence[Table], wanted: Collection[str]
) -> ChangedPairs:
    """What the pairwise relations `wanted` gain and lose on one model.

    `tables` holds, for each side, the rows of the other relations that depend on an edit. The work goes in
    rounds over ever more nodes and values, so that a change to millions of pairs shows early. Listing then
    stops, but a risky direction is followed until it has a risky row or every node and value is done.
    """
    delta = _DeltaRules(difference, tables)
    asked = [(name, direction) for name in sorted(delta.moving & {*wanted}) for direction in _ONLY_ON_SIDE]
    risky = {change: delta.risky_rows(change) for change in asked if difference.risk(change[0]) == change[1]}
    program, found, rows = delta.program(), ChangedPairs(), defaultdict[Change, set[Row]](set)
    model, solver = reasoners[0].model, reasoners[0].solver
    for windows, share_done in _rounds({kind: model.count(kind) for kind in (NODE, VALUE)}):
        if not asked:
            break
        facts = _BothSides(reasoners, delta.stored | windows)
        try:
            derived = solver.solve(program, facts, [*map(_changed, asked), *risky.values()])
        except LimitError as error:
            found.limit = error
            found.unfinished.update(asked)
            break
        for change in asked:
            rows[change].update(derived[_changed(change)])
        risky = {change: name for change, name in risky.items() if not derived[name]}
        listed = sum(map(len, rows.values()))
        if share_done < 1 and listed >= max(_ENOUGH_EXAMPLES, _MOST_LISTED * share_done):
            found.unfinished.update(change for change in asked if change not in risky)
            asked = list(risky)
    found.rows = {change: each for change, each in rows.items() if each}
    return found


def _rounds(counts: Mapping[str, int]) -> Iterator[tuple[dict[str, Rows], float]]:
    """The ids that each round starts from, and the share of all ids that is then done. Each id comes once."""
    # Fibonacci hashing spreads each round over the model, whose first values may all be weights.
    orders = {kind: sorted(range(n), key=lambda id: id * 2654435761 % 2**32) for kind, n in counts.items()}
    most = max(1, *counts.values())
    start, end = 0, max(_FEWEST_IN_FIRST_ROUND, _PAIRS_IN_FIRST_ROUND // most)
    while start < most:
        if 4 * end > most:
            end = most
        windows: dict[str, Rows] = {
            _window(kind): list(zip(ids[start * len(ids) // most : end * len(ids) // most]))
            for kind, ids in orders.items()
        }
        yield windows, end / most
        start, end = end, end * _GROWTH


def _window(kind: str) -> str:
    return f"#window {kind}"


def _changed(change: Change) -> str:
    return f"#{change[1]} {change[0]}"


def _suspects(change: Change) -> str:
    return f"#maybe {change[1]} {change[0]}"


def every_row(relation: Relation) -> Rule:
    """A rule with no body, whose head has a variable for each column."""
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
        return self.reasoners[relation.endswith(NEW)].rows(relation.removesuffix(NEW))

    def id_of(self, kind: str, name: str) -> int:
        return self.reasoners[0].id_of(kind, name)


class _DeltaRules:
    """Rules that derive what each pairwise relation gains and loses. Side 0 is the old one."""

    def __init__(self, difference: Difference, tables: Sequence[Table]) -> None:
        self.difference, self.extension = difference, Extension()
        old, new = tables
        self.differing = {name for name in old if old[name] != new[name]}
        # A change goes no further than a relation that is known to have the same rows on both sides.
        spreads_to = {name: users - old.keys() for name, users in difference.users.items()}
        affected = reachable(spreads_to, self.differing | (difference.edited - old.keys()))
        self.twice = affected & difference.programs[1].relations.keys()
        self.moving = affected & difference.pairwise & difference.comparable
        self.stored: dict[str, Rows] = {name: list(rows) for name, rows in old.items()}
        for name in self.differing:
            self.stored[name + NEW] = list(new[name])
            self.stored[self._declared(_changed, (name, GAINED))] = list(new[name] - old[name])
            self.stored[self._declared(_changed, (name, LOST))] = list(old[name] - new[name])
        for side in (0, 1):
            self._add_side(side)

    def program(self) -> Program:
        windows = [self.extension.declare(_window(kind), [kind]) for kind in (NODE, VALUE)]
        both = joined(*self.difference.programs, self.twice)
        inputs = [Directive("input", name, {}, NOWHERE) for name in [*self.stored, *windows]]
        rules = [rule for rule in both.rules if rule.head.relation not in self.stored]
        both = replace(both, rules=rules, directives=[*both.directives, *inputs])
        return both.extended(self.extension.relations.values(), self.extension.rules)

    def risky_rows(self, change: Change) -> str:
        """Add a relation that holds if some row of `change` is a risk, and give its name."""
        like = every_row(self.difference.programs[0].relations[change[0]])
        body = [Atom(_changed(change), like.head.args), *risk_conditions(change[0], like.head.args)]
        return self.extension.record(f"#risky {change[0]}", like, [], body).relation

    def _declared(self, naming: Callable[[Change], str], change: Change) -> str:
        return self.extension.declare(naming(change), self.difference.programs[0].relations[change[0]].kinds)

    def _on(self, side: int, literals: Sequence[Literal]) -> tuple[Literal, ...]:
        return on_new_side(literals, self.twice) if side else tuple(literals)

    def _add_side(self, side: int) -> None:
        program, edits = self.difference.programs[side], self.difference.edits
        read_anew = {edit.relation for edit in edits if edit.kind in (FILE, DECLARATION)}
        for name in sorted(self.moving):
            change, like = (name, _ONLY_ON_SIDE[side]), every_row(program.relations[name])
            suspect = Atom(self._declared(_suspects, change), like.head.args)
            lacking = self._on(1 - side, [replace(like.head, negated=True)])
            self.extension.add(
                like, Atom(self._declared(_changed, change), suspect.args), [suspect, *lacking]
            )
            if name in read_anew:
                self._add_start(side, replace(like, body=(like.head,)), [])
        rules = [rule for rule in program.rules if rule.head.relation in self.moving]
        groups = recursive_groups(rules)
        counterparts = {id(edit.rules[side]): edit.rules[1 - side] for edit in edits}
        for rule in rules:
            starts: list[list[Literal]] | None = []
            if self._has_changed_aggregate(rule):
                starts = None
            elif id(rule) in counterparts or not rule.uses <= self.difference.common:
                starts = self._unmatched_instances(side, rule, counterparts.get(id(rule)))
            if starts is None:
                self._add_start(side, rule, [])
                continue
            for conditions in starts:
                self._add_start(side, rule, conditions)
            self._add_consequences(side, rule, groups[rule.head.relation])

    def _has_changed_aggregate(self, rule: Rule) -> bool:
        aggregates = [item for item in walk([rule.head, *rule.body]) if isinstance(item, Aggregate)]
        same = self.difference.common - self.twice
        return any(atom.relation not in same for atom in atoms(aggregates))

    def _unmatched_instances(
        self, side: int, rule: Rule, counterpart: Rule | None
    ) -> list[list[Literal]] | None:
        """Conditions of which one holds wherever an edited rule applies and its `counterpart` does not.

        None means that every instance of the rule is suspect.
        """
        common = self.difference.common
        for other in self.difference.programs[1 - side].rules:
            if other.head.relation == rule.head.relation and not other.is_fact:
                further = further_conditions(rule, other, common)
                if further and not further.body:
                    return []
        further = further_conditions(rule, counterpart, common) if counterpart else None
        if further is None:
            return None
        bound = set(variables(rule.body, into_aggregates=False))
        tests: list[Literal] = []
        for group in linked_groups(further.body, bound):
            names = set(variables(group))
            if names <= bound:
                tests += self._on(1 - side, group)
            elif names <= bound_by(group) and self.difference.pairwise.isdisjoint(
                atom.relation for atom in atoms(group)
            ):
                name = f"#further {len(self.extension.relations)}"
                tests.append(
                    self.extension.record(name, further, sorted(names & bound), self._on(1 - side, group))
                )
            else:
                return None
        # A computation keeps the tests that come before it, which may be what protects a division.
        tests.sort(key=lambda test: is_computed([test]))
        return [
            [*tests[:at], _negation(test)] if is_computed([test]) else [_negation(test)]
            for at, test in enumerate(tests)
        ]

    def _add_start(self, side: int, rule: Rule, conditions: Sequence[Literal]) -> None:
        """Suspect the instances of `rule` that meet the `conditions`, in the round of their first id."""
        self._add_suspects(side, rule, [*conditions, *self._on(side, rule.body), *_in_window(rule)])

    def _add_consequences(self, side: int, rule: Rule, recursive: set[str]) -> None:
        """Suspect the instances of `rule` in which a condition holds on this side only."""
        body = self._on(side, rule.body)
        for at, atom in enumerate(rule.body):
            if not isinstance(atom, Atom) or atom.relation not in self.differing | self.moving:
                continue
            change = atom.relation, _ONLY_ON_SIDE[1 - side if atom.negated else side]
            # Asking the other side within a recursion would have it derive its relation whole.
            cause = Atom(_suspects(change) if atom.relation in recursive else _changed(change), atom.args)
            rest = body if atom.negated or is_computed([atom]) else (*body[:at], *body[at + 1 :])
            window = _in_window(rule) if atom.relation in self.differing else []
            self._add_suspects(side, rule, [cause, *rest, *window])

    def _add_suspects(self, side: int, rule: Rule, body: Sequence[Literal]) -> None:
        head = (rule_on_new_side(rule, self.twice) if side else rule).head
        name = _suspects((rule.head.relation, _ONLY_ON_SIDE[side]))
        self.extension.add(rule, replace(head, relation=name), body)


def _in_window(rule: Rule) -> list[Literal]:
    """A rule with no node or value in its head runs whole in each round."""
    for term in rule.head.args:
        if isinstance(term, Variable) and rule.kinds[term.name] in (NODE, VALUE):
            return [Atom(_window(rule.kinds[term.name]), (term,))]
    return []


def _negation(test: Literal) -> Literal:
    if isinstance(test, Atom):
        return replace(test, negated=not test.negated)
    return replace(test, op=OPPOSITE[test.op])
