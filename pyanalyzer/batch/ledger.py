"""The record of what a run has finished, from which the next run resumes."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pyanalyzer.batch.digests import digest
from pyanalyzer.batch.fingerprints import content_of, files_of, stamp
from pyanalyzer.batch.folder import LEDGER, RELATIONS, SCHEMA_FILE, WRITTEN, stem_of
from pyanalyzer.batch.inventory import NO_MODEL, Inventory, OwnedFile, refuse_in_the_way
from pyanalyzer.batch.job import BatchJob
from pyanalyzer.errors import InputError

Entry = dict[str, Any]
"""A model's cells of the summary, with its `operators`, its `weights` files, and a record of its `parts`."""
_SETTLED_NS = 2 * 10**9
"""A file that is younger than this could change again without a change of its times."""


class Ledger:
    """A database with one entry for each model.

    A part is struck from it before its files change, and entered after, so a run can be killed at any time.
    """

    def __init__(self, folder: Path, job: BatchJob) -> None:
        self.folder, self.job = folder, job
        self._database = sqlite3.connect(folder / LEDGER)
        # One process holds the folder, so the log needs no shared memory, and works on a network drive.
        self._database.executescript(
            """PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            PRAGMA cache_size = -256;
            CREATE TABLE IF NOT EXISTS models (stem TEXT PRIMARY KEY, entry TEXT);
            CREATE TABLE IF NOT EXISTS files (stamp TEXT PRIMARY KEY, stem TEXT, content TEXT);"""
        )
        self.inventory = Inventory(folder, self._database)

    def close(self) -> None:
        self._database.close()

    def content(self, model: str) -> str:
        """Return a digest of a model's own files. They are hashed again only if their stamps have changed."""
        path, stem = Path(model), stem_of(model)
        try:
            files = files_of(path)
            if path.exists() and not (path.is_dir() or path.is_file()):
                raise InputError(f"cannot read {model}: it is not a regular file")
            key = digest(stem, list(map(str, files)), list(map(stamp, files)))
            if known := self._database.execute("SELECT content FROM files WHERE stamp = ?", [key]).fetchone():
                return str(known[0])
            is_settled = all(time.time_ns() - each.stat().st_ctime_ns > _SETTLED_NS for each in files)
            content = content_of(path)
        except OSError as error:
            raise InputError(f"cannot read {model}: {error.strerror}") from None
        if is_settled:
            self._database.execute("INSERT INTO files VALUES (?, ?, ?)", [key, stem, content])
        return content

    def entry(self, model: str) -> Entry:
        """Return a model's entry. That of an unknown model has no parts."""
        row = self._database.execute("SELECT entry FROM models WHERE stem = ?", [stem_of(model)]).fetchone()
        entry: Entry = json.loads(row[0]) if row else {"parts": {}}
        return entry

    def write(self, model: str, entry: Entry) -> None:
        """Replace a model's entry."""
        with self._database:
            self._database.execute("REPLACE INTO models VALUES (?, ?)", [stem_of(model), json.dumps(entry)])

    def path_of(self, model: str, part: str) -> Path:
        """Return the file of a model's rows, or the folder of a written model."""
        stem = stem_of(model)
        if part in self.job.data_sets:
            return self.folder / RELATIONS / part / f"{stem}.parquet"
        return self.folder / WRITTEN / part / stem

    def has_files(self, model: str, part: str) -> bool:
        """Say whether a part of a model has files, and none of them is missing."""
        if part in self.job.data_sets:
            return self.path_of(model, part).exists()
        files = self.inventory.files(stem_of(model), part)
        return bool(files) and all(each.path.exists() for each in files)

    def forget(self, model: str, entry: Entry, parts: Collection[str]) -> Entry:
        """Strike some parts of a model and remove their files. Returns the entry that is left."""
        kept = {**entry, "parts": {part: each for part, each in entry["parts"].items() if part not in parts}}
        if entry != kept:
            self.write(model, kept)
        stem = stem_of(model)
        self.inventory.remove([each for part in parts for each in self.inventory.files(stem, part)])
        return kept

    def accept(self, model: str, entry: Entry, staging: Path, parts: Collection[str]) -> None:
        """Move the files of `parts` into the run. Raises InputError if a user's file is in the way."""
        stem = stem_of(model)
        moves: dict[Path, OwnedFile] = {}
        for part in parts:
            staged, target, record = staging / part, self.path_of(model, part), entry["parts"][part]
            if part in self.job.written:
                for name, content in record["files"].items():
                    moves[staged / name] = OwnedFile(target / name, stem, part, content)
            elif record["has_file"]:
                moves[staged] = OwnedFile(target, stem, part)
            else:
                refuse_in_the_way([target])  # it would pass for the model's rows
        self.inventory.add(list(moves.values()))
        for staged, file in moves.items():
            file.path.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(file.path)
        self.write(model, entry)

    def sweep(self, models: Sequence[str]) -> None:
        """Remove what was written for other models and other parts. The schema files are written anew."""
        stems = set(map(stem_of, models))
        with self._database as database:
            for table in ("models", "files"):
                gone = [row for row in database.execute(f"SELECT stem FROM {table}") if row[0] not in stems]
                database.executemany(f"DELETE FROM {table} WHERE stem = ?", gone)
        self.inventory.keep_only(stems, self.job.parts)
        self.inventory.add(
            [
                OwnedFile(self.folder / RELATIONS / name / SCHEMA_FILE, NO_MODEL, name)
                for name in self.job.data_sets
            ]
        )
