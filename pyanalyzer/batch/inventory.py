"""The list of the files that a run has written. The run replaces and removes no others."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.batch import folder as layout
from pyanalyzer.batch.fingerprints import hashed
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tables.folder import file_names, read_manifest
from pyanalyzer.util.files import uncompressed_name

NO_MODEL = ""
"""The stem under which a data set's schema file is listed."""


class OwnedFile(NamedTuple):
    """A file that the run wrote, for the model with this `stem`."""

    path: Path
    stem: str
    part: str
    digest: str | None = None
    """The hash of a written model's file. A user may edit such a file, and it is then theirs."""


class Inventory:
    """A table of the run's own files.

    A file is listed before it appears and struck after it has gone, so a kill leaves none unlisted.
    """

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database
        database.executescript(
            """CREATE TABLE IF NOT EXISTS inventory
                (path BLOB PRIMARY KEY, stem TEXT, part TEXT, digest TEXT);
            CREATE INDEX IF NOT EXISTS inventory_by_part ON inventory (stem, part);"""
        )

    def files(self, stem: str, part: str) -> list[OwnedFile]:
        """List the files of one part of one model."""
        query = "SELECT path, digest FROM inventory WHERE stem = ? AND part = ?"
        rows = self._database.execute(query, (stem, part))
        return [OwnedFile(self.folder / os.fsdecode(path), stem, part, digest) for path, digest in rows]

    def _key(self, file: OwnedFile) -> bytes:
        """Return the path relative to the run, which can be moved, and as bytes, which need not be UTF-8."""
        return os.fsencode(file.path.relative_to(self.folder))

    def has_side_files(self) -> bool:
        """Say whether some written model consists of several files."""
        query = "SELECT 1 FROM inventory WHERE digest NOTNULL GROUP BY stem, part HAVING count(*) > 1 LIMIT 1"
        return self._database.execute(query).fetchone() is not None

    def add(self, files: Sequence[OwnedFile]) -> None:
        """List files that are about to be written. Raises InputError if something is in the way of one."""
        refuse_in_the_way(file.path for file in files)
        self._insert(files)

    def _insert(self, files: Iterable[OwnedFile]) -> None:
        rows = [(self._key(file), file.stem, file.part, file.digest) for file in files]
        with self._database:
            self._database.executemany("REPLACE INTO inventory VALUES (?, ?, ?, ?)", rows)

    def remove(self, files: Sequence[OwnedFile]) -> None:
        """Remove these files, unless they were edited, and the folders that this leaves empty."""
        for file in files:
            if _is_as_written(file):
                file.path.unlink()
            # The last two parents are the run itself, and its folder of data sets or of models.
            for parent in file.path.relative_to(self.folder).parents[:-2]:
                with suppress(OSError):  # it holds other files
                    (self.folder / parent).rmdir()
        with self._database:
            keys = [(self._key(file),) for file in files]
            self._database.executemany("DELETE FROM inventory WHERE path = ?", keys)

    def keep_only(self, stems: Collection[str], parts: Collection[str]) -> None:
        """Remove the files of all other models and all other parts."""
        pairs = self._database.execute("SELECT DISTINCT stem, part FROM inventory")
        unwanted = [(stem, part) for stem, part in pairs if stem not in stems or part not in parts]
        for stem, part in unwanted:
            self.remove(self.files(stem, part))

    def take_over(self, models: Sequence[str], parts: Collection[str]) -> None:
        """List the files of a run that has no inventory: one of release 0.1, or one that lost its ledger.

        They are known by their names, within the parts that the ledger, the manifest or the command names.
        """
        (has_inventory,) = self._database.execute("PRAGMA user_version").fetchone()
        if has_inventory:
            return
        written_models = ANALYSES.written_models
        file_name_of = {layout.stem_of(model): uncompressed_name(Path(model)).name for model in models}
        known_parts = {*parts, *layout.read_manifest(self.folder).get("relations", ())}
        for stem, entry in self._database.execute("SELECT stem, entry FROM models"):
            for part, record in json.loads(entry)["parts"].items():
                known_parts.add(part)
                if part in written_models:
                    file_name_of[stem] = record["name"]

        files = []
        for part in known_parts:
            for path in layout.data_set_files(self.folder, part):
                files.append(
                    OwnedFile(path, NO_MODEL if path.name == layout.SCHEMA_FILE else path.stem, part)
                )
        for part in known_parts.intersection(written_models):
            for stem, name in file_name_of.items():
                for path in _files_of_model(self.folder / layout.WRITTEN / part / stem / name):
                    files.append(OwnedFile(path, stem, part, hashed(path)))
        self._insert(files)
        self._database.execute("PRAGMA user_version = 1")


def _files_of_model(path: Path) -> Iterator[Path]:
    """List the files that saving a model as `path` has written."""
    files = [path, path.with_name(f"{path.name}.data")]
    if path.is_dir():
        with suppress(InputError):  # a damaged manifest vouches for no file
            names = file_names(read_manifest(path))
            files = [each for each in path.iterdir() if each.name in names]
    return filter(Path.is_file, files)


def refuse_in_the_way(paths: Iterable[Path]) -> None:
    """Raise InputError if anything exists at one of the paths."""
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} is in the way, and is not as this run wrote it; move it elsewhere")


def _is_as_written(file: OwnedFile) -> bool:
    if file.path.is_symlink() or not file.path.is_file():
        return False
    return file.digest is None or file.digest == hashed(file.path)
