"""Run a program that brings its own `.input` and `.output`, as the souffle command would."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pyanalyzer.datalog import strings
from pyanalyzer.datalog.program import Program, assemble, read_unit
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.datalog.tables import format_rows, layout_of, read_input
from pyanalyzer.engines.solving import Solver
from pyanalyzer.files import new_file


@dataclass(frozen=True)
class _FactFiles:
    program: Program
    folder: Path

    def rows(self, relation: str) -> Rows:
        return [
            row
            for directive in self.program.directives
            if directive.action == "input" and directive.relation == relation
            for row in read_input(directive, self.program.relations[relation], self.folder)
        ]

    def id_of(self, kind: str, name: str) -> int:
        raise AssertionError("a standalone program has no named types")


def run_program(path: Path, fact_folder: Path, output_folder: Path | None, solver: Solver) -> Iterator[str]:
    """Write the output files, and yield what goes to standard output: everything, with no folder."""
    program = assemble([read_unit(path, set())])
    wanted = [
        (directive, layout_of(directive)) for directive in program.directives if directive.action != "input"
    ]
    names = list(dict.fromkeys(directive.relation for directive, _ in wanted))
    results = solver.solve(program, _FactFiles(program, fact_folder), names)
    for directive, layout in wanted:
        name, columns = directive.relation, program.relations[directive.relation].columns
        if directive.action == "printsize":
            yield f"{name}\t{len(results[name])}\n"
            continue
        header = layout.delimiter.join(column.name for column in columns) + "\n"
        text = format_rows(sorted(results[name]), len(columns), layout)
        if output_folder is None or directive.options.get("IO") == "stdout":
            yield f"{'-' * 15}\n{name}\n{header}{'=' * 15}\n{text}{'=' * 15}\n"
            continue
        output_folder.mkdir(parents=True, exist_ok=True)
        with new_file(output_folder / directive.options.get("filename", f"{name}.csv")) as scratch:
            scratch.write_bytes(strings.encode(header * layout.headers + text))
