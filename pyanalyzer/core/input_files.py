"""List the files that a request reads, so that no output replaces one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from pyanalyzer.core.rulebook import HOME, rule_files
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.tables import input_path


def files_of_program(program: Program) -> set[Path]:
    """List the files that hold a program's rules, and those that its `.input` lines name."""
    named = rule_files(program)
    files = {file for file in named if not _is_built_in(file)}
    built_in = {HOME / file for file in named - files}
    for place, directives in groupby(program.directives, key=lambda each: each.place.file):
        if not _is_built_in(file := Path(place)):
            files.update(input_path(each, file.parent) for each in directives if each.action == "input")
    return built_in | {file.absolute() for file in files}


def _is_built_in(file: Path) -> bool:
    """Our own rule files are named from HOME, and the model gives the rows of their `.input` lines."""
    return file.parts[:1] in (("facts",), ("logic",)) and (HOME / file).is_file()


def files_of_functions(sources: Iterable[object]) -> set[Path]:
    """List the files among the sources of inference functions: paths, and modules that have one."""
    paths = (x if isinstance(x, str | os.PathLike) else getattr(x, "__file__", None) for x in sources)
    return {Path(path).absolute() for path in paths if path}
