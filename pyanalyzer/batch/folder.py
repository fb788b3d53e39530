"""The layout of a run's folder."""

from __future__ import annotations

import fcntl
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from pyanalyzer.errors import InputError
from pyanalyzer.files import new_file, read_json

FORMAT = 1
MANIFEST, SUMMARY, RELATIONS, WRITTEN = "run.json", "summary.parquet", "relations", "models"
LOCK, LEDGER, STAGING = ".lock", ".ledger.sqlite", ".staging"
EMPTY = "schema.parquet"
"""Has no rows, so that a data set has its columns even if no model has any."""


def is_run(path: Path) -> bool:
    return (path / MANIFEST).is_file() and (path / RELATIONS).is_dir()


def storable(text: str) -> str:
    """A file's name need not be UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def stem_of(model: str) -> str:
    """Names the files of a model, given its path or what the summary calls it."""
    model = storable(model)
    readable = re.sub("[^A-Za-z0-9]+", "_", Path(model).name).strip("_")[:60]
    return f"{readable}-{sha256(model.encode()).hexdigest()[:16]}"


def file_count(folder: Path, relation: str) -> int:
    """Copying a folder can add hidden files."""
    return sum(1 for _ in (folder / RELATIONS / relation).glob("[!.]*.parquet"))


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    if not isinstance(manifest, dict) or manifest.get("kind") != "pyanalyzer run":
        raise InputError(f"{folder} is not a batch run")
    if manifest.get("format") != FORMAT:
        raise InputError(
            f"{folder} is a run of format {manifest.get('format')}; this release reads format {FORMAT}"
        )
    return manifest


def write_manifest(folder: Path, **entries: Any) -> None:
    with new_file(folder / MANIFEST) as scratch:
        scratch.write_text(
            json.dumps({"kind": "pyanalyzer run", "format": FORMAT, **entries}, indent=1) + "\n"
        )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """For a run, or a folder that is new or empty. The lock goes with the process, however that ends."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot write a run to {folder}: it is a file")
    folder.mkdir(parents=True, exist_ok=True)
    if any(not each.name.startswith((LOCK, ".pyanalyzer-")) for each in folder.iterdir()):
        try:
            read_manifest(folder)
        except InputError as error:
            raise InputError(f"{error}, so it is left as it is; choose another folder") from None
    with (folder / LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing to {folder}") from None
        for leftover in folder.glob(".pyanalyzer-*"):
            leftover.unlink()
        write_manifest(folder, finished=False)
        (folder / SUMMARY).unlink(missing_ok=True)
        (folder / RELATIONS).mkdir(exist_ok=True)
        yield
