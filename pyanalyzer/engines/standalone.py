"""Run a program that brings its own `.input` and `.output`, as the souffle command would."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pyanalyzer.datalog import strings
from pyanalyzer.datalog.program import Program, assemble, read_unit
from pyanalyzer.datalog.syntax import Directive, Rows
from pyanalyzer.datalog.tables import format_rows, input_path, layout_of, read_input
from pyanalyzer.engines.solver import Solver
from pyanalyzer.util.files import new_file, refuse_shared_outputs, refuse_to_replace


@dataclass(frozen=True)
class _FactFiles:
    """The inputs of a standalone program, read from the files that its `.input` lines name."""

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


def _output_file(directive: Directive, folder: Path | None) -> Path | None:
    """Return the file that a directive writes, or None if it writes to standard output."""
    if folder is None or directive.action != "output" or directive.options.get("IO") == "stdout":
        return None
    return folder / directive.options.get("filename", f"{directive.relation}.csv")


def run_program(path: Path, fact_folder: Path, output_folder: Path | None, solver: Solver) -> Iterator[str]:
    """Write the output files, and yield what goes to standard output: everything, with no folder."""
    sources: set[Path] = set()
    program = assemble([read_unit(path, sources)])
    sources.update(input_path(each, fact_folder) for each in program.directives if each.action == "input")
    targets = set()
    for directive in program.directives:
        if file := _output_file(directive, output_folder):
            targets.add((directive.relation, file))
    refuse_shared_outputs(file for _, file in targets)
    for _, target in targets:
        refuse_to_replace(target, sources)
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
        file = _output_file(directive, output_folder)
        if output_folder is None or file is None:
            yield f"{'-' * 15}\n{name}\n{header}{'=' * 15}\n{text}{'=' * 15}\n"
            continue
        output_folder.mkdir(parents=True, exist_ok=True)
        with new_file(file) as scratch:
            scratch.write_bytes(strings.encode(header + text if layout.headers else text))
