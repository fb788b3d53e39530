"""Find the patterns that a user names, and read them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.patterns.library import files_of, fits, format_of
from pyanalyzer.core.pattern import Pattern
from pyanalyzer.core.rulebook import HOME
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import is_torch, open_model, refuse_pointer
from pyanalyzer.util.files import read_bytes, uncompressed_name

_FORMATS = {"onnx": "ONNX", "ge": "GE", "torch": "torch"}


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


def read_patterns(sources: Iterable[Any], operators: str, rules: Sequence[Any] = ()) -> list[LoadedPattern]:
    """Each source is a name from the library, "all", a file, a folder or a model in memory."""
    found: dict[str, LoadedPattern] = {}
    for each in (each for source in sources for each in _read(source, operators, rules)):
        name, source = each.pattern.name, each.pattern.source
        if (first := found.setdefault(name, each)) is not each:
            raise InputError(f"{first.pattern.source} and {source} are both called {name}; rename one")
    if not found:
        raise InputError("name a pattern: a file, a folder, one from the library, or all")
    return list(found.values())


def _read(source: Any, operators: str, rules: Sequence[Any]) -> Iterator[LoadedPattern]:
    if isinstance(source, str | PathLike):
        return (_read_file(path, operators) for path in files_of(source, operators, rules))
    return iter([_read_object(source, operators)])


def _read_file(path: Path, operators: str) -> LoadedPattern:
    refuse_pointer(path)
    if not (content := read_bytes(path)):
        raise InputError(f"{path} is empty")
    _refuse_other_format(path, str(path), operators)
    beside = uncompressed_name(path).with_suffix(".dl")
    return _from_file(path.absolute(), _shown(path), content, beside.is_file())


def _read_object(source: Any, operators: str) -> LoadedPattern:
    kind = type(source).__name__
    if kind != "ModelProto" and not is_torch(source):
        raise InputError(
            f"cannot take a {kind} as a pattern; give a name, a path, a ModelProto or a torch program"
        )
    _refuse_other_format(source, label := f"the {kind}", operators)
    if kind == "ModelProto":
        return LoadedPattern(_parsed("onnx", deepcopy(source), source.graph.name, label))
    return LoadedPattern(_parsed("torch", open_model(source), "", label))


def _refuse_other_format(source: object, label: str, operators: str) -> None:
    if not fits(source, operators):
        raise InputError(f"{label} is a pattern for {_FORMATS[format_of(source)]}, which the model is not")


def _shown(path: Path) -> str:
    return path.relative_to(HOME).as_posix() if path.is_relative_to(HOME / "facts") else str(path)


@lru_cache(maxsize=256)
def _from_file(path: Path, shown: str, content: bytes, has_conditions: bool) -> LoadedPattern:
    """`content` tells the cache when the file has changed."""
    format, plain = format_of(path), uncompressed_name(path)
    read = (
        open_model if format == "torch" else import_module(f"pyanalyzer.formats.{format}.encoding").read_proto
    )
    pattern = _parsed(format, read(path), plain.stem, shown)
    conditions = str(uncompressed_name(Path(shown)).with_suffix(".dl"))
    return LoadedPattern(pattern, plain.with_suffix(".dl") if has_conditions else None, conditions, path)


def _parsed(format: str, graph: Any, name: str, source: str) -> Pattern:
    reader = import_module(f"pyanalyzer.formats.{format}.patterns")
    try:
        pattern: Pattern = reader.read_pattern(graph, word(name) or "pattern", source)
        return pattern.checked()
    except InputError as error:
        raise InputError(f"{source} is no usable pattern: {error}") from None


def word(name: str) -> str:
    """What can stand in the name of a relation or a variable."""
    return re.sub("[^A-Za-z0-9]+", "_", name).strip("_")
