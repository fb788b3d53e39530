"""What a run has finished. Files change only while the ledger does not vouch for them."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pyanalyzer.batch.digests import digest
from pyanalyzer.batch.folder import EMPTY, LEDGER, RELATIONS, WRITTEN, stem_of
from pyanalyzer.batch.inventory import NO_MODEL, Inventory, Item, hashed, refuse_in_the_way
from pyanalyzer.batch.job import BatchJob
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


def stamps_of(model: Path) -> list[list[int] | None] | None:
    try:
        return list(map(stamp, files_of(model)))
    except OSError:
        return None


def content_of(model: Path) -> str:
    if model.is_dir():
        return digest([(each.name, hashed(each)) for each in files_of(model)])
    return hashed(model)


class Ledger:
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
            content = content_of(path)
        except OSError as error:
            raise InputError(f"cannot read {model}: {error.strerror}") from None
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

    def has_files(self, model: str, part: str) -> bool:
        if part in self.job.data_sets:
            return self.place(model, part).exists()
        items = self.inventory.items(stem_of(model), part)
        return bool(items) and all(item.path.exists() for item in items)

    def forget(self, model: str, entry: Entry, parts: Collection[str]) -> Entry:
        kept = {**entry, "parts": {part: each for part, each in entry["parts"].items() if part not in parts}}
        if entry != kept:
            self.write(model, kept)
        stem = stem_of(model)
        self.inventory.remove([item for part in parts for item in self.inventory.items(stem, part)])
        return kept

    def accept(self, model: str, entry: Entry, staging: Path, parts: Collection[str]) -> None:
        """Move the files of `parts` into the run. Raises InputError if a user's file is in the way."""
        stem, moves = stem_of(model), dict[Path, Item]()
        for part in parts:
            staged, place, figures = staging / part, self.place(model, part), entry["parts"][part]
            if part in self.job.written:
                for name, content in figures["files"].items():
                    moves[staged / name] = Item(place / name, stem, part, content)
            elif figures["has_file"]:
                moves[staged] = Item(place, stem, part)
            else:
                refuse_in_the_way([place])  # it would pass for the model's rows
        self.inventory.add(list(moves.values()))
        for staged, item in moves.items():
            item.path.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(item.path)
        self.write(model, entry)

    def sweep(self, models: Sequence[str]) -> None:
        """Remove what was written for other models and other parts, and each data set's file of columns."""
        stems = set(map(stem_of, models))
        with self._database as database:
            for table in ("models", "files"):
                gone = [row for row in database.execute(f"SELECT stem FROM {table}") if row[0] not in stems]
                database.executemany(f"DELETE FROM {table} WHERE stem = ?", gone)
        self.inventory.keep_only(stems, self.job.parts)
        self.inventory.add(
            [Item(self.folder / RELATIONS / name / EMPTY, NO_MODEL, name) for name in self.job.data_sets]
        )
