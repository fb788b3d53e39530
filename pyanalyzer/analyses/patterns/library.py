"""Find the files of the patterns that a user names, in the built-in library or elsewhere."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from pyanalyzer.core.format import FormatRegistry
from pyanalyzer.core.rulebook import home_of
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import PathLike
from pyanalyzer.util.messages import suggestion

ALL = "all"
"""The name that stands for the whole library."""
CHOICE = "choice.lp"
"""The answer-set program that chooses among overlapping matches."""


def files_of(
    source: PathLike, formats: FormatRegistry, operators: str, rules: Iterable[PathLike] = ()
) -> list[Path]:
    """List the files that `source` stands for: a name from the library, "all", a file or a folder.

    One of `rules` may be a whole set of rules, which brings its own library.
    """
    return files_among(source, library_of(operators, rules), formats)


def files_among(source: PathLike, library: Mapping[str, Path], formats: FormatRegistry) -> list[Path]:
    """Do as `files_of`, with a library that is already listed."""
    if source == ALL:
        if not library:
            raise InputError("there are no patterns in the library for this format")
        return list(library.values())
    if isinstance(source, str) and source in library:
        return [library[source]]
    path = Path(source)
    if not path.exists():
        hint = suggestion(str(source), library)
        raise InputError(f"there is no pattern, and no file, called {str(source)!r}{hint}")
    if not path.is_dir():
        return [path]
    files = _pattern_files_in(path, formats)
    if not files:
        raise InputError(f"there are no patterns in {path}")
    return files


def library_of(operators: str, rules: Iterable[PathLike]) -> dict[str, Path]:
    """List the patterns of a format's library by name. A .dl file there holds conditions."""
    files = (home_of(rules) / "facts" / operators / "patterns").glob("[!.]*")
    return {path.stem: path for path in sorted(files) if path.suffix != ".dl"}


def _pattern_files_in(folder: Path, formats: FormatRegistry) -> list[Path]:
    suffixes = {suffix for format in formats if format.has_patterns for suffix in format.suffixes}
    return sorted(path for path in folder.glob("*") if path.suffix in suffixes)
