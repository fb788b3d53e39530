"""Find a model's external weights, and copy them into a file beside a new model without loading them.

An existing data file is never overwritten or removed, since another model may use it.
"""

from __future__ import annotations

import filecmp
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pyanalyzer.core.model import data_file
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Bodies, text
from pyanalyzer.formats.onnx.protos import TensorProto
from pyanalyzer.formats.onnx.tensors import stored_tensors, tensor_bytes
from pyanalyzer.util.files import scratch_beside, uncompressed_name, writing

_CHUNK_BYTES = 1 << 22
_NUMBER = re.compile("[0-9]{1,18}")
_ALIGNMENT = 64
# Runtimes map large tensors into memory, which needs them to start on a page.
_PAGE_BYTES = 4096
_LARGE_TENSOR_BYTES = 16 * _PAGE_BYTES
# onnxruntime keeps a weight's prepacked forms in its file, and lists them in entries such as
# prepacked_0: KEY|OFFSET;LENGTH;CHECKSUM|OFFSET;LENGTH;CHECKSUM
_PREPACKED = "prepacked"
_BLOB = re.compile(r"(?<=\|)([0-9]{1,18});([0-9]{1,18})(?=;)")


class Extent(NamedTuple):
    """A range of bytes in a file. `location` is the file's path from the model's folder."""

    location: str
    offset: int
    length: int


def may_have_external(encoded: bytes) -> bool:
    """Say whether a serialised model may have external data. This is faster than visiting its nodes."""
    return b"location" in encoded  # every external tensor has this key


def external_extents(bodies: Bodies) -> list[tuple[TensorProto, Extent]]:
    """List each tensor whose data is external, with where that data lies."""
    tensors = (tensor for body in bodies.all() for tensor in stored_tensors(body))
    return [(tensor, extent_of(tensor)) for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def extent_of(tensor: TensorProto) -> Extent:
    """Say where the data of an external tensor lies."""
    entries = {entry.key: text(entry.value) for entry in tensor.external_data}
    location = entries.get("location")
    offset = entries.get("offset") or "0"
    length = entries.get("length") or str(tensor_bytes(tensor))
    if not (location and _NUMBER.fullmatch(offset) and _NUMBER.fullmatch(length)):
        raise InputError(
            f"the external data of {text(tensor.name)!r} has no valid location, offset or length"
        )
    return Extent(location, int(offset), int(length))


def external_bytes(source: Path, tensor: TensorProto) -> bytes | None:
    """Read the data of a tensor of the model at `source`; None if its file is absent or too short."""
    extent = extent_of(tensor)
    path = data_file(source, extent.location)
    if not path.is_file() or extent.offset + extent.length > path.stat().st_size:
        return None
    with path.open("rb") as data:
        data.seek(extent.offset)
        return data.read(min(extent.length, tensor_bytes(tensor)))


def prepacked(tensor: TensorProto, extent: Extent) -> list[Extent]:
    """List where onnxruntime has stored prepacked forms of a tensor that lies at `extent`."""
    blobs = []
    for value in _prepacked_entries(tensor).values():
        found = _BLOB.findall(value)
        if len(found) != value.count("|"):
            raise InputError(f"the prepacked data of {text(tensor.name)!r} has no valid offset or length")
        blobs += [Extent(extent.location, int(offset), int(length)) for offset, length in found]
    return blobs


def _prepacked_entries(tensor: TensorProto) -> dict[str, str]:
    return {
        entry.key: text(entry.value)
        for entry in tensor.external_data
        if text(entry.key).startswith(_PREPACKED)
    }


def set_entries(tensor: TensorProto, changed: Mapping[str, str]) -> None:
    """Point a tensor at other data. Its checksum goes, since that is of the old file."""
    entries = {entry.key: entry.value for entry in tensor.external_data if entry.key != "checksum"}
    del tensor.external_data[:]
    for key, value in {**entries, **changed}.items():
        tensor.external_data.add(key=key, value=value)


def relocate(
    tensors: Sequence[tuple[TensorProto, Extent]],
    source: Path,
    target: Path,
    reserved: Collection[str],
    undo: ExitStack,
) -> Path:
    """Copy the data to a file beside `target`, and point `tensors` at it.

    The file has none of the `reserved` names. If it is new, `undo` removes it.
    """
    scratch = scratch_beside(target)
    offsets: dict[Extent, int] = {}
    try:
        with writing(f"the weights of {target}"), scratch.open("wb") as copy:
            for tensor, extent in tensors:
                file = data_file(source, extent.location)
                for part in (extent, *prepacked(tensor, extent)):
                    if part not in offsets:
                        offsets[part] = _append(copy, file, part, text(tensor.name))
        path = _name_for(scratch, target, reserved)
        if not path.exists():
            undo.callback(path.unlink, missing_ok=True)
            scratch.rename(path)
    finally:
        scratch.unlink(missing_ok=True)
    for tensor, extent in tensors:
        moved = partial(_moved_blob, extent.location, offsets)
        entries = {key: _BLOB.sub(moved, value) for key, value in _prepacked_entries(tensor).items()}
        entries |= {"location": path.name, "offset": str(offsets[extent]), "length": str(extent.length)}
        set_entries(tensor, entries)
    return path


def _moved_blob(location: str, new_offsets: Mapping[Extent, int], blob: re.Match[str]) -> str:
    """Rewrite the "OFFSET;LENGTH" of a prepacked form for the new file."""
    offset, length = blob.groups()
    return f"{new_offsets[Extent(location, int(offset), int(length))]};{length}"


def _name_for(data: Path, target: Path, reserved: Collection[str]) -> Path:
    """Find the first of OUT.data, OUT.1.data and so on that is free, or holds this very data."""
    stem = uncompressed_name(target).name
    paths = (target.with_name(f"{stem}.{number}.data" if number else f"{stem}.data") for number in count())
    return next(
        path
        for path in paths
        if path.name not in reserved
        and not path.is_symlink()
        and (not path.exists() or filecmp.cmp(data, path, shallow=False))
    )


def _append(copy: BinaryIO, path: Path, extent: Extent, name: str) -> int:
    """Copy an extent of `path` to the aligned end of `copy`, and return the offset that it has there."""
    alignment = _PAGE_BYTES if extent.length >= _LARGE_TENSOR_BYTES else _ALIGNMENT
    copy.write(bytes(-copy.tell() % alignment))
    start = copy.tell()
    if extent.offset + extent.length > path.stat().st_size:
        raise InputError(f"{path} is too short for the tensor {name!r}")
    with path.open("rb") as data:
        data.seek(extent.offset)
        for done in range(0, extent.length, _CHUNK_BYTES):
            copy.write(data.read(min(_CHUNK_BYTES, extent.length - done)))
    return start
