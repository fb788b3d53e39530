"""Tell whether a model or its options have changed: cheaply by a file's stamp, or surely by its content."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyanalyzer.batch.config import named_files
from pyanalyzer.batch.digests import code_digest, digest, file_digest

_LIMITS = ("max_seconds", "max_memory")
"""These options cannot change the results of a model that finishes."""

Stamp = list[int]
"""The size, mtime, ctime and inode of a file. It is a list so that it is the same when read from JSON."""


def stamp(path: Path) -> Stamp | None:
    """Return a file's stamp, if it exists. It changes with the file, since nobody can set a ctime."""
    try:
        found = path.stat()
    except OSError:
        return None
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]


def files_of(model: Path) -> list[Path]:
    """List a model's own file, or the files of a fact folder."""
    if model.is_dir():
        return sorted(each for each in model.iterdir() if each.is_file())
    return [model]


def stamps_of(model: Path) -> list[Stamp | None] | None:
    """Return the stamps of a model's own files, or None if they cannot be listed."""
    try:
        return list(map(stamp, files_of(model)))
    except OSError:
        return None


def hashed(path: Path) -> str:
    """Return the SHA-256 of a file of any size."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_of(model: Path) -> str:
    """Return a digest of a model's own files."""
    if model.is_dir():
        return digest([(each.name, hashed(each)) for each in files_of(model)])
    return hashed(model)


def key_of(content: str, options: Mapping[str, Any]) -> str:
    """Return a digest of all that a model's results depend on, other than rules and external weights."""
    relevant = {key: value for key, value in options.items() if key not in _LIMITS}
    return digest(code_digest(), content, relevant, list(map(file_digest, named_files(options))))
