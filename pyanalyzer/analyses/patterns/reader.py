"""Read the patterns that a user names, each through its format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.patterns.library import files_among, library_of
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
    conditions_label: str = ""
    """What messages call the file of conditions."""
    path: Path | None = None
    """The pattern's own file."""
    is_named: bool = False
    """Whether the user singled it out, rather than taking it with the whole library."""

    @property
    def is_built_in(self) -> bool:
        """Whether it has conditions, and those come from the built-in library."""
        return self.conditions is not None and self.conditions.is_relative_to(HOME / "facts")


def read_patterns(
    sources: Iterable[Any], formats: FormatRegistry, operators: str, rules: Sequence[Any] = ()
) -> list[LoadedPattern]:
    """Read patterns for a model with these `operators`. Raises InputError if two have the same name.

    Each source is a name from the library, "all", a file, a folder or a model in memory.
    """
    found: dict[str, LoadedPattern] = {}
    library, named = library_of(operators, rules), set()
    for source in sources:
        for loaded in _read_source(source, formats, operators, library):
            name = loaded.pattern.name
            first = found.setdefault(name, loaded)
            if first is not loaded:
                raise InputError(
                    f"{first.pattern.source} and {loaded.pattern.source} are both called {name}; rename one"
                )
            # A batch run passes `all` on as files, so the path of a library's pattern does not name it.
            is_from_library = name in library and loaded.path == library[name].absolute()
            if source == name or not is_from_library:
                named.add(name)
    if not found:
        raise InputError("name a pattern: a file, a folder, one from the library, or all")
    return [_as_named(loaded) if name in named else loaded for name, loaded in found.items()]


@lru_cache(maxsize=256)  # compiled rules are cached by the identity of their patterns
def _as_named(loaded: LoadedPattern) -> LoadedPattern:
    return replace(loaded, is_named=True)


def _read_source(
    source: Any, formats: FormatRegistry, operators: str, library: Mapping[str, Path]
) -> list[LoadedPattern]:
    if isinstance(source, str | PathLike):
        return [_read_file(path, formats, operators) for path in files_among(source, library, formats)]
    label = f"the {type(source).__name__}"
    format = _format_of(source, label, formats, operators)
    return [LoadedPattern(_checked_pattern(format, source, name="", label=label))]


def _read_file(path: Path, formats: FormatRegistry, operators: str) -> LoadedPattern:
    refuse_lfs_pointer(path)
    if not (content := read_bytes(path)):
        raise InputError(f"{path} is empty")
    format = _format_of(path, str(path), formats, operators)
    has_conditions = _conditions_beside(path).is_file()
    return _read_cached(format, path.absolute(), _label_of(path), content, has_conditions)


def _format_of(source: object, label: str, formats: FormatRegistry, operators: str) -> Format:
    """Return the format of a pattern, which must be that of the model's operators."""
    format = formats.format_of(source)
    if format is None or not format.has_patterns:
        kinds = ", ".join(kind for each in formats if each.has_patterns for kind in each.objects)
        raise InputError(f"cannot take a {type(source).__name__} as a pattern; give a name, a path, {kinds}")
    if format.name != operators:
        raise InputError(f"{label} is a pattern for {format.title}, which the model is not")
    return format


def _label_of(path: Path) -> str:
    """Return what messages call a file. One of the library is shown without the place of the installation."""
    if path.is_relative_to(HOME / "facts"):
        return path.relative_to(HOME).as_posix()
    return str(path)


def _conditions_beside(path: Path) -> Path:
    return uncompressed_name(path).with_suffix(".dl")


@lru_cache(maxsize=256)
def _read_cached(
    format: Format, path: Path, label: str, content: bytes, has_conditions: bool
) -> LoadedPattern:
    """Read a pattern's file. `content` is only there to tell the cache when the file has changed."""
    return LoadedPattern(
        pattern=_checked_pattern(format, path, name=uncompressed_name(path).stem, label=label),
        conditions=_conditions_beside(path) if has_conditions else None,
        conditions_label=str(_conditions_beside(Path(label))),
        path=path,
    )


def _checked_pattern(format: Format, source: Any, *, name: str, label: str) -> Pattern:
    try:
        pattern = format.read_pattern(source, name, label)
        return replace(pattern, name=identifier(pattern.name) or "pattern").checked()
    except InputError as error:
        raise InputError(f"{label} is no usable pattern: {error}") from None


def identifier(name: str) -> str:
    """Reduce a name to what can stand in the name of a relation or a variable."""
    return re.sub("[^A-Za-z0-9]+", "_", name).strip("_")
