"""Slice a program: cut its rules and facts down to the job that answers one query.

With `a(X) :- b(X), !c(X).` and `a(X) :- c(X).`, and no rows in `c`, the slice for `a` is `a(X) :- b(X).`
and the rows of `b`. An engine's time goes mostly into facts, so an input that no remaining rule reads is
never even asked for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from operator import itemgetter
from typing import Any, Protocol

from pyanalyzer.datalog.inliner import inlined
from pyanalyzer.datalog.magic_sets import apply_magic_sets
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.pushdown import columns_read, project_rows, project_rule, select_rows
from pyanalyzer.datalog.strata import dependencies, reachable, recursive_components
from pyanalyzer.datalog.syntax import (
    Atom,
    Constant,
    Row,
    Rows,
    Rule,
    Term,
    is_name,
    map_rule,
    positive_atoms,
)
from pyanalyzer.errors import InputError


class Facts(Protocol):
    """The source of a program's input relations."""

    def rows(self, relation: str) -> Rows:
        """Return the rows of an input relation."""

    def id_of(self, kind: str, name: str) -> int:
        """Return the id that a name stands for. Raises InputError if there is none."""


@dataclass(frozen=True)
class Job:
    """The work for one run of an engine. It has ids in place of names, and no empty input or idle rule."""

    kinds: Mapping[str, tuple[str, ...]]
    """The kinds of the columns of each relation."""
    rules: Sequence[Rule]
    facts: Mapping[str, Rows]
    outputs: Sequence[str]


def relevant_rules(
    program: Program, facts: Facts, outputs: Sequence[str]
) -> tuple[list[Rule], Callable[[str], Rows]]:
    """Return the rules that can bear on `outputs`, and a function that gives a relation's stored rows."""
    rules: list[Rule] = []
    named_facts: dict[str, list[Row]] = defaultdict(list)
    for rule in program.rules_for(outputs):
        rule = with_ids(rule, facts)
        if rule.is_fact:
            named_facts[rule.head.relation].append(rule.row())
        else:
            rules.append(rule)

    @cache
    def stored(name: str) -> Rows:
        given = facts.rows(name) if name in program.inputs else ()
        stated = [*program.facts.get(name, ()), *named_facts[name]]
        return [*given, *stated] if stated else given

    @cache
    def cells(name: str, column: int) -> set[Any]:
        return set(map(itemgetter(column), stored(name)))

    def may_be_stored(atom: Atom) -> bool:
        constants = ((i, arg.value) for i, arg in enumerate(atom.args) if isinstance(arg, Constant))
        return bool(stored(atom.relation)) and all(value in cells(atom.relation, i) for i, value in constants)

    return possible_rules(rules, may_be_stored, outputs), stored


def make_job(program: Program, facts: Facts, outputs: Sequence[str]) -> Job:
    """Slice and optimise a program for the relations in `outputs`."""
    relations = program.relations
    rules, stored = relevant_rules(program, facts, outputs)
    selected = select_rows(rules, stored, outputs)

    def rows(name: str) -> Rows:
        return selected[name] if name in selected else stored(name)

    if not all(selected.values()):  # a selection has emptied a relation
        rules = possible_rules(rules, lambda atom: bool(rows(atom.relation)), outputs)

    components = recursive_components(rules)
    with_facts = {name for name in components if rows(name)}
    to_inline = {
        name: relations[name].kinds
        for name in components.keys() - with_facts
        if "inline" in relations[name].hints and not components[name]
    }
    rules = inlined(rules, to_inline)
    rules, added = apply_magic_sets(rules, relations, with_facts=with_facts, outputs=outputs, rows=rows)

    names = sorted(reachable(dependencies(rules), outputs))
    kinds = {name: added[name] if name in added else relations[name].kinds for name in names}
    given = {name: rows(name) for name in names if name not in added and rows(name)}
    if added or to_inline:
        rules = possible_rules(rules, lambda atom: atom.relation in given, outputs)
    return _drop_unread_columns(Job(kinds, rules, given, outputs))


def _drop_unread_columns(job: Job) -> Job:
    read = columns_read(job.rules, [name for name in job.facts if name not in job.outputs])
    narrowed = {name: columns for name, columns in read.items() if len(columns) < len(job.kinds[name])}
    kinds, facts = dict(job.kinds), dict(job.facts)
    for name, columns in narrowed.items():
        kinds[name] = tuple(kinds[name][i] for i in columns)
        facts[name] = project_rows(facts[name], columns)
    return Job(kinds, [project_rule(rule, narrowed) for rule in job.rules], facts, job.outputs)


def with_ids(rule: Rule, facts: Facts) -> Rule:
    """Replace each name in a rule by its id."""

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
    """Drop the rules that can never fire or that `outputs` do not need, and negations that always hold."""
    may_have_rows: set[str] = set()

    def may_hold(atom: Atom) -> bool:
        return atom.relation in may_have_rows or may_be_stored(atom)

    premises = [(rule, positive_atoms(rule.body)) for rule in rules]
    while True:
        new = {
            rule.head.relation
            for rule, needed in premises
            if rule.head.relation not in may_have_rows and all(map(may_hold, needed))
        }
        if not new:
            break
        may_have_rows |= new
    possible = []
    for rule, needed in premises:
        if all(map(may_hold, needed)):
            body = tuple(x for x in rule.body if not isinstance(x, Atom) or may_hold(x))
            possible.append(rule if len(body) == len(rule.body) else replace(rule, body=body))
    wanted = reachable(dependencies(possible), outputs)
    return [rule for rule in possible if rule.head.relation in wanted]
