"""The list of the files that a run has written. The run replaces and removes no others."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.batch import folder as layout
from pyanalyzer.batch.job import PRUNED, REWRITTEN
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tables.folder import file_names, read_manifest
from pyanalyzer.util.files import uncompressed_name

NO_MODEL = ""
"""The stem under which a data set's file of columns is listed."""


class Item(NamedTuple):
    path: Path
    stem: str
    part: str
    digest: str | None = None
    """Of a written model's file. A user may edit such a file, and it is then theirs."""


class Inventory:
    """A file is listed before it appears and struck after it has gone, so a kill leaves none unlisted."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database
        database.executescript(
            """CREATE TABLE IF NOT EXISTS inventory
                (path BLOB PRIMARY KEY, stem TEXT, part TEXT, digest TEXT);
            CREATE INDEX IF NOT EXISTS inventory_by_part ON inventory (stem, part);"""
        )

    def items(self, stem: str, part: str) -> list[Item]:
        return self._selected("stem = ? AND part = ?", stem, part)

    def _selected(self, condition: str, *values: str) -> list[Item]:
        rows = self._database.execute(f"SELECT * FROM inventory WHERE {condition}", values)
        return [Item(self.folder / os.fsdecode(path), *rest) for path, *rest in rows]

    def _key(self, item: Item) -> bytes:
        """Relative, so that a run can be moved; and bytes, since a name need not be UTF-8."""
        return os.fsencode(item.path.relative_to(self.folder))

    def has_side_files(self) -> bool:
        """Whether some written model consists of several files."""
        query = "SELECT 1 FROM inventory WHERE digest NOTNULL GROUP BY stem, part HAVING count(*) > 1 LIMIT 1"
        return self._database.execute(query).fetchone() is not None

    def add(self, items: Sequence[Item]) -> None:
        """List files that are about to be written. Raises InputError if something is in the way of one."""
        refuse_in_the_way(item.path for item in items)
        self._insert(items)

    def _insert(self, items: Iterable[Item]) -> None:
        rows = [(self._key(item), *item[1:]) for item in items]
        with self._database:
            self._database.executemany("REPLACE INTO inventory VALUES (?, ?, ?, ?)", rows)

    def remove(self, items: Sequence[Item]) -> None:
        """Remove these files, unless they were edited, and the folders that this leaves empty."""
        for item in items:
            if _is_as_written(item):
                item.path.unlink()
            # The last two parents are the run itself, and its folder of data sets or of models.
            for parent in item.path.relative_to(self.folder).parents[:-2]:
                with suppress(OSError):  # it holds other files
                    (self.folder / parent).rmdir()
        with self._database:
            keys = [(self._key(item),) for item in items]
            self._database.executemany("DELETE FROM inventory WHERE path = ?", keys)

    def keep_only(self, stems: Collection[str], parts: Collection[str]) -> None:
        pairs = self._database.execute("SELECT DISTINCT stem, part FROM inventory")
        unwanted = [(stem, part) for stem, part in pairs if stem not in stems or part not in parts]
        for stem, part in unwanted:
            self.remove(self.items(stem, part))

    def take_over(self, models: Sequence[str], parts: Collection[str]) -> None:
        """List the files of a run that has no inventory: one of release 0.1, or one that lost its ledger.

        They are known by their names, within the parts that the ledger, the manifest or the command names.
        """
        if self._database.execute("PRAGMA user_version").fetchone() != (0,):
            return
        names = {layout.stem_of(model): uncompressed_name(Path(model)).name for model in models}
        known = {*parts, *layout.read_manifest(self.folder).get("relations", ())}
        for stem, entry in self._database.execute("SELECT stem, entry FROM models"):
            for part, figures in json.loads(entry)["parts"].items():
                known.add(part)
                if part in (PRUNED, REWRITTEN):
                    names[stem] = figures["name"]
        items = [
            Item(path, NO_MODEL if path.name == layout.EMPTY else path.stem, data_set.name)
            for data_set in (self.folder / layout.RELATIONS).iterdir()
            if data_set.name in known
            for path in layout.data_set_files(self.folder, data_set.name)
        ]
        items += [
            Item(path, stem, part, hashed(path))
            for part in known & {PRUNED, REWRITTEN}
            for stem, name in names.items()
            for path in _files_of_model(self.folder / layout.WRITTEN / part / stem / name)
        ]
        self._insert(items)
        self._database.execute("PRAGMA user_version = 1")


def _files_of_model(path: Path) -> Iterator[Path]:
    files = [path, path.with_name(f"{path.name}.data")]
    if path.is_dir():
        with suppress(InputError):  # a damaged manifest vouches for no file
            names = file_names(read_manifest(path))
            files = [each for each in path.iterdir() if each.name in names]
    return filter(Path.is_file, files)


def refuse_in_the_way(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} is in the way, and is not as this run wrote it; move it elsewhere")


def _is_as_written(item: Item) -> bool:
    if item.path.is_symlink() or not item.path.is_file():
        return False
    return item.digest is None or item.digest == hashed(item.path)


def hashed(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
