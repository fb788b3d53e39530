"""Slice a program: cut its rules and facts down to the job that answers one query.

With `a(X) :- b(X), !c(X).` and `a(X) :- c(X).`, and no rows in `c`, the slice for `a` is `a(X) :- b(X).`
and the rows of `b`. An engine's time goes mostly into facts, so an input that no remaining rule reads is
never even asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pyanalyzer.datalog.estimates import Cardinality, Constants
from pyanalyzer.datalog.inliner import inlined
from pyanalyzer.datalog.magic_sets import apply_magic_sets
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.pushdown import RowFilter, columns_read, project_rows, project_rule, row_filters
from pyanalyzer.datalog.stored_rows import Facts, StoredRows
from pyanalyzer.datalog.strata import dependencies, reachable, recursive_components
from pyanalyzer.datalog.syntax import Atom, Constant, Rows, Rule, positive_atoms
from pyanalyzer.util.replay import ReplayCache


@dataclass(frozen=True)
class Job:
    """The work for one run of an engine. It has ids in place of names, and no empty input or idle rule."""

    kinds: Mapping[str, tuple[str, ...]]
    """The kinds of the columns of each relation."""
    rules: Sequence[Rule]
    facts: Mapping[str, Rows]
    outputs: Sequence[str]


class _Slice(NamedTuple):
    """A job without its rows. It serves every model for which slicing would decide the same."""

    kinds: Mapping[str, tuple[str, ...]]
    rules: Sequence[Rule]
    inputs: Mapping[str, RowFilter]
    """The relations that have stored rows, each with its filter, which may be empty."""
    columns: Mapping[str, Sequence[int]]
    """The columns to keep, of the inputs that lose some."""


@dataclass(frozen=True)
class _Query:
    """What is known of some outputs of one program before any model is seen, and their slices so far."""

    rules: Sequence[Rule]
    rules_with_names: list[Rule]
    slices: ReplayCache[_Slice] = field(default_factory=ReplayCache)


_queries: WeakKeyDictionary[Program, dict[frozenset[str], _Query]] = WeakKeyDictionary()


def _query(program: Program, outputs: Sequence[str]) -> _Query:
    known, key = _queries.setdefault(program, {}), frozenset(outputs)
    if key not in known:
        rules = program.rules_for(outputs)
        known[key] = _Query(rules, [rule for rule in rules if rule.has_names])
    return known[key]


def relevant_rules(
    program: Program, facts: Facts, outputs: Sequence[str]
) -> tuple[list[Rule], Callable[[str], Rows]]:
    """Return the rules that can bear on `outputs`, and a function that gives a relation's stored rows."""
    query = _query(program, outputs)
    stored = StoredRows(program, facts, query.rules_with_names)
    return _relevant_rules(query, stored, outputs), stored.rows


def make_job(program: Program, facts: Facts, outputs: Sequence[str]) -> Job:
    """Slice and optimise a program for the relations in `outputs`."""
    query = _query(program, outputs)
    stored = StoredRows(program, facts, query.rules_with_names)
    sliced = query.slices.result(stored, lambda asked: _slice(program, asked, outputs))
    given = {name: stored.rows(name, row_filter) for name, row_filter in sliced.inputs.items()}
    for name, columns in sliced.columns.items():
        given[name] = project_rows(given[name], columns)
    return Job(sliced.kinds, sliced.rules, given, outputs)


def _relevant_rules(query: _Query, stored: StoredRows, outputs: Sequence[str]) -> list[Rule]:
    resolved = iter(stored.rules_with_ids())
    rules = [next(resolved) if rule.has_names else rule for rule in query.rules]

    def may_be_stored(atom: Atom) -> bool:
        constants = ((i, arg.value) for i, arg in enumerate(atom.args) if isinstance(arg, Constant))
        name = atom.relation
        return stored.has_rows(name) and all(stored.has_cell(name, i, value) for i, value in constants)

    rules = _unrefuted([rule for rule in rules if not rule.is_fact], may_be_stored)
    return possible_rules(rules, may_be_stored, outputs)


def _unrefuted(rules: Sequence[Rule], is_stored: Callable[[Atom], bool]) -> list[Rule]:
    """Drop each rule that negates a stored fact with no columns, such as `!is_sorted()`."""

    def is_refuted(literal: object) -> bool:
        return isinstance(literal, Atom) and literal.negated and not literal.args and is_stored(literal)

    return [rule for rule in rules if not any(map(is_refuted, rule.body))]


def _slice(program: Program, stored: StoredRows, outputs: Sequence[str]) -> _Slice:
    """Work out a slice. It asks `stored` about the rows but never for them, so that it can be reused."""
    relations = program.relations
    rules = _relevant_rules(_query(program, outputs), stored, outputs)
    filters = row_filters(rules, outputs)

    def has_rows(name: str) -> bool:
        return stored.has_rows(name, filters.get(name, ()))

    def count_rows(name: str, constants: Constants) -> Cardinality:
        return stored.cardinality(name, filters.get(name, ()), constants)

    if not all(map(has_rows, filters)):  # a filter has emptied a relation
        rules = possible_rules(rules, lambda atom: has_rows(atom.relation), outputs)

    components = recursive_components(rules)
    with_facts = set(filter(has_rows, components))
    to_inline = {
        name: relations[name].kinds
        for name in components.keys() - with_facts
        if "inline" in relations[name].hints and not components[name]
    }
    rules = inlined(rules, to_inline)
    rules, added = apply_magic_sets(
        rules, relations, with_facts=with_facts, outputs=outputs, count_rows=count_rows
    )

    names = sorted(reachable(dependencies(rules), outputs))
    kinds = {name: added[name] if name in added else relations[name].kinds for name in names}
    inputs = {name: filters.get(name, ()) for name in names if name not in added and has_rows(name)}
    if added or to_inline:
        rules = possible_rules(rules, lambda atom: atom.relation in inputs, outputs)

    read = columns_read(rules, [name for name in inputs if name not in outputs])
    narrowed = {name: columns for name, columns in read.items() if len(columns) < len(kinds[name])}
    for name, columns in narrowed.items():
        kinds[name] = tuple(kinds[name][i] for i in columns)
    rules = [rule if rule.uses.isdisjoint(narrowed) else project_rule(rule, narrowed) for rule in rules]
    return _Slice(kinds, rules, inputs, narrowed)


def possible_rules(
    rules: Sequence[Rule], may_be_stored: Callable[[Atom], bool], outputs: Sequence[str]
) -> list[Rule]:
    """Drop the rules that can never fire or that `outputs` do not need, and negations that always hold."""
    may_have_rows: set[str] = set()
    is_stored: dict[int, bool] = {}  # by the id of the atom, since each pass asks again

    def may_hold(atom: Atom) -> bool:
        if atom.relation in may_have_rows:
            return True
        if id(atom) not in is_stored:
            is_stored[id(atom)] = may_be_stored(atom)
        return is_stored[id(atom)]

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
