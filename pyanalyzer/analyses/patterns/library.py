"""The files that the name of a pattern stands for."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pyanalyzer.core.rulebook import home_of
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import is_ge, is_torch
from pyanalyzer.util.files import PathLike
from pyanalyzer.util.messages import suggestion

ALL = "all"
CHOICE = "logic/choice.lp"
_SUFFIXES = (".onnxtxt", ".onnx", ".txt", ".air", ".pt2")


def files_of(source: PathLike, operators: str, rules: Iterable[PathLike] = ()) -> list[Path]:
    """`source` is a name from the library, "all", a file or a folder. `rules` may bring another library."""
    ours, path = library_of(operators, rules), Path(source)
    if isinstance(source, str) and source in (*ours, ALL):
        paths = list(ours.values()) if source == ALL else [ours[source]]
    elif path.exists():
        paths = _files_in(path) if path.is_dir() else [path]
    else:
        hint = suggestion(str(source), ours)
        raise InputError(f"there is no pattern, and no file, called {str(source)!r}{hint}")
    if not paths:
        raise InputError(
            f"there are no patterns in {'the library for this format' if source == ALL else path}"
        )
    return paths


def library_of(operators: str, rules: Iterable[PathLike]) -> dict[str, Path]:
    return {path.stem: path for path in _files_in(home_of(rules) / "facts" / operators / "patterns")}


def format_of(source: object) -> str:
    """That of a pattern, as the name of its operator table."""
    return "torch" if is_torch(source) else "ge" if isinstance(source, Path) and is_ge(source) else "onnx"


def fits(source: object, operators: str) -> bool:
    return format_of(source) == operators


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix in _SUFFIXES)
