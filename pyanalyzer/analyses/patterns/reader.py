"""Find the patterns that a user names, and read them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.patterns.library import files_of
from pyanalyzer.core.format import Format, FormatRegistry
from pyanalyzer.core.pattern import Pattern
from pyanalyzer.core.rulebook import HOME
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import read_bytes, refuse_lfs_pointer, uncompressed_name


@dataclass(frozen=True, eq=False)
class LoadedPattern:
    """A pattern, with the file of its conditions if it has one."""

    pattern: Pattern
    conditions: Path | None = None
    shown: str = field(default="")
    """What messages call that file."""
    path: Path | None = None
    """The pattern's own file."""

    @property
    def is_built_in(self) -> bool:
        return self.conditions is not None and self.conditions.is_relative_to(HOME / "facts")


def read_patterns(
    sources: Iterable[Any], formats: FormatRegistry, operators: str, rules: Sequence[Any] = ()
) -> list[LoadedPattern]:
    """Each source is a name from the library, "all", a file, a folder or a model in memory."""
    found: dict[str, LoadedPattern] = {}
    for each in (each for source in sources for each in _read(source, formats, operators, rules)):
        name, source = each.pattern.name, each.pattern.source
        if (first := found.setdefault(name, each)) is not each:
            raise InputError(f"{first.pattern.source} and {source} are both called {name}; rename one")
    if not found:
        raise InputError("name a pattern: a file, a folder, one from the library, or all")
    return list(found.values())


def _read(source: Any, formats: FormatRegistry, operators: str, rules: Sequence[Any]) -> list[LoadedPattern]:
    if isinstance(source, str | PathLike):
        return [_read_file(path, formats, operators) for path in files_of(source, formats, operators, rules)]
    label = f"the {type(source).__name__}"
    return [LoadedPattern(_parsed(_format_of(source, label, formats, operators), source, "", label))]


def _read_file(path: Path, formats: FormatRegistry, operators: str) -> LoadedPattern:
    refuse_lfs_pointer(path)
    if not (content := read_bytes(path)):
        raise InputError(f"{path} is empty")
    format = _format_of(path, str(path), formats, operators)
    beside = uncompressed_name(path).with_suffix(".dl")
    return _from_file(format, path.absolute(), _shown(path), content, beside.is_file())


def _format_of(source: object, label: str, formats: FormatRegistry, operators: str) -> Format:
    """Return the format of a pattern, which must be that of the model's operators."""
    format = formats.format_of(source)
    if format is None or not format.has_patterns:
        kinds = ", ".join(kind for each in formats if each.has_patterns for kind in each.objects)
        raise InputError(f"cannot take a {type(source).__name__} as a pattern; give a name, a path, {kinds}")
    if format.name != operators:
        raise InputError(f"{label} is a pattern for {format.title}, which the model is not")
    return format


def _shown(path: Path) -> str:
    return path.relative_to(HOME).as_posix() if path.is_relative_to(HOME / "facts") else str(path)


@lru_cache(maxsize=256)
def _from_file(format: Format, path: Path, shown: str, content: bytes, has_conditions: bool) -> LoadedPattern:
    """Read a pattern's file. `content` tells the cache when it has changed."""
    plain = uncompressed_name(path)
    pattern = _parsed(format, path, plain.stem, shown)
    conditions = str(uncompressed_name(Path(shown)).with_suffix(".dl"))
    return LoadedPattern(pattern, plain.with_suffix(".dl") if has_conditions else None, conditions, path)


def _parsed(format: Format, source: Any, name: str, label: str) -> Pattern:
    try:
        pattern = format.read_pattern(source, name, label)
        return replace(pattern, name=word(pattern.name) or "pattern").checked()
    except InputError as error:
        raise InputError(f"{label} is no usable pattern: {error}") from None


def word(name: str) -> str:
    """What can stand in the name of a relation or a variable."""
    return re.sub("[^A-Za-z0-9]+", "_", name).strip("_")
