"""Cut a program and its facts down to what one question needs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from operator import itemgetter
from typing import Any, Protocol

from pyanalyzer.datalog.inliner import inlined
from pyanalyzer.datalog.magic_sets import on_demand
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import dependencies, reachable, recursive_groups
from pyanalyzer.datalog.syntax import (
    Aggregate,
    Atom,
    Constant,
    Literal,
    Row,
    Rows,
    Rule,
    Term,
    Variable,
    Wildcard,
    atoms,
    is_name,
    map_atoms,
    map_rule,
    positive_atoms,
    variables,
    walk,
)
from pyanalyzer.errors import InputError


class Facts(Protocol):
    def rows(self, relation: str) -> Rows:
        """The rows of an input relation. Asked only for those that are needed."""

    def id_of(self, kind: str, name: str) -> int:
        """The id that a name stands for. Raises InputError if there is none."""


@dataclass(frozen=True)
class Job:
    """All that an engine needs: no names, no empty inputs, and no rule that cannot matter."""

    kinds: Mapping[str, tuple[str, ...]]
    rules: Sequence[Rule]
    facts: Mapping[str, Rows]
    outputs: Sequence[str]


def relevant_rules(
    program: Program, facts: Facts, outputs: Sequence[str]
) -> tuple[list[Rule], Callable[[str], Rows]]:
    """The rules that can matter to `outputs` on these facts, and the stored rows of any relation."""
    rules: list[Rule] = []
    written: dict[str, list[Row]] = defaultdict(list)
    for rule in program.rules_for(outputs):
        rule = with_ids(rule, facts)
        if rule.is_fact:
            written[rule.head.relation].append(rule.row())
        else:
            rules.append(rule)

    @cache
    def stored(name: str) -> Rows:
        given = facts.rows(name) if name in program.inputs else ()
        stated = [*program.facts.get(name, ()), *written[name]]
        return [*given, *stated] if stated else given

    @cache
    def cells(name: str, column: int) -> set[Any]:
        return set(map(itemgetter(column), stored(name)))

    def may_be_stored(atom: Atom) -> bool:
        constants = ((i, arg.value) for i, arg in enumerate(atom.args) if isinstance(arg, Constant))
        return bool(stored(atom.relation)) and all(value in cells(atom.relation, i) for i, value in constants)

    return possible_rules(rules, may_be_stored, outputs), stored


def make_job(program: Program, facts: Facts, outputs: Sequence[str]) -> Job:
    rules, stored = relevant_rules(program, facts, outputs)
    selected = _selected(rules, stored, outputs)

    def rows(name: str) -> Rows:
        return selected[name] if name in selected else stored(name)

    if not all(selected.values()):
        rules = possible_rules(rules, lambda atom: bool(rows(atom.relation)), outputs)
    relations, groups = program.relations, recursive_groups(rules)
    mixed = {name for name in groups if rows(name)}
    inline = {
        name for name in groups.keys() - mixed if "inline" in relations[name].hints and not groups[name]
    }
    rules = inlined(rules, {name: relations[name].kinds for name in inline})
    rules, added = on_demand(rules, relations, mixed, outputs, rows)
    names = sorted(reachable(dependencies(rules), outputs))
    kinds = {name: added[name] if name in added else relations[name].kinds for name in names}
    given = {name: rows(name) for name in names if name not in added and rows(name)}
    rules = possible_rules(rules, lambda atom: atom.relation in given, outputs) if added or inline else rules
    return _projected(Job(kinds, rules, given, outputs))


def with_ids(rule: Rule, facts: Facts) -> Rule:
    """`rule` with the id in place of each name."""

    def resolve(term: Term) -> Term:
        if isinstance(term, Constant) and is_name(term):
            return Constant(facts.id_of(term.kind, str(term.value)), term.kind)
        return term

    try:
        return map_rule(rule, resolve) if rule.has_names else rule
    except InputError as error:
        raise rule.place.error(str(error)) from None


def possible_rules(
    rules: Sequence[Rule], may_be_stored: Callable[[Atom], bool], outputs: Sequence[str]
) -> list[Rule]:
    """Without the rules that need a row which cannot exist, and the negations of such rows."""
    filled: set[str] = set()

    def may_hold(atom: Atom) -> bool:
        return atom.relation in filled or may_be_stored(atom)

    required = [positive_atoms(rule.body) for rule in rules]
    while new := {
        rule.head.relation
        for rule, needed in zip(rules, required, strict=True)
        if rule.head.relation not in filled and all(map(may_hold, needed))
    }:
        filled |= new
    kept = [
        rule if len(body) == len(rule.body) else replace(rule, body=body)
        for rule, needed in zip(rules, required, strict=True)
        if all(map(may_hold, needed))
        for body in [tuple(x for x in rule.body if not isinstance(x, Atom) or may_hold(x))]
    ]
    wanted = reachable(dependencies(kept), outputs)
    return [rule for rule in kept if rule.head.relation in wanted]


def _conjunctions(rule: Rule) -> Iterator[Sequence[Literal]]:
    yield rule.body
    yield from (item.body for item in walk([rule.head, *rule.body]) if isinstance(item, Aggregate))


Test = tuple[int, frozenset[Any], bool]


def _selected(rules: Sequence[Rule], rows: Callable[[str], Rows], outputs: Sequence[str]) -> dict[str, Rows]:
    """The rows that some use can see, for stored relations whose every use restricts a column."""
    derived = {rule.head.relation for rule in rules}
    uses: dict[str, list[list[Test]]] = defaultdict(list)
    for body in (body for rule in rules for body in _conjunctions(rule)):
        stored = [x for x in body if isinstance(x, Atom) and x.relation not in derived]
        lists = [atom for atom in stored if len(atom.args) == 1 and isinstance(atom.args[0], Variable)]
        for atom in stored:
            uses[atom.relation].append(list(_tests(atom, lists, rows)))
    selected: dict[str, Rows] = {}
    for name, alternatives in uses.items():
        if name not in outputs and all(alternatives):
            seen: dict[Row, None] = {}
            for tests in set(map(tuple, alternatives)):
                passing = rows(name)
                for column, values, inside in tests:
                    passing = [row for row in passing if (row[column] in values) is inside]
                seen.update(dict.fromkeys(passing))
            selected[name] = list(seen)
    return selected


def _tests(atom: Atom, lists: Sequence[Atom], rows: Callable[[str], Rows]) -> Iterator[Test]:
    for column, arg in enumerate(atom.args):
        if isinstance(arg, Constant):
            yield column, frozenset([arg.value]), True
        # Lists do not filter each other: two negated ones would lose the rows that they share.
        elif len(atom.args) > 1 and not atom.negated:
            for other in lists:
                if other.args[0] == arg:
                    yield column, frozenset(value for (value,) in rows(other.relation)), not other.negated


def _projected(job: Job) -> Job:
    """Without the columns of stored relations that no rule reads."""
    read: dict[str, set[int]] = {name: set() for name in job.facts if name not in job.outputs}
    for rule in job.rules:
        read.pop(rule.head.relation, None)
        occurrences = Counter(variables([rule.head, *rule.body]))
        plain = {id(literal) for literal in rule.body}
        for atom in atoms([*rule.body, *rule.head.args]):
            for column, arg in enumerate(atom.args if atom.relation in read else ()):
                # Inside an aggregate, a variable that stands once still tells rows apart.
                is_alone = isinstance(arg, Variable) and occurrences[arg.name] == 1 and id(atom) in plain
                if not is_alone and not isinstance(arg, Wildcard):
                    read[atom.relation].add(column)
    kept = {name: sorted(columns) for name, columns in read.items() if len(columns) < len(job.kinds[name])}

    def narrow(atom: Atom) -> Atom:
        columns = kept.get(atom.relation)
        return atom if columns is None else replace(atom, args=tuple(atom.args[i] for i in columns))

    def narrow_rule(rule: Rule) -> Rule:
        head, *body = map_atoms([rule.head, *rule.body], narrow)
        assert isinstance(head, Atom)
        return replace(rule, head=head, body=tuple(body))

    return Job(
        {**job.kinds, **{name: tuple(job.kinds[name][i] for i in kept[name]) for name in kept}},
        [narrow_rule(rule) for rule in job.rules],
        {**job.facts, **{name: project(job.facts[name], columns) for name, columns in kept.items()}},
        job.outputs,
    )


def project(rows: Rows, columns: Sequence[int]) -> Rows:
    if len(columns) > 1:
        return list(map(itemgetter(*columns), rows))
    return list(zip(dict.fromkeys(map(itemgetter(*columns), rows)))) if columns else [()]
