"""Find the patterns that a user names, and read them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from pyanalyzer.errors import InputError
from pyanalyzer.files import read_bytes, uncompressed_name
from pyanalyzer.formats.opening import is_ge
from pyanalyzer.formats.pattern import Pattern
from pyanalyzer.patterns.finding import files_of, fits
from pyanalyzer.rulebook import HOME


@dataclass(frozen=True, eq=False)
class Loaded:
    """A pattern, with the file of its conditions if it has one."""

    pattern: Pattern
    conditions: Path | None = None
    shown: str = field(default="")
    """What messages call that file."""


def read_patterns(sources: Iterable[Any], operators: str, rules: Sequence[Any] = ()) -> list[Loaded]:
    """Each source is a name from the library, "all", a file, a folder or a ModelProto."""
    found: dict[str, Loaded] = {}
    for each in (each for source in sources for each in _read(source, operators, rules)):
        name, source = each.pattern.name, each.pattern.source
        if (first := found.setdefault(name, each)) is not each:
            raise InputError(f"{first.pattern.source} and {source} are both called {name}; rename one")
    if not found:
        raise InputError("name a pattern: a file, a folder, one from the library, or all")
    return list(found.values())


def _read(source: Any, operators: str, rules: Sequence[Any]) -> Iterator[Loaded]:
    if type(source).__name__ == "ModelProto":
        yield Loaded(
            _parsed(type(source).FromString(source.SerializeToString()), source.graph.name, "the ModelProto")
        )
        return
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"cannot take a {type(source).__name__} as a pattern; give a name, a path or a ModelProto"
        )
    for path in files_of(source, operators, rules):
        if not fits(path, operators):
            raise InputError(
                f"{path} is a pattern for {'GE' if is_ge(path) else 'ONNX'}, which the model is not"
            )
        beside = uncompressed_name(path).with_suffix(".dl")
        yield _from_file(path.absolute(), _shown(path), read_bytes(path), beside.is_file())


def _shown(path: Path) -> str:
    return path.relative_to(HOME).as_posix() if path.is_relative_to(HOME / "facts") else str(path)


@lru_cache(maxsize=256)
def _from_file(path: Path, shown: str, content: bytes, has_conditions: bool) -> Loaded:
    """`content` tells the cache when the file has changed."""
    if is_ge(path):
        from pyanalyzer.formats.ge.encoding import read_proto
    else:
        from pyanalyzer.formats.onnx.encoding import read_proto
    plain = uncompressed_name(path)
    pattern = _parsed(read_proto(path), plain.stem, shown)
    conditions = str(uncompressed_name(Path(shown)).with_suffix(".dl"))
    return Loaded(pattern, plain.with_suffix(".dl") if has_conditions else None, conditions)


def _parsed(proto: Any, name: str, source: str) -> Pattern:
    if hasattr(proto, "ir_version"):
        from pyanalyzer.formats.onnx.patterns import read_pattern
    else:
        from pyanalyzer.formats.ge.patterns import read_pattern
    try:
        return read_pattern(proto, word(name) or "pattern", source).checked()
    except InputError as error:
        raise InputError(f"{source} is no usable pattern: {error}") from None


def word(name: str) -> str:
    """What can stand in the name of a relation or a variable."""
    return re.sub("[^A-Za-z0-9]+", "_", name).strip("_")
