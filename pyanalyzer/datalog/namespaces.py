"""Keep the relations and rule ids of one file from capturing those of the files before it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pyanalyzer.datalog.syntax import (
    Atom,
    Directive,
    Literal,
    Override,
    Place,
    Relation,
    Rule,
    Statement,
    map_atoms,
)
from pyanalyzer.util.names import fresh_name


def declared_in(unit: Iterable[Statement]) -> dict[str, Relation]:
    """Return the relations that a file declares. Raises InputError if it declares one twice."""
    declared: dict[str, Relation] = {}
    for relation in unit:
        if isinstance(relation, Relation):
            first = declared.setdefault(relation.name, relation)
            if first is not relation:
                raise relation.place.error(f"{relation.name} is already declared at {first.place}")
    return declared


def renamed_literals(literals: Iterable[Literal], names: Mapping[str, str]) -> tuple[Literal, ...]:
    """Give each relation in `names` its new name, in some literals."""
    return map_atoms(literals, lambda atom: replace(atom, relation=names.get(atom.relation, atom.relation)))


def renamed(unit: Sequence[Statement], names: Mapping[str, str]) -> Sequence[Statement]:
    """Give each relation in `names` its new name, in the statements of a file."""
    if not names:
        return unit
    return [_renamed_statement(statement, names) for statement in unit]


def _renamed_statement(statement: Statement, names: Mapping[str, str]) -> Statement:
    if isinstance(statement, Rule):
        head, *body = renamed_literals([statement.head, *statement.body], names)
        assert isinstance(head, Atom)
        return replace(statement, head=head, body=tuple(body))
    if isinstance(statement, Relation) and statement.name in names:
        return replace(statement, name=names[statement.name])
    if isinstance(statement, Override) and statement.relation in names:
        return statement._replace(relation=names[statement.relation])
    if isinstance(statement, Directive) and statement.relation in names:
        options = dict(statement.options)
        if statement.action == "input":  # the file is named after what the user wrote
            options.setdefault("filename", f"{statement.relation}.facts")
        return statement._replace(relation=names[statement.relation], options=options)
    return statement


def with_unique_ids(rules: Sequence[Rule]) -> list[Rule]:
    """Give each rule an id that no other has. The rules that one `;` multiplies out to share theirs.

    A rule with no `[id]` is known by its relation and its number among that relation's rules. An id
    that an earlier file has gets the name of its own file in front, so that a new built-in rule
    breaks nobody's file. One id twice in a file is an error.
    """
    taken = {rule.id for rule in rules}
    first_use: dict[str, Place] = {}
    by_id_and_file: dict[tuple[str, str], tuple[Place, str]] = {}
    numbers = Counter[str]()

    def numbered_id(relation: str) -> str:
        while True:
            numbers[relation] += 1
            id = f"{relation}.{numbers[relation]}"
            if id not in taken:
                return id

    def written_id(rule: Rule) -> str:
        key = rule.id, rule.place.file
        if key not in by_id_and_file:
            id = rule.id
            if first_use.setdefault(id, rule.place) != rule.place:
                id = fresh_name(f"{Path(rule.place.file).stem}.{id}", taken, ".")
            by_id_and_file[key] = rule.place, id
        first, id = by_id_and_file[key]
        if first != rule.place:
            raise rule.place.error(f"the rule at {first} has the id [{rule.id}] already; choose another")
        return id

    result = []
    for rule in rules:
        if not rule.is_fact:
            id = written_id(rule) if rule.id else numbered_id(rule.head.relation)
            taken.add(id)
            if id != rule.id:
                rule = replace(rule, id=id)
        result.append(rule)
    return result
