"""What lies behind the flatbuffer: buffers at absolute offsets, a zip of labels, or anything else."""

from __future__ import annotations

import io
from collections.abc import Callable
from struct import pack_into, unpack_from
from zipfile import BadZipFile, ZipFile

from pyanalyzer.formats.tflite.reader import SourceFile
from pyanalyzer.formats.tflite.tables import Table

_RANGE_FIELDS = {
    "Buffer": ("offset", "size"),
    "Operator": ("large_custom_options_offset", "large_custom_options_size"),
}
_ZIP_END_MARK = b"PK\5\6"
_ZIP_DIRECTORY_FIELD = 16
"""Where the record at the end of a zip holds the offset of its directory."""
_ZIP_LENGTH_FIELDS, _ZIP_OFFSET_FIELD, _ZIP_ENTRY_SIZE = 28, 42, 46
"""Where an entry of that directory holds its three lengths and its file's offset, and its fixed size."""


def outside_range(table: Table) -> tuple[int, int] | None:
    """Return the start and the end of what a buffer or an operator keeps behind the flatbuffer, or None."""
    offset, size = _RANGE_FIELDS[table.kind]
    if table.get(offset, 0) <= 1:  # the converter writes 1 while it does not know the place yet
        return None
    return table[offset], table[offset] + table[size]


def outside_ranges(root: Table) -> list[tuple[int, int]]:
    """List all such ranges of a model."""
    operators = [operator for graph in root["subgraphs"] for operator in graph["operators"]]
    return [found for table in (*root["buffers"], *operators) if (found := outside_range(table))]


def with_moved_ranges(root: Table, move: Callable[[int], int]) -> Table:
    """Return a root in which each such range starts where `move` says."""

    def moved(table: Table) -> Table:
        found = outside_range(table)
        return table.replaced(**{_RANGE_FIELDS[table.kind][0]: move(found[0])}) if found else table

    def with_moved_options(graph: Table) -> Table:
        if not any(map(outside_range, graph["operators"])):
            return graph
        return graph.replaced(operators=tuple(map(moved, graph["operators"])))

    subgraphs = tuple(map(with_moved_options, root["subgraphs"]))
    return root.replaced(buffers=tuple(map(moved, root["buffers"])), subgraphs=subgraphs)


class Trailer:
    """The bytes of the source that follow a new flatbuffer. They move only by multiples of `alignment`."""

    def __init__(self, source: SourceFile, root: Table, alignment: int) -> None:
        self._source = source
        kept = outside_ranges(root)
        self._start = 0 if source.has_unknown_offsets else min([source.end, *(start for start, _ in kept)])
        self._padding = self._start % alignment
        self._cuts: list[tuple[int, int]] = []
        """The ranges that held only what an edit has removed."""
        reached = source.end
        for start, end in sorted(set(outside_ranges(source.root)).difference(kept)):
            if start >= reached and not any(low < end and start < high for low, high in kept):
                self._cuts.append((start, end - (end - start) % alignment))
                reached = end
        if source.has_unknown_offsets:  # an unknown offset may lead across a range
            self._cuts = []
        self._is_only_padding = not kept and not source.content[self._start :].strip(b"\0")

    def moved(self, position: int, front_size: int) -> int:
        """Say where a byte of the source lies in the new file."""
        cut = sum(end - start for start, end in self._cuts if end <= position)
        return front_size + self._padding + position - self._start - cut

    def content(self, front_size: int) -> bytes:
        """Return the bytes to write after a flatbuffer of this size."""
        if self._is_only_padding:
            return b""
        content = bytearray(self._source.content)
        for field in _absolute_zip_offsets(self._source.content):
            (offset,) = unpack_from("<I", content, field)
            if offset >= self._start:
                pack_into("<I", content, field, self.moved(offset, front_size))
        for start, end in reversed(self._cuts):
            del content[start:end]
        return bytes(self._padding) + content[self._start :]


def _absolute_zip_offsets(content: bytes) -> list[int]:
    """Find the fields of an appended zip that count from the start of the whole file, as MediaPipe's do."""
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            entry, count = archive.start_dir, len(archive.infolist())
    except (BadZipFile, ValueError, NotImplementedError):
        return []
    directory_field = content.rfind(_ZIP_END_MARK) + _ZIP_DIRECTORY_FIELD
    if content[directory_field : directory_field + 4] != entry.to_bytes(4, "little"):
        return []  # they count from the start of the zip, so it can move as it is
    fields = [directory_field]
    for _ in range(count):
        fields.append(entry + _ZIP_OFFSET_FIELD)
        entry += _ZIP_ENTRY_SIZE + sum(unpack_from("<3H", content, entry + _ZIP_LENGTH_FIELDS))
    return fields
