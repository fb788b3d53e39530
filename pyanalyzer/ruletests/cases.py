"""Read and run rule test cases. A case gives some facts, and whole relations that must follow from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import NOWHERE, Directive, Row, Rows
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.formats.tables.model import FactModel
from pyanalyzer.formats.tables.reader import typed_rows
from pyanalyzer.util.files import files_in, read_toml
from pyanalyzer.util.messages import printable, suggestion

_KEY_TYPES = {"claim": str, "given": dict, "expect": dict, "profile": str, "operators": str}
_TOML_TYPE_NAMES = {str: "string", dict: "table"}
_MAX_ROWS_SHOWN = 5

RuleLoader = Callable[[str, str], Program]
"""Returns the program for the name of an operator table and the name of a profile."""


@dataclass(frozen=True, eq=False)
class Case:
    """One test of the rules."""

    file: Path
    claim: str
    """What the case shows, in words."""
    program: Program
    model: Model
    """The given rows."""
    given: frozenset[str]
    """The relations that the case gives rows to."""
    expect: Mapping[str, set[Row]]
    """The expected rows of each relation, with names in place of ids."""

    def reasoner(self, solver: Solver, program: Program | None = None) -> Reasoner:
        """Return a reasoner on the given rows. `program` replaces the case's own, as a mutant does."""
        program = program or self.program
        # A case may give rows to a derived relation, so that becomes an input too.
        inputs = [Directive("input", name, options={}, place=NOWHERE) for name in self.given - program.inputs]
        program = replace(program, directives=[*program.directives, *inputs])
        given = {name: self.model.rows(name) for name in self.given}
        return Reasoner(self.model, program, solver, given=given)

    def differences(self, solver: Solver, program: Program | None = None) -> Iterator[str]:
        """Run the case, and describe how the derived rows differ from the expected ones."""
        reasoner = self.reasoner(solver, program)
        for name, rows in reasoner.derive(*self.expect).items():
            found = set(reasoner.named(self.program.relations[name], rows).rows)
            if missing := self.expect[name] - found:
                yield f"{name} lacks {_first_rows(missing)}"
            if unexpected := found - self.expect[name]:
                yield f"{name} also has {_first_rows(unexpected)}"


def read_cases(paths: Iterable[Path], load_program: RuleLoader) -> list[Case]:
    """Read the cases in these files and folders. Raises InputError if one is malformed."""
    cases: list[Case] = []
    for path in paths:
        for file in files_in(path, "**/*.toml"):
            cases += _read_file(file, load_program)
    return cases


def _first_rows(rows: set[Row]) -> str:
    shown = [str(list(row)) for row in sorted(rows)[:_MAX_ROWS_SHOWN]]
    if len(rows) > _MAX_ROWS_SHOWN:
        shown.append("...")
    return ", ".join(shown)


def _read_file(file: Path, load_program: RuleLoader) -> Iterator[Case]:
    """Read a file that is either one case or a list of `[[case]]` tables."""
    data = read_toml(file)
    is_list = data.keys() == {"case"} and isinstance(data["case"], list)
    entries = data["case"] if is_list else [data]
    for number, entry in enumerate(entries, 1):
        try:
            _check_keys(entry)
            yield _build_case(file, entry, load_program)
        except InputError as error:
            raise InputError(f"{file}, case {number}: {error}") from None


def _check_keys(entry: Any) -> None:
    no_expectation = "a case needs an [expect] table with at least one relation"
    if not isinstance(entry, dict):
        raise InputError(no_expectation)
    for key, value in entry.items():
        if key not in _KEY_TYPES:
            raise InputError(f"unknown key {printable(key)}{suggestion(key, _KEY_TYPES)}")
        if not isinstance(value, _KEY_TYPES[key]):
            raise InputError(f"{key} must be a {_TOML_TYPE_NAMES[_KEY_TYPES[key]]}")
    if not entry.get("expect"):
        raise InputError(no_expectation)


def _build_case(file: Path, entry: Mapping[str, Any], load_program: RuleLoader) -> Case:
    operators = entry.get("operators", FORMATS.default.name)
    program = load_program(operators, entry.get("profile", "default"))
    given = _parse_rows(entry.get("given", {}), program)
    model = FactModel.from_keys(given, program.relations, FORMATS.named(operators), "a rule test")
    # Every invariant must hold, unless the case expects a violation.
    expect: dict[str, set[Row]] = {name: set() for name in program.relations if name.startswith("violation_")}
    for name, rows in _parse_rows(entry["expect"], program).items():
        expect[name] = set(rows)
    return Case(
        file=file,
        claim=entry.get("claim", file.stem),
        program=program,
        model=model,
        given=frozenset(given),
        expect=expect,
    )


def _parse_rows(tables: Mapping[str, Any], program: Program) -> Mapping[str, Rows]:
    """Check rows against their declarations. A user's relation may have another name in the program."""
    renamed = {program.aliases.get(name, name): rows for name, rows in tables.items()}
    return typed_rows(renamed, program.relations)
