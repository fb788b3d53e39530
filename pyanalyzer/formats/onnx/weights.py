"""External weights: copied piece by piece into a file beside the new model, never loaded.

An existing data file is never overwritten or removed, since another model may use it.
"""

from __future__ import annotations

import filecmp
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pyanalyzer.errors import InputError
from pyanalyzer.files import scratch_beside, uncompressed_name
from pyanalyzer.formats.model import data_file
from pyanalyzer.formats.onnx.bodies import Bodies, text
from pyanalyzer.formats.onnx.protos import TensorProto
from pyanalyzer.formats.onnx.tensors import stored_tensors, tensor_bytes

_CHUNK = 1 << 22
# Runtimes map large tensors into memory, which needs them to start on a page.
_PAGE, _WORD = 4096, 64


class Extent(NamedTuple):
    location: str
    offset: int
    length: int


def may_have_external(encoded: bytes) -> bool:
    """Every external tensor has this key. Looking for it is much faster than visiting every node."""
    return b"location" in encoded


def external_extents(bodies: Bodies) -> list[tuple[TensorProto, Extent]]:
    tensors = (tensor for body in bodies.all() for tensor in stored_tensors(body))
    return [(tensor, _extent(tensor)) for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def _extent(tensor: TensorProto) -> Extent:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    numbers = [entries.get("offset") or "0", entries.get("length") or str(tensor_bytes(tensor))]
    if not entries.get("location") or not all(re.fullmatch("[0-9]{1,18}", text(each)) for each in numbers):
        raise InputError(
            f"the external data of {text(tensor.name)!r} has no valid location, offset or length"
        )
    return Extent(text(entries["location"]), *map(int, numbers))


def external_bytes(source: Path, tensor: TensorProto) -> bytes | None:
    extent = _extent(tensor)
    path = data_file(source, extent.location)
    if not path.is_file() or extent.offset + extent.length > path.stat().st_size:
        return None
    with path.open("rb") as data:
        data.seek(extent.offset)
        return data.read(min(extent.length, tensor_bytes(tensor)))


@contextmanager
def relocated(tensors: Sequence[tuple[TensorProto, Extent]], source: Path, target: Path) -> Iterator[Path]:
    """Copy the data, and point `tensors` at the copy. A new file goes again if the block fails."""
    scratch, made = scratch_beside(target), None
    offsets: dict[Extent, int] = {}
    try:
        with scratch.open("wb") as copy:
            for tensor, extent in tensors:
                if extent not in offsets:
                    offsets[extent] = _append(
                        copy, data_file(source, extent.location), extent, text(tensor.name)
                    )
        stem = uncompressed_name(target).name
        names = (target.with_name(f"{stem}{f'.{number}' if number else ''}.data") for number in count())
        path = next(
            name
            for name in names
            if not name.is_symlink() and (not name.exists() or filecmp.cmp(scratch, name, shallow=False))
        )
        if not path.exists():
            made = scratch.rename(path)
        for tensor, extent in tensors:
            entries = {entry.key: entry.value for entry in tensor.external_data if entry.key != "checksum"}
            entries |= {"location": path.name, "offset": str(offsets[extent]), "length": str(extent.length)}
            del tensor.external_data[:]
            for key, value in entries.items():
                tensor.external_data.add(key=key, value=value)
        yield path
        made = None
    finally:
        scratch.unlink(missing_ok=True)
        if made:
            made.unlink()


def _append(copy: BinaryIO, path: Path, extent: Extent, name: str) -> int:
    copy.write(bytes(-copy.tell() % (_PAGE if extent.length >= 16 * _PAGE else _WORD)))
    start = copy.tell()
    if extent.offset + extent.length > path.stat().st_size:
        raise InputError(f"{path} is too short for the tensor {name!r}")
    with path.open("rb") as data:
        data.seek(extent.offset)
        for done in range(0, extent.length, _CHUNK):
            copy.write(data.read(min(_CHUNK, extent.length - done)))
    return start
