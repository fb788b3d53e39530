"""Read and write .pt2 files. Only the JSON is parsed: weights and pickles are copied, never opened."""

from __future__ import annotations

import io
import json
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.program import Storage
from pyanalyzer.util.files import MOST_FILE_BYTES, compressed, new_file, read_bytes, uncompressed_name
from pyanalyzer.util.messages import one_line

_SCHEMA_VERSION = 8
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Archive:
    """A .pt2 file, which is a zip archive, with its JSON parsed and possibly edited."""

    path: Path
    zip_data: bytes | None
    """The zip archive itself if the file is compressed again, as in m.pt2.xz, and otherwise None."""
    checksums: Mapping[str, int]
    """The CRC of each entry that a saved copy must have."""
    entry_bytes: Mapping[str, int]
    program_entry: str
    """The name of the entry that holds `document`."""
    document: Any
    """The program, in torch's JSON schema."""
    weight_tables: Mapping[str, Any]
    """The tables that say where the weights and the constants are stored, by the names of their entries."""
    emptied_entries: Collection[str] = ()
    """The entries that a saved copy has with no content."""

    @classmethod
    def read(cls, path: Path) -> Archive:
        """Parse the JSON of a file. Raises InputError unless it holds one program of a known version."""
        zip_data = None if uncompressed_name(path) == path else read_bytes(path)
        with open_zip(path, zip_data) as file:
            programs = _json_entries(file, folders=["models"])
            if len(programs) != 1:
                content = "no exported program that is recent enough"
                if programs:
                    content = f"{len(programs)} exported programs"
                raise InputError(f"{path} holds {content}; write one with torch.export.save")
            table_entries = _json_entries(file, folders=["data/weights", "data/constants"])
            if sum(file.getinfo(name).file_size for name in (*programs, *table_entries)) > MOST_FILE_BYTES:
                raise InputError(f"the graph in {path} unpacks to more than 2 GiB")
            document = json.loads(file.read(programs[0]))
            tables = {name: json.loads(file.read(name)) for name in table_entries}
            entries = file.infolist()
        version = document["schema_version"]["major"]
        if version != _SCHEMA_VERSION:
            raise InputError(
                f"{path} has version {version} of torch's schema, and only {_SCHEMA_VERSION} is known"
            )
        return cls(
            path=path.absolute(),
            zip_data=zip_data,
            checksums={entry.filename: entry.CRC for entry in entries},
            entry_bytes={entry.filename: entry.file_size for entry in entries},
            program_entry=programs[0],
            document=document,
            weight_tables={name: table["config"] for name, table in tables.items()},
        )

    @property
    def storages(self) -> dict[str, Storage]:
        """The entry that holds each weight, by the weight's path in the module."""
        storages = {}
        for table_entry, table in self.weight_tables.items():
            for weight, metadata in table.items():
                entry = str(PurePosixPath(table_entry).with_name(metadata["path_name"]))
                storages[weight] = Storage(entry, bytes=self.entry_bytes.get(entry, 0))
        return storages

    def revised(self, document: Any, dropped_weights: Collection[str]) -> Archive:
        """Return an archive with another program, and without the entries that only dropped weights use."""
        entries = {weight: storage.key for weight, storage in self.storages.items()}
        needed = {entry for weight, entry in entries.items() if weight not in dropped_weights}
        unneeded = set(entries.values()) - needed
        tables = {
            entry: {weight: metadata for weight, metadata in table.items() if weight not in dropped_weights}
            for entry, table in self.weight_tables.items()
        }
        checksums = {name: checksum for name, checksum in self.checksums.items() if name not in unneeded}
        return replace(self, checksums=checksums, document=document, weight_tables=tables)

    def without_example_inputs(self) -> Archive:
        """Return an archive that holds no example inputs, which torch marks by an empty entry."""
        entries = [name for name in self.checksums if PurePosixPath(name).parent.name == "sample_inputs"]
        return replace(self, emptied_entries=entries)

    def write(self, path: Path) -> None:
        """Write the JSON anew, and copy every other entry from the file that was read."""
        documents = {entry: {"config": table} for entry, table in self.weight_tables.items()}
        documents[self.program_entry] = self.document
        with new_file(path) as scratch, open_zip(self.path, self.zip_data) as old:
            present = {entry.filename: entry.CRC for entry in old.infolist()}
            for name, checksum in self.checksums.items():
                if name not in documents and present.get(name) != checksum:
                    raise InputError(f"{self.path} has changed since it was loaded, and it held the weights")
            with zipfile.ZipFile(scratch, "w") as new:
                for name in self.checksums:
                    if name in documents:
                        new.writestr(zipfile.ZipInfo(name), json.dumps(documents[name]))
                    elif name in self.emptied_entries:
                        new.writestr(zipfile.ZipInfo(name), b"")
                    else:
                        _copy_entry(name, old, new)
            if uncompressed_name(path) != path:
                scratch.write_bytes(compressed(scratch.read_bytes(), path))


def _json_entries(file: zipfile.ZipFile, folders: Collection[str]) -> list[str]:
    """List the JSON entries in these folders. They lie under one top folder, which may have any name."""
    paths = [PurePosixPath(name) for name in file.namelist() if name.endswith(".json")]
    return [str(path) for path in paths if "/".join(path.parent.parts[1:]) in folders]


def _copy_entry(name: str, old: zipfile.ZipFile, new: zipfile.ZipFile) -> None:
    entry = zipfile.ZipInfo(name)
    entry.file_size = old.getinfo(name).file_size  # tells zipfile whether the entry needs zip64
    with old.open(name) as source, new.open(entry, "w") as target:
        shutil.copyfileobj(source, target)


@contextmanager
def open_zip(path: Path, zip_data: bytes | None) -> Iterator[zipfile.ZipFile]:
    """Open the archive, and turn whatever zipfile raises while it is in use into an InputError."""
    try:
        stream = path.open("rb") if zip_data is None else io.BytesIO(zip_data)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        with stream, zipfile.ZipFile(stream) as file:
            yield file
    except _ZIP_ERRORS as error:
        raise InputError(f"{path} is not a .pt2 archive, or is damaged: {one_line(error)}") from None
