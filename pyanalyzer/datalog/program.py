"""A checked program, assembled from files of which each may override those before it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pyanalyzer.datalog.checker import check_rule
from pyanalyzer.datalog.namespaces import declared_in, renamed, with_unique_ids
from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.printer import signature
from pyanalyzer.datalog.strata import check_stratified, dependencies, reachable
from pyanalyzer.datalog.syntax import (
    Aggregate,
    Call,
    Directive,
    Include,
    Override,
    Relation,
    Row,
    Rule,
    Statement,
    Term,
    TypeDeclaration,
    map_rule,
)
from pyanalyzer.datalog.types import Types
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import MOST_NESTING, read_text
from pyanalyzer.util.messages import suggestion
from pyanalyzer.util.names import fresh_name


@dataclass(frozen=True, eq=False)
class Program:
    """The declarations, rules and directives of a program that has passed its checks."""

    types: Types
    relations: Mapping[str, Relation] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    directives: Sequence[Directive] = ()
    yielding: frozenset[str] = frozenset()
    """The built-in relations whose names a user may take for relations of their own."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """For each name so taken, what the user's relation is called in this program."""

    @cached_property
    def inputs(self) -> frozenset[str]:
        """The relations that have an `.input` directive."""
        return frozenset(each.relation for each in self.directives if each.action == "input")

    @cached_property
    def uses(self) -> dict[str, set[str]]:
        """For each relation with rules or facts, the relations that those read."""
        return dependencies(self.rules)

    @cached_property
    def derived(self) -> frozenset[str]:
        """The relations that have a rule other than a fact."""
        return frozenset(rule.head.relation for rule in self.rules if not rule.is_fact)

    @cached_property
    def facts(self) -> dict[str, list[Row]]:
        """The rows that the program itself states, other than those with a name in them."""
        rows: dict[str, list[Row]] = {}
        for rule in self.rules:
            if rule.is_fact and not rule.has_names:
                rows.setdefault(rule.head.relation, []).append(rule.row())
        return rows

    def rules_for(self, wanted: Iterable[str]) -> list[Rule]:
        """Return the rules that the `wanted` relations depend on, except those listed in `facts`."""
        needed = reachable(self.uses, wanted)
        return [
            rule
            for rule in self.rules
            if rule.head.relation in needed and (rule.has_names or not rule.is_fact)
        ]

    def relation(self, name: str) -> Relation:
        """Return the relation that a user means by `name`. Raises InputError if there is none."""
        name = self.aliases.get(name, name)
        if name not in self.relations:
            raise InputError(f"unknown relation {name}{suggestion(name, self.relations)}")
        return self.relations[name]

    def compacted(self) -> Program:
        """Return the same program in a form that is faster to unpickle and to start a query on."""
        terms: dict[Term, Term] = {}

        def shared(term: Term) -> Term:
            # Equal aggregates can differ in the places of their atoms.
            return term if isinstance(term, Aggregate | Call) else terms.setdefault(term, term)

        program = replace(self, rules=[map_rule(rule, shared) for rule in self.rules])
        vars(program).update(facts=self.facts, uses=self.uses)  # where `cached_property` looks for them
        return program

    def extended(self, relations: Iterable[Relation], rules: Iterable[Rule]) -> Program:
        """Return this program with more relations and rules, which must already be checked."""
        added = {relation.name: relation for relation in relations}
        return replace(self, relations={**self.relations, **added}, rules=(*self.rules, *rules))


def read_unit(path: Path, seen: set[Path], shown: str | None = None) -> list[Statement]:
    """Parse a file and those that it includes. Files in `seen` are skipped, and the others join it."""
    return list(_expand(path, shown or str(path), seen, ()))


def _expand(path: Path, shown: str, seen: set[Path], including: tuple[Path, ...]) -> Iterator[Statement]:
    """Yield a file's statements with its includes expanded. `shown` is its name in messages."""
    # Unlike those of pathlib, these functions of os.path raise nothing for a loop of links or a long name.
    if (real := Path(os.path.realpath(path))) in seen:
        return
    seen.add(real)
    including += (real,)
    for statement in parse_program(read_text(path), shown):
        if not isinstance(statement, Include):
            yield statement
            continue
        target = path.parent / statement.path
        if not os.path.isfile(target):  # noqa: PTH113
            raise statement.place.error(f"cannot find the included file {target}")
        if target.resolve() in including:
            raise statement.place.error(f"{target} includes itself")
        if len(including) > MOST_NESTING:
            raise statement.place.error(f"includes are nested more than {MOST_NESTING} deep")
        yield from _expand(target, str(Path(shown).parent / statement.path), seen, including)


def assemble(
    units: Iterable[Sequence[Statement]],
    named: Mapping[str, str] | None = None,
    base: Program | None = None,
    built_in: Sequence[Statement] = (),
) -> Program:
    """Join and check the units, on top of `base`. A unit is a file with all that it includes.

    `.override` drops what earlier units said of a relation; without it, a second declaration is an error.
    The `built_in` statements come last, and mean the built-in relations whatever the units declare.
    """
    base = base or Program(Types((), named or {}))
    relations, rules, directives = dict(base.relations), list(base.rules), list(base.directives)
    declared_types, aliases = list(base.types.declarations), dict(base.aliases)

    def add(unit: Sequence[Statement]) -> None:
        replaced = _overridden(unit, relations)
        relations.update(declared_in(unit))
        rules[:] = [rule for rule in rules if rule.head.relation not in replaced]
        rules.extend(each for each in unit if isinstance(each, Rule))
        directives[:] = [each for each in directives if each.relation not in replaced]
        directives.extend(each for each in unit if isinstance(each, Directive))
        declared_types.extend(each for each in unit if isinstance(each, TypeDeclaration))

    for unit in units:
        declared = declared_in(unit)
        overridden = {each.relation for each in unit if isinstance(each, Override)}
        for name in sorted((declared.keys() & base.yielding) - overridden - aliases.keys()):
            aliases[name] = fresh_name(f"{name}_user", {*relations, *declared})
        add(renamed(unit, aliases))
    add(built_in)
    types = Types(declared_types, base.types.named)
    relations = {name: _with_kinds(relation, types) for name, relation in relations.items()}
    for name, old in base.relations.items():
        new = relations[name]
        if new.kinds != old.kinds:
            raise new.place.error(
                f"this replaces {signature(old)} of {old.place}, so it needs the same columns"
            )
    for directive in directives:
        if directive.relation not in relations:
            near = suggestion(directive.relation, relations)
            raise directive.place.error(f"unknown relation {directive.relation}{near}")
    already_checked = set(map(id, base.rules))
    checked = [rule if id(rule) in already_checked else check_rule(rule, relations, types) for rule in rules]
    checked = with_unique_ids(checked)
    check_stratified([rule for rule in checked if not rule.is_fact])
    return Program(types, relations, checked, directives, base.yielding, aliases)


def _overridden(unit: Sequence[Statement], earlier: Mapping[str, Relation]) -> set[str]:
    """Return the relations that a unit overrides. Raises InputError if it only declares one again."""
    names = set()
    for each in unit:
        if isinstance(each, Override):
            if each.relation not in earlier:
                near = suggestion(each.relation, earlier)
                raise each.place.error(f"no earlier file declares {each.relation}{near}")
            names.add(each.relation)
    for name, relation in declared_in(unit).items():
        if name in earlier and name not in names:
            raise relation.place.error(
                f"{name} is already declared at {earlier[name].place}; give your relation another name, "
                f"or write `.override {name}` to replace that one"
            )
    return names


def _with_kinds(relation: Relation, types: Types) -> Relation:
    """Check the columns of a relation, and fill in their kinds."""
    names = Counter(column.name for column in relation.columns)
    if twice := [name for name, number in names.items() if number > 1]:
        raise relation.place.error(f"{relation.name} has two columns called {twice[0]}")
    columns = tuple(each._replace(kind=types.kind(each.type, relation.place)) for each in relation.columns)
    return replace(relation, columns=columns)
