"""Load a policy, and find its relations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.batch.request import table_formats
from pyanalyzer.batch.sources import RuleSources
from pyanalyzer.core.rule_text import TEXT_LABEL, RuleText, is_rule_text
from pyanalyzer.core.rulebook import is_home
from pyanalyzer.datalog.program import Program, read_unit
from pyanalyzer.datalog.syntax import Relation, Rule, Statement
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import files_in

PREFIX = "violation_"


class Policy(NamedTuple):
    """A policy, checked against the rules of the first format that has all the relations which it reads."""

    operators: str
    program: Program
    relations: dict[str, Relation]
    """Its `violation_*` relations, by the names that the user wrote."""


def load_policy(sources: Sequence[str], rules: RuleSources) -> Policy:
    """Load the `rules`, among which are the policy's `sources`. Raises InputError if it could never fail."""
    operators, program = _first_program(rules)
    relations = {name: program.relation(name) for name in _violation_names(sources)}
    if not relations:
        labels = (TEXT_LABEL if is_rule_text(each) else each for each in sources)
        raise InputError(
            f"{', '.join(labels)}: a policy needs a relation whose name starts with {PREFIX}; "
            "lint --example operators prints one"
        )
    for name, relation in relations.items():
        if relation.name not in program.uses and relation.name not in program.inputs:
            raise relation.place.error(f"{name} has no rule, so every model would pass")
    return Policy(operators, program, relations)


def _first_program(rules: RuleSources) -> tuple[str, Program]:
    errors = []
    for operators in table_formats():
        try:
            return operators, rules.program(operators)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _violation_names(sources: Sequence[str]) -> list[str]:
    """List the `violation_*` relations that some files or texts declare or have rules for, as they come."""
    names = []
    for statement in _statements(sources):
        if isinstance(statement, Relation):
            names.append(statement.name)
        elif isinstance(statement, Rule):
            names.append(statement.head.relation)
    return [name for name in dict.fromkeys(names) if name.startswith(PREFIX)]


def _statements(sources: Sequence[str]) -> Iterator[Statement]:
    seen: set[Path] = set()
    for source in sources:
        if is_rule_text(source):
            yield from RuleText(source, TEXT_LABEL).statements(seen)
        elif not is_home(Path(source)):
            for file in files_in(Path(source), "*.dl"):
                yield from read_unit(file, seen)
