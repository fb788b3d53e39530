"""The layout of a run's folder."""

from __future__ import annotations

import fcntl
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from pyanalyzer.errors import InputError
from pyanalyzer.util.files import new_file, read_json

FORMAT = 1
MANIFEST, SUMMARY, RELATIONS, WRITTEN = "run.json", "summary.parquet", "relations", "models"
LOCK, LEDGER, STAGING = ".lock", ".ledger.sqlite", ".staging"
SCHEMA_FILE = "schema.parquet"
"""A file with no rows, which gives a data set its columns even if no model has rows."""
STEM = re.compile("[A-Za-z0-9_]*-[0-9a-f]{16}")
"""Matches each result of `stem_of`."""
_SCRATCH = re.compile(r"\.pyanalyzer-[0-9a-f]{12}")


def is_run(path: Path) -> bool:
    """Say whether a folder holds a run, finished or not."""
    return (path / MANIFEST).is_file() and (path / RELATIONS).is_dir()


def storable(text: str) -> str:
    """Escape what Parquet cannot hold. A file's name need not be UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def column_name(name: str) -> str:
    """Return the name of a relation's column in a run, where `model` is taken."""
    return f"{name}_" if name.lower() == "model" else name


def stem_of(model: str) -> str:
    """Return the stem of a model's files in a run, given its path or what the summary calls it."""
    model = storable(model)
    readable = re.sub("[^A-Za-z0-9]+", "_", Path(model).name).strip("_")[:60]
    return f"{readable}-{sha256(model.encode()).hexdigest()[:16]}"


def data_set_files(folder: Path, relation: str) -> list[Path]:
    """List the files of a data set that are named as a run names them. A user may keep others there."""
    files = (folder / RELATIONS / relation).glob("*.parquet")
    return [each for each in files if each.name == SCHEMA_FILE or STEM.fullmatch(each.stem)]


def file_count(folder: Path, relation: str) -> int:
    """Count the files of a data set."""
    return len(data_set_files(folder, relation))


def refuse_inputs_among_results(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuse an input that lies where a run in `folder` replaces and removes its files."""
    results = [(folder / name).resolve() for name in (MANIFEST, SUMMARY, RELATIONS, WRITTEN, LEDGER, STAGING)]
    for path in inputs:
        if any(map(path.resolve().is_relative_to, results)):
            raise InputError(
                f"{path} is an input, and lies among the results in {folder}; "
                "copy it elsewhere, or choose another folder"
            )


def remove_scratch_files(folder: Path) -> None:
    """Remove the half-written files that a killed run left in `folder`."""
    for each in folder.iterdir():
        if _SCRATCH.fullmatch(each.name) and each.is_file():
            each.unlink()


def read_manifest(folder: Path) -> dict[str, Any]:
    """Read run.json. Raises InputError if the folder is no run, or one of a later release."""
    manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    if not isinstance(manifest, dict) or manifest.get("kind") != "pyanalyzer run":
        raise InputError(f"{folder} is not a batch run")
    if manifest.get("format") != FORMAT:
        raise InputError(
            f"{folder} is a run of format {manifest.get('format')}; this release reads format {FORMAT}"
        )
    return manifest


def write_manifest(folder: Path, **entries: Any) -> None:
    """Replace run.json, all at once."""
    with new_file(folder / MANIFEST) as scratch:
        scratch.write_text(
            json.dumps({"kind": "pyanalyzer run", "format": FORMAT, **entries}, indent=1) + "\n"
        )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Lock a run, or make one of a new or empty folder. The lock goes with the process, however that ends."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot write a run to {folder}: it is a file")
    folder.mkdir(parents=True, exist_ok=True)
    if any(each.name != LOCK and not _SCRATCH.fullmatch(each.name) for each in folder.iterdir()):
        try:
            read_manifest(folder)
        except InputError as error:
            raise InputError(f"{error}, so it is left as it is; choose another folder") from None
    with (folder / LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing to {folder}") from None
        remove_scratch_files(folder)
        if not (folder / MANIFEST).exists():
            write_manifest(folder, finished=False)
        (folder / RELATIONS).mkdir(exist_ok=True)
        yield


def mark_unfinished(folder: Path) -> None:
    """Make readers refuse the run until it is finished again."""
    write_manifest(folder, finished=False)
    (folder / SUMMARY).unlink(missing_ok=True)
