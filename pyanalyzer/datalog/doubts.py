"""Rewrite a program for inputs that lack rows, so that it tells what is sure from what is in doubt.

A *doubtful row* may or may not hold, and some of its cells may be unknown. The doubtful rows of a relation
are kept in one `DoubtTable` for each set of known columns, with the cause in a last column. If `size` lacks
the rows of some values, the rules

    big(V)   :- size(V, S), S > 9.
    small(V) :- value(V), !big(V).

become

    big(V)                :- size(V, S), S > 9.
    doubt_big(V, Cause)   :- doubt_size(V, Cause), !big(V).
    small(V)              :- value(V), !big(V), !doubt_big(V, _).
    doubt_small(V, Cause) :- value(V), !big(V), doubt_big(V, Cause), !small(V).

So each relation keeps the rows that hold whatever the unknown cells are. A condition on an unknown cell is
left out, since it may hold, unless an upper bound on the cell decides it. All other conditions still apply.
Every row that could hold is therefore sure or doubtful, and one that known conditions rule out is neither.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import NamedTuple

from pyanalyzer.datalog.join_order import bound_by, needs
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import (
    NOWHERE,
    SYMBOL,
    Aggregate,
    Atom,
    Call,
    Column,
    Comparison,
    Directive,
    Literal,
    Relation,
    Rule,
    Term,
    Variable,
    Wildcard,
    atoms,
    map_rule,
    positive_atoms,
)

_CAUSE = Variable("#cause")
_MOST_COMBINATIONS = 256
"""A rule with more ways to choose among sure and doubtful rows is judged more coarsely."""


class DoubtTable(NamedTuple):
    """The doubtful rows of `relation` in which just the columns at the positions `known` are known.

    A row has those cells, then an upper bound for each of the columns `bounded`, and then the cause.
    """

    relation: str
    known: tuple[int, ...]
    bounded: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return f"#doubt {self.relation} {'_'.join(map(str, self.known))} {'_'.join(map(str, self.bounded))}"

    def atom(self, whole: Atom, cause: Term, bounds: Sequence[Term] = ()) -> Atom:
        """Return the atom that matches the doubtful rows which `whole` could match."""
        bounds = bounds or [Wildcard()] * len(self.bounded)
        return Atom(self.name, (*(whole.args[i] for i in self.known), *bounds, cause), place=whole.place)


class DoubtingProgram(NamedTuple):
    """A program whose relations hold only sure rows, and the tables of each relation's doubtful rows."""

    program: Program
    tables: Mapping[str, Sequence[DoubtTable]]


def with_doubts(
    program: Program, wanted: Sequence[str], inputs: Collection[DoubtTable], settled: Collection[str]
) -> DoubtingProgram:
    """Rewrite the rules behind `wanted`. The `inputs` become input relations, for the caller to fill.

    The rules of the `settled` relations are taken as they are written.
    """
    return _Rewriter(program, wanted, inputs, settled).result()


class _Condition(NamedTuple):
    """A literal of a rule that doubtful rows may bear on, with the atom that those rows would match."""

    literal: Literal
    atom: Atom
    is_test_of_knowledge: bool = False
    """Whether a `_` in the negated atom asks if a cell is known, as in `!size(V, _)`."""

    @property
    def is_negation(self) -> bool:
        return self.atom.negated

    @property
    def is_aggregate(self) -> bool:
        return isinstance(self.literal, Comparison)


class _SplitRule(NamedTuple):
    """A rule with plain arguments, whose body is split into what is certain and what may not be."""

    rule: Rule
    certain: Sequence[Literal]
    conditions: Sequence[_Condition]


class _Choice(NamedTuple):
    """One way to meet a condition: by these literals, and by a doubtful row of `table` if there is one."""

    condition: _Condition
    literals: Sequence[Literal] = ()
    table: DoubtTable | None = None


class _Rewriter:
    def __init__(
        self,
        program: Program,
        wanted: Sequence[str],
        inputs: Collection[DoubtTable],
        settled: Collection[str],
    ) -> None:
        self.program, self.inputs = program, inputs
        self.relations = dict(program.relations)
        self.tables: dict[str, list[DoubtTable]] = defaultdict(list)
        for table in inputs:
            self.tables[table.relation].append(table)

        rules = [rule for rule in program.rules_for(wanted) if rule.head.relation not in settled]
        readers: dict[str, set[str]] = defaultdict(set)
        for rule in rules:
            for name in rule.uses:
                readers[name].add(rule.head.relation)
        self.uncertain = reachable(readers, list(self.tables))
        self.below_negation = reachable(program.uses, _negated_or_aggregated(rules))
        self.aggregate_rules: list[_SplitRule] = []
        self.split_rules = {id(rule): self._split(rule) for rule in rules if rule.uses & self.uncertain}

    def result(self) -> DoubtingProgram:
        doubt_rules = self._all_doubt_rules()
        sure_rules = [
            self._sure_rule(self.split_rules[id(rule)]) if id(rule) in self.split_rules else rule
            for rule in self.program.rules
        ]
        declared = {table.name: self._declaration(table) for each in self.tables.values() for table in each}
        directives = [Directive("input", table.name, {}, NOWHERE) for table in self.inputs]
        program = replace(
            self.program,
            relations={**self.program.relations, **declared},
            rules=[*sure_rules, *doubt_rules],
            directives=[*self.program.directives, *directives],
        )
        return DoubtingProgram(program, self.tables)

    def _declaration(self, table: DoubtTable) -> Relation:
        whole = self.relations[table.relation]
        cells = [whole.columns[i] for i in (*table.known, *table.bounded)]
        columns = (*cells, Column(_CAUSE.name, SYMBOL, SYMBOL))
        return replace(whole, name=table.name, columns=columns)

    def _split(self, written: Rule) -> _SplitRule:
        rule = _with_plain_arguments(written)
        # Below a negation, taking `!size(V, _)` at its word could hide a row of the wanted relations.
        is_on_top = rule.head.relation in self.program.relations.keys() - self.below_negation
        certain, conditions = [], []
        for literal in rule.body:
            if all(atom.relation not in self.uncertain for atom in atoms([literal])):
                certain.append(literal)
            elif isinstance(literal, Atom):
                tests_knowledge = is_on_top and literal.negated and literal.relation in self.program.inputs
                conditions.append(_Condition(literal, literal, tests_knowledge))
            else:
                assert isinstance(literal.right, Aggregate)
                conditions.append(_Condition(literal, self._atom_for_aggregate(rule, literal.right)))
        return _SplitRule(rule, certain, conditions)

    def _atom_for_aggregate(self, rule: Rule, aggregate: Aggregate) -> Atom:
        """Treat an aggregate's body as a relation. Its doubtful rows are the groups in doubt."""
        names = sorted(aggregate.outer)
        head = Atom(f"#aggregate {len(self.aggregate_rules)}", tuple(map(Variable, names)), place=rule.place)
        columns = tuple(Column(name, rule.kinds[name], rule.kinds[name]) for name in names)
        self.relations[head.relation] = Relation(head.relation, columns, place=rule.place)
        self.aggregate_rules.append(self._split(replace(rule, head=head, body=aggregate.body)))
        return head

    def _tables_for(self, condition: _Condition) -> list[DoubtTable]:
        tables = self.tables[condition.atom.relation]
        if not condition.is_test_of_knowledge:
            return tables
        asked = {position for position, arg in enumerate(condition.atom.args) if arg != Wildcard()}
        return [table for table in tables if not asked.issubset(table.known)]

    def _no_doubt(self, condition: _Condition) -> list[Literal]:
        """Return the literals which say that no doubtful row bears on a condition."""
        tables = self._tables_for(condition)
        return [replace(table.atom(condition.atom, Wildcard()), negated=True) for table in tables]

    def _sure_rule(self, split: _SplitRule) -> Rule:
        guards: list[Literal] = []
        for condition in split.conditions:
            if condition.is_negation or condition.is_aggregate:
                guards += self._no_doubt(condition)
        return replace(split.rule, body=(*split.rule.body, *guards))

    def _all_doubt_rules(self) -> list[Rule]:
        """Make the rules for doubtful rows, again and again until they fill no new table."""
        while True:
            found = [
                self._doubt_rule(split, choices)
                for split in (*self.aggregate_rules, *self.split_rules.values())
                for choices in self._combinations(split)
            ]
            new = {table for table, _ in found if table not in self.tables[table.relation]}
            if not new:
                return list(dict.fromkeys(rule for _, rule in found))
            for table in sorted(new):
                self.tables[table.relation].append(table)

    def _combinations(self, split: _SplitRule) -> Iterator[Sequence[_Choice]]:
        """Yield each way to meet the conditions of a rule that takes at least one doubtful row."""
        joined = [each for each in split.conditions if not each.is_negation]
        negations = [_Choice(each, [each.literal]) for each in split.conditions if each.is_negation]
        sure = [self._sure_choice(each) for each in joined]
        doubtful = [[_Choice(each, table=table) for table in self._tables_for(each)] for each in joined]
        if prod(1 + len(each) for each in doubtful) <= _MOST_COMBINATIONS:
            for choices in product(*([first, *rest] for first, rest in zip(sure, doubtful, strict=True))):
                if any(choice.table for choice in choices):
                    yield [*choices, *negations]
        else:  # one doubtful row then stands for all, which can only add doubt
            yield from ([choice, *negations] for each in doubtful for choice in each)
        # A negation binds nothing, so its doubt matters only if all the rest is sure.
        for negation in negations:
            for table in self._tables_for(negation.condition):
                yield [*sure, *negations, _Choice(negation.condition, table=table)]

    def _sure_choice(self, condition: _Condition) -> _Choice:
        guards = self._no_doubt(condition) if condition.is_aggregate else []
        return _Choice(condition, [condition.literal, *guards])

    def _doubt_rule(self, split: _SplitRule, choices: Sequence[_Choice]) -> tuple[DoubtTable, Rule]:
        body = _DoubtfulBody(split.certain, split.rule.kinds)
        for choice in choices:
            body.others += choice.literals
            if choice.table:
                body.add_doubtful_row(
                    choice.table, choice.condition.atom, self.relations[choice.table.relation]
                )
        bound = bound_by([*body.doubtful, *body.others])
        literals = body.literals(bound)
        head = split.rule.head
        known = tuple(position for position, arg in enumerate(head.args) if needs(arg) <= bound)
        if self._may_not_end(split.rule, choices):
            stored = {arg for atom in positive_atoms(literals) for arg in atom.args}
            known = tuple(i for i in known if head.args[i] in stored or not needs(head.args[i]))
        bounded = tuple(i for i, arg in enumerate(head.args) if i not in known and arg in body.upper_bounds)
        if len(known) == len(head.args) and head.relation in self.program.relations:
            literals.append(replace(head, negated=True))  # a row that is also sure is in no doubt
        table = DoubtTable(head.relation, known, bounded)
        doubtful_head = table.atom(head, _CAUSE, [body.upper_bounds[head.args[i]] for i in bounded])
        return table, replace(split.rule, head=doubtful_head, body=tuple(literals), kinds=body.kinds)

    def _may_not_end(self, rule: Rule, choices: Sequence[_Choice]) -> bool:
        """Say whether a recursive rule meets an unknown cell. That may be what would have stopped it.

        The cells that such a rule computes are then left unknown, or it could count on for ever.
        """
        tables = [choice.table for choice in choices if choice.table]
        if all(len(each.known) == len(self.relations[each.relation].columns) for each in tables):
            return False
        return rule.head.relation in reachable(self.program.uses, rule.uses)


class _DoubtfulBody:
    """The body of a rule for doubtful rows, while it is put together."""

    def __init__(self, certain: Iterable[Literal], kinds: Mapping[str, str]) -> None:
        self.doubtful: list[Literal] = []
        self.others = list(certain)
        self.kinds = {**kinds, _CAUSE.name: SYMBOL}
        self.upper_bounds: dict[Term, Term] = {}

    def add_doubtful_row(self, table: DoubtTable, whole: Atom, relation: Relation) -> None:
        """Meet the atom `whole` by a row of `table`. The first such row gives the cause."""
        bounds: list[Term] = []
        for position in table.bounded:
            cell, kind = whole.args[position], relation.kinds[position]
            # The guard of a negation ignores bounds, so its doubt must too, or a row would be lost.
            if whole.negated or cell == Wildcard():
                bounds.append(Wildcard())
                continue
            most = Variable(f"_#most{len(self.kinds)}")
            self.kinds[most.name] = kind
            self.upper_bounds[cell] = most
            self.others.append(Comparison("<=", cell, most, kind, whole.place))
            bounds.append(most)
        self.doubtful.append(table.atom(whole, Wildcard() if self.doubtful else _CAUSE, bounds))

    def literals(self, bound: set[str]) -> list[Literal]:
        """Return the literals that can be tested with the `bound` variables."""
        weakened = (each if needs(each) <= bound else self._with_upper_bound(each) for each in self.others)
        return [*self.doubtful, *(each for each in weakened if needs(each) <= bound)]

    def _with_upper_bound(self, literal: Literal) -> Literal:
        """Put a bound in place of an unknown cell that must be the larger side of a comparison."""
        if isinstance(literal, Comparison) and literal.op in (">", ">="):
            return replace(literal, left=self.upper_bounds.get(literal.left, literal.left))
        if isinstance(literal, Comparison) and literal.op in ("<", "<="):
            return replace(literal, right=self.upper_bounds.get(literal.right, literal.right))
        return literal


def _negated_or_aggregated(rules: Iterable[Rule]) -> Iterator[str]:
    for rule in rules:
        positive = set(map(id, positive_atoms(rule.body)))
        yield from (
            atom.relation for atom in atoms([*rule.body, *rule.head.args]) if id(atom) not in positive
        )


def _with_plain_arguments(rule: Rule) -> Rule:
    """Give each aggregate, and each computed argument of an atom, a variable and an equality of its own."""
    kinds = dict(rule.kinds)
    equalities: list[Literal] = []

    def variable_for(term: Call | Aggregate) -> Variable:
        variable = Variable(f"_#computed{len(kinds)}")
        kinds[variable.name] = term.kind
        equalities.append(Comparison("=", variable, term, term.kind, rule.place))
        return variable

    def plain(atom: Atom) -> Atom:
        return replace(atom, args=tuple(variable_for(x) if isinstance(x, Call) else x for x in atom.args))

    rule = map_rule(rule, lambda term: variable_for(term) if isinstance(term, Aggregate) else term)
    head = plain(rule.head)
    body = [plain(literal) if isinstance(literal, Atom) else literal for literal in rule.body]
    return replace(rule, head=head, body=(*body, *equalities), kinds=kinds)
