"""List the files that a request reads, so that no output replaces one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from pyanalyzer.core.rulebook import HOME, rule_files
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.tables import input_path


def files_of_program(program: Program) -> set[Path]:
    """List the files that hold a program's rules, and those that its `.input` lines name."""
    return {path.absolute() for path in _paths_in(program)}


@lru_cache(maxsize=4)
def _paths_in(program: Program) -> set[Path]:
    """List those files by paths that may be relative. This is cached, since every save asks for it."""
    files = set()
    for file in rule_files(program):
        files.add(HOME / file if _is_built_in(file) else file)
    for source, directives in groupby(program.directives, key=lambda each: each.place.file):
        file = Path(source)
        if _is_built_in(file):  # the rows of its `.input` lines come from the model, not from files
            continue
        for directive in directives:
            if directive.action == "input":
                files.add(input_path(directive, file.parent))
    return files


def _is_built_in(file: Path) -> bool:
    """Say whether a rule file ships with pyanalyzer. The paths of those are relative to HOME."""
    return file.parts[:1] in (("facts",), ("logic",)) and (HOME / file).is_file()


def files_of_functions(sources: Iterable[object]) -> set[Path]:
    """List the files among the sources of inference functions: paths, and modules that have one."""
    files = set()
    for source in sources:
        path = source if isinstance(source, str | os.PathLike) else getattr(source, "__file__", None)
        if path:
            files.add(Path(path).absolute())
    return files
