"""A rule test: some facts, and the whole relations that must follow from them."""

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

_KEYS = {"claim": str, "given": dict, "expect": dict, "profile": str, "operators": str}
_MOST_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Case:
    file: Path
    claim: str
    program: Program
    model: Model
    given: frozenset[str]
    expect: Mapping[str, set[Row]]

    def reasoner(self, solver: Solver, program: Program | None = None) -> Reasoner:
        """A case may give rows to any relation, even a derived one."""
        program = program or self.program
        inputs = [Directive("input", name, {}, NOWHERE) for name in self.given - program.inputs]
        program = replace(program, directives=[*program.directives, *inputs])
        return Reasoner(self.model, program, solver, {name: self.model.rows(name) for name in self.given})

    def differences(self, solver: Solver, program: Program | None = None) -> Iterator[str]:
        reasoner = self.reasoner(solver, program)
        for name, rows in reasoner.derive(*self.expect).items():
            found = set(reasoner.named(self.program.relations[name], rows).rows)
            for word, extra in (
                ("lacks", self.expect[name] - found),
                ("also has", found - self.expect[name]),
            ):
                if extra:
                    more = ", ..." if len(extra) > _MOST_SHOWN else ""
                    shown = ", ".join(str(list(row)) for row in sorted(extra)[:_MOST_SHOWN])
                    yield f"{name} {word} {shown}{more}"


def read_cases(paths: Iterable[Path], rules_for: Callable[[str, str], Program]) -> list[Case]:
    """A file is one case, or a list of `[[case]]`. `rules_for` takes an operator table and a profile."""
    cases = []
    for file in (file for path in paths for file in files_in(path, "**/*.toml")):
        data = read_toml(file)
        listed = data["case"] if data.keys() == {"case"} and isinstance(data["case"], list) else [data]
        for number, entry in enumerate(listed, 1):
            _check_keys(entry, f"{file}, case {number}")
            try:
                program = rules_for(
                    entry.get("operators", FORMATS.default.name), entry.get("profile", "default")
                )
                cases.append(_case(file, entry, program))
            except InputError as error:
                raise InputError(f"{file}, case {number}: {error}") from None
    return cases


def _check_keys(entry: Any, where: str) -> None:
    for key, value in entry.items() if isinstance(entry, dict) else ():
        if key not in _KEYS:
            raise InputError(f"{where}: unknown key {printable(key)}{suggestion(key, _KEYS)}")
        if not isinstance(value, _KEYS[key]):
            raise InputError(f"{where}: {key} must be a {'table' if _KEYS[key] is dict else 'string'}")
    if not isinstance(entry, dict) or not entry.get("expect"):
        raise InputError(f"{where}: a case needs an [expect] table with at least one relation")


def _case(file: Path, entry: Mapping[str, Any], program: Program) -> Case:
    relations = program.relations

    def rows_of(table: str) -> dict[str, Rows]:
        written = entry.get(table, {})
        return dict(
            typed_rows({program.aliases.get(name, name): written[name] for name in written}, relations)
        )

    given = rows_of("given")
    model = FactModel.from_keys(
        given, relations, FORMATS.named(entry.get("operators", FORMATS.default.name)), "a rule test"
    )
    expect: dict[str, set[Row]] = {name: set() for name in relations if name.startswith("violation_")}
    expect |= {name: set(rows) for name, rows in rows_of("expect").items()}
    return Case(file, entry.get("claim", file.stem), program, model, frozenset(given), expect)
