"""Load a policy, and find its relations."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from pyanalyzer.batch.request import table_formats
from pyanalyzer.batch.sources import RuleSources
from pyanalyzer.core.rulebook import is_home
from pyanalyzer.datalog.program import Program, read_unit
from pyanalyzer.datalog.syntax import Relation, Rule
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import files_in

PREFIX = "violation_"


class Policy(NamedTuple):
    """A policy, checked against the rules of the first format that has all the relations which it reads."""

    operators: str
    program: Program
    relations: dict[str, Relation]
    """Its `violation_*` relations, by the names that the user wrote."""


def load_policy(files: tuple[str, ...], rules: RuleSources) -> Policy:
    """Load the `rules`, among which are the policy's `files`. Raises InputError if it could never fail."""
    operators, program = _first_program(rules)
    relations = {name: program.relation(name) for name in _violation_names(files)}
    if not relations:
        raise InputError(
            f"{', '.join(files)}: a policy needs a relation whose name starts with {PREFIX}; "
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


def _violation_names(paths: tuple[str, ...]) -> list[str]:
    """List the `violation_*` relations that some files declare or have rules for, as they come."""
    seen: set[Path] = set()
    names = []
    for path in map(Path, paths):
        if is_home(path):
            continue
        for file in files_in(path, "*.dl"):
            for statement in read_unit(file, seen):
                if isinstance(statement, Relation):
                    names.append(statement.name)
                elif isinstance(statement, Rule):
                    names.append(statement.head.relation)
    return [name for name in dict.fromkeys(names) if name.startswith(PREFIX)]
