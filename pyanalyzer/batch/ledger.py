"""What a run has finished. Files change only while the ledger does not vouch for them."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyanalyzer.batch.digests import digest
from pyanalyzer.batch.folder import EMPTY, LEDGER, RELATIONS, WRITTEN, stem_of
from pyanalyzer.batch.job import Job
from pyanalyzer.errors import InputError

Entry = dict[str, Any]
"""A model's row of the summary; and its `operators`, its `weights` files, and by part a key and figures."""
_SETTLED_NS = 2 * 10**9


def stamp(path: Path) -> list[int] | None:
    """Changes whenever the file does, since nobody can set a ctime."""
    try:
        found = path.stat()
    except OSError:
        return None
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]


def files_of(model: Path) -> list[Path]:
    return sorted(each for each in model.iterdir() if each.is_file()) if model.is_dir() else [model]


class Ledger:
    def __init__(self, folder: Path, job: Job) -> None:
        self.folder, self.job = folder, job
        self._database = sqlite3.connect(folder / LEDGER)
        # One process holds the folder, so the log needs no shared memory, and works on a network drive.
        self._database.executescript(
            """PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            PRAGMA cache_size = -256;
            CREATE TABLE IF NOT EXISTS models (stem TEXT PRIMARY KEY, entry TEXT);
            CREATE TABLE IF NOT EXISTS files (stamp TEXT PRIMARY KEY, stem TEXT, content TEXT);"""
        )

    def close(self) -> None:
        self._database.close()

    def content(self, model: str) -> str:
        """A digest of a model's files. It is remembered, once they are old enough for their times to tell."""
        path, stem = Path(model), stem_of(model)
        try:
            files = files_of(path)
            if path.exists() and not (path.is_dir() or path.is_file()):
                raise InputError(f"cannot read {model}: it is not a regular file")
            stamps = [stamp(each) or [0] * 4 for each in files]
            key = digest(stem, list(map(str, files)), stamps)
            for (known,) in self._database.execute("SELECT content FROM files WHERE stamp = ?", [key]):
                return str(known)
            found = [(each.name, _hashed(each)) for each in files]
        except OSError as error:
            raise InputError(f"cannot read {model}: {error.strerror}") from None
        content = digest(found) if path.is_dir() else found[0][1]
        if all(time.time_ns() - ctime > _SETTLED_NS for _, _, ctime, _ in stamps):
            self._database.execute("INSERT INTO files VALUES (?, ?, ?)", [key, stem, content])
        return content

    def entry(self, model: str) -> Entry:
        rows = self._database.execute("SELECT entry FROM models WHERE stem = ?", [stem_of(model)])
        return next((json.loads(text) for (text,) in rows), {"parts": {}})

    def write(self, model: str, entry: Entry) -> None:
        with self._database:
            self._database.execute("REPLACE INTO models VALUES (?, ?)", [stem_of(model), json.dumps(entry)])

    def place(self, model: str, part: str) -> Path:
        stem = stem_of(model)
        if part in self.job.data_sets:
            return self.folder / RELATIONS / part / f"{stem}.parquet"
        return self.folder / WRITTEN / part / stem

    def forget(self, model: str, entry: Entry, parts: Collection[str]) -> Entry:
        kept = {**entry, "parts": {part: each for part, each in entry["parts"].items() if part not in parts}}
        if entry != kept:
            self.write(model, kept)
        for part in parts:
            _remove(self.place(model, part))
        return kept

    def accept(self, model: str, entry: Entry, staged: Mapping[str, Path]) -> None:
        for part, path in staged.items():
            path.replace(self.place(model, part))
        self.write(model, entry)

    def sweep(self, models: Sequence[str]) -> None:
        """Remove what belongs to other models and other parts."""
        stems = set(map(stem_of, models))
        with self._database as database:
            for table in ("models", "files"):
                gone = [row for row in database.execute(f"SELECT stem FROM {table}") if row[0] not in stems]
                database.executemany(f"DELETE FROM {table} WHERE stem = ?", gone)
        for name, parts in ((RELATIONS, self.job.data_sets), (WRITTEN, self.job.written)):
            for part in _listed(self.folder / name):
                if part.name not in parts:
                    _remove(part)
                for each in _listed(part):
                    if each.name != EMPTY and each.name.removesuffix(".parquet") not in stems:
                        _remove(each)
            for wanted in parts:
                (self.folder / name / wanted).mkdir(parents=True, exist_ok=True)


def _listed(folder: Path) -> Iterator[Path]:
    return iter(list(folder.iterdir()) if folder.is_dir() else ())


def _hashed(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)  # noqa: PTH108
