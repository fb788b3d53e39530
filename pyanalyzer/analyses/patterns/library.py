"""The files that the name of a pattern stands for."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pyanalyzer.core.format import FormatRegistry
from pyanalyzer.core.rulebook import home_of
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import PathLike
from pyanalyzer.util.messages import suggestion

ALL = "all"
CHOICE = "choice.lp"


def files_of(
    source: PathLike, formats: FormatRegistry, operators: str, rules: Iterable[PathLike] = ()
) -> list[Path]:
    """`source` is a name from the library, "all", a file or a folder. `rules` may bring another library."""
    ours, path = library_of(operators, rules), Path(source)
    if isinstance(source, str) and source in (*ours, ALL):
        paths = list(ours.values()) if source == ALL else [ours[source]]
    elif path.exists():
        paths = _files_in(path, formats) if path.is_dir() else [path]
    else:
        hint = suggestion(str(source), ours)
        raise InputError(f"there is no pattern, and no file, called {str(source)!r}{hint}")
    if not paths:
        raise InputError(
            f"there are no patterns in {'the library for this format' if source == ALL else path}"
        )
    return paths


def library_of(operators: str, rules: Iterable[PathLike]) -> dict[str, Path]:
    """List the patterns of a format's library by name. A .dl file there holds conditions."""
    files = (home_of(rules) / "facts" / operators / "patterns").glob("[!.]*")
    return {path.stem: path for path in sorted(files) if path.suffix != ".dl"}


def _files_in(folder: Path, formats: FormatRegistry) -> list[Path]:
    suffixes = {suffix for each in formats if each.has_patterns for suffix in each.suffixes}
    return sorted(path for path in folder.glob("*") if path.suffix in suffixes)
