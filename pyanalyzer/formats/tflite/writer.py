"""Writes tables as a .tflite file, with all that the source file held beside them.

Usually every table is written anew, so what an edit removed is gone. If the source has parts of unknown
extent, it is kept whole behind the tables that have changed, and those point into it.
"""

from __future__ import annotations

from collections.abc import Callable
from math import gcd
from struct import calcsize, pack
from typing import Any

from flatbuffers import Builder

from pyanalyzer.errors import InputError
from pyanalyzer.formats.tflite.reader import IDENTIFIER, SourceFile
from pyanalyzer.formats.tflite.tables import Field, Form, RawScalar, Table, UnknownOffset, fields_of
from pyanalyzer.formats.tflite.trailer import Trailer, outside_ranges, with_moved_ranges

_LEAST_ALIGNMENT, _MOST_ALIGNMENT = 16, 4096
_MOST_LONE_ALIGNMENT = 64
"""A few buffers can share a higher alignment by chance, and keeping that would only waste bytes."""
_FEW_BUFFERS = 4


def file_content(root: Table, source: SourceFile) -> bytes:
    """Make the file for `root`, which is the root of `source` or was made from it by edits."""
    alignment = _weight_alignment(source)
    trailer = Trailer(source, root, alignment)

    def front_for(move: Callable[[int], int]) -> bytes:
        return _Writer(source, alignment).finish(with_moved_ranges(root, move))

    front = front_for(lambda position: position)
    if outside_ranges(root):
        # Their new places depend on the size of the front, which does not depend on them.
        size = len(front)
        front = front_for(lambda position: trailer.moved(position, size))
    return front + trailer.content(len(front))


def _weight_alignment(source: SourceFile) -> int:
    """Find the alignment that all weights have in the source, and raise it to what the schema asks for."""
    positions = [*source.weight_positions, *(start for start, _ in outside_ranges(source.root))]
    most = _MOST_ALIGNMENT if len(positions) > _FEW_BUFFERS else _MOST_LONE_ALIGNMENT
    return max(gcd(most, *positions), _LEAST_ALIGNMENT)


class _Writer:
    """Builds the flatbuffer. The library works backwards, and counts its offsets from the end."""

    def __init__(self, source: SourceFile, alignment: int) -> None:
        self.builder, self.alignment = Builder(len(source.content)), alignment
        self.written: dict[int, int] = {}
        """The offset of each table so far, by its `id`, since new tensors share parts with old ones."""
        self.source_start = 0
        """The offset of the source file's first byte, if that file is kept whole."""
        if source.has_unknown_offsets:
            self.source_start = self._bytes(source.content, alignment) - 4
        else:
            self.builder.Prep(alignment, 0)  # which makes the length a multiple of it

    def finish(self, root: Table) -> bytes:
        """Return the flatbuffer, up to where the source file starts if that is kept."""
        self.builder.Finish(self._table(root), file_identifier=IDENTIFIER)
        return bytes(self.builder.Output()[: self.builder.Offset() - self.source_start])

    def _table(self, table: Table) -> int:
        if self.source_start and table.position is not None:
            return self.source_start - table.position
        if id(table) not in self.written:
            self.written[id(table)] = self._new_table(table)
        return self.written[id(table)]

    def _new_table(self, table: Table) -> int:
        builder, fields = self.builder, fields_of(table.kind)
        offsets: dict[int, int] = {}
        scalars: dict[int, RawScalar] = {}
        for slot, field in enumerate(fields):
            if field.name not in table:
                continue
            if field.form is Form.SCALAR:
                content = pack(f"<{field.code}", table[field.name])
                scalars[slot] = RawScalar(content, alignment=len(content))
            else:
                offsets[slot] = self._object(field, table[field.name], table.kind)
        for slot, unknown in table.unknown.items():
            if isinstance(unknown, UnknownOffset):
                offsets[slot] = self._unknown_target(unknown, table.kind)
            else:
                scalars[slot] = unknown
        builder.StartObject(max([*offsets, *scalars], default=-1) + 1)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, scalar in sorted(scalars.items(), key=lambda item: -item[1].alignment):
            builder.Prep(scalar.alignment, len(scalar.content))
            for byte in reversed(scalar.content):
                builder.PrependByte(byte)
            builder.Slot(slot)
        return int(builder.EndObject())

    def _unknown_target(self, unknown: UnknownOffset, kind: str) -> int:
        if not unknown.is_certain:
            raise InputError(
                f"cannot change a {kind} table without loss, as it has a field of a later schema "
                "that could be a number or an offset"
            )
        return self.source_start - unknown.target

    def _object(self, field: Field, value: Any, kind: str) -> int:
        """Write what a field points at."""
        builder = self.builder
        if field.form is Form.STRING:
            return int(builder.CreateString(value))
        if field.form is Form.BYTES:
            return self._bytes(bytes(value), self.alignment if kind == "Buffer" else _LEAST_ALIGNMENT)
        if field.form is Form.SCALARS:
            # The library writes numbers one at a time, which is slow for the scales of every channel.
            item_size = calcsize(f"<{field.code}")
            offset = self._bytes(pack(f"<{len(value)}{field.code}", *value), item_size)
            builder.Bytes[builder.Head() : builder.Head() + 4] = pack("<I", len(value))
            return offset
        if field.form is Form.TABLES:
            offsets = [self._table(each) for each in value]
            builder.StartVector(4, len(offsets), 4)
            for each in reversed(offsets):
                builder.PrependUOffsetTRelative(each)
            return int(builder.EndVector())
        return self._table(value)

    def _bytes(self, content: bytes, alignment: int) -> int:
        self.builder.Prep(alignment, len(content))
        return int(self.builder.CreateByteVector(content))
