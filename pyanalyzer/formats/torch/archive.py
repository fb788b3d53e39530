"""A .pt2 file. Only its JSON is read: weights and pickles are copied, and never opened."""

from __future__ import annotations

import io
import json
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.program import Storage
from pyanalyzer.util.files import MOST_FILE_BYTES, compressed, new_file, read_bytes, uncompressed_name
from pyanalyzer.util.messages import one_line

_SCHEMA = 8
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Archive:
    path: Path
    packed: bytes | None
    """The zip file itself, if `path` is compressed."""
    checksums: Mapping[str, int]
    entry_bytes: Mapping[str, int]
    program_entry: str
    document: Any
    payloads: Mapping[str, Any]
    """By entry: the tables of weights and of constants."""

    @classmethod
    def read(cls, path: Path) -> Archive:
        packed = None if uncompressed_name(path) == path else read_bytes(path)
        with _opened(path, packed) as file:
            entries = [PurePosixPath(name) for name in file.namelist() if name.endswith(".json")]
            programs = [str(each) for each in entries if each.parts[1:-1] == ("models",)]
            if len(programs) != 1:
                cause = (
                    f"{len(programs)} exported programs"
                    if programs
                    else "no exported program that is recent enough"
                )
                raise InputError(f"{path} holds {cause}; write one with torch.export.save")
            tables = [
                str(x) for x in entries if x.parts[1:-1] in (("data", "weights"), ("data", "constants"))
            ]
            if sum(file.getinfo(name).file_size for name in (*programs, *tables)) > MOST_FILE_BYTES:
                raise InputError(f"the graph in {path} unpacks to more than 2 GiB")
            document, *payloads = (json.loads(file.read(name)) for name in (*programs, *tables))
            checksums = {each.filename: each.CRC for each in file.infolist()}
            entry_bytes = {each.filename: each.file_size for each in file.infolist()}
        if (major := document["schema_version"]["major"]) != _SCHEMA:
            raise InputError(f"{path} has version {major} of torch's schema, and only {_SCHEMA} is known")
        by_entry = {name: payload["config"] for name, payload in zip(tables, payloads, strict=True)}
        return cls(path.absolute(), packed, checksums, entry_bytes, programs[0], document, by_entry)

    @property
    def storages(self) -> dict[str, Storage]:
        """The entry that holds each weight."""
        entries = {
            target: str(PurePosixPath(entry).with_name(about["path_name"]))
            for entry, table in self.payloads.items()
            for target, about in table.items()
        }
        return {target: Storage(entry, self.entry_bytes.get(entry, 0)) for target, entry in entries.items()}

    def revised(self, document: Any, dropped: Collection[str]) -> Archive:
        storages = {target: storage.key for target, storage in self.storages.items()}
        gone = set(storages.values()) - {entry for target, entry in storages.items() if target not in dropped}
        return Archive(
            self.path,
            self.packed,
            {name: checksum for name, checksum in self.checksums.items() if name not in gone},
            self.entry_bytes,
            self.program_entry,
            document,
            {
                entry: {target: about for target, about in table.items() if target not in dropped}
                for entry, table in self.payloads.items()
            },
        )

    def write(self, path: Path) -> None:
        texts = {entry: {"config": table} for entry, table in self.payloads.items()}
        texts[self.program_entry] = self.document
        with new_file(path) as scratch, _opened(self.path, self.packed) as old:
            found = {each.filename: each.CRC for each in old.infolist()}
            if any(
                found.get(name) != checksum for name, checksum in self.checksums.items() if name not in texts
            ):
                raise InputError(f"{self.path} has changed since it was loaded, and it held the weights")
            with zipfile.ZipFile(scratch, "w") as new:
                for name in self.checksums:
                    entry = zipfile.ZipInfo(name)
                    if name in texts:
                        new.writestr(entry, json.dumps(texts[name]))
                        continue
                    entry.file_size = old.getinfo(name).file_size  # tells whether it needs zip64
                    with old.open(name) as source, new.open(entry, "w") as target:
                        shutil.copyfileobj(source, target)
            if uncompressed_name(path) != path:
                scratch.write_bytes(compressed(scratch.read_bytes(), path))


@contextmanager
def _opened(path: Path, packed: bytes | None) -> Iterator[zipfile.ZipFile]:
    try:
        stream = path.open("rb") if packed is None else io.BytesIO(packed)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        with stream, zipfile.ZipFile(stream) as file:
            yield file
    except _ZIP_ERRORS as error:
        raise InputError(f"{path} is not a .pt2 archive, or is damaged: {one_line(error)}") from None
