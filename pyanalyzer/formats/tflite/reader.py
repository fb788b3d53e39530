"""Reads a flatbuffer into tables. The flatbuffers library trusts every offset, so this checks each."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from itertools import pairwise
from struct import calcsize, unpack_from
from typing import Any, NamedTuple

from pyanalyzer.errors import InputError
from pyanalyzer.formats.tflite.tables import (
    UNKNOWN_KIND,
    Field,
    Form,
    RawScalar,
    Table,
    UnknownOffset,
    fields_of,
    member_name,
)

IDENTIFIER = b"TFL3"
_MOST_EXPANSION, _LEAST_BUDGET = 8, 1 << 20
"""Tables can share their parts, so a small file could stand for more than any memory holds."""
_WIDEST_SCALAR = 8


class SourceFile(NamedTuple):
    """The file that a model was read from."""

    content: bytes
    root: Table
    end: int
    """Where the last known part of the flatbuffer ends."""
    weight_positions: list[int]
    """Where the data of each buffer inside the flatbuffer starts."""
    has_unknown_fields: bool
    has_unknown_offsets: bool
    """Whether it has parts of unknown extent, which cannot be moved apart."""


def read_file(content: bytes) -> SourceFile:
    """Read every table of a .tflite file. Raises InputError if it is none, or is damaged."""
    if content[4:8] != IDENTIFIER:
        raise InputError(f"it lacks the mark {IDENTIFIER.decode()} of a TensorFlow Lite model")
    return _Reader(content).read()


class _UnknownField(NamedTuple):
    table: Table
    slot: int
    start: int
    end: int
    """Where the next field starts, so there may be padding before it."""


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.content, self.view = content, memoryview(content)
        self.budget = _MOST_EXPANSION * len(content) + _LEAST_BUDGET
        self.spans = [(0, 8)]
        """The start and the end of each part that has been read."""
        self.vtables: dict[int, tuple[int, ...]] = {}
        self.unknown_fields: list[_UnknownField] = []
        self.weight_positions: list[int] = []

    def read(self) -> SourceFile:
        root = self._table("Model", self._target(0))
        has_unknown_offsets = self._keep_unknown_fields()
        return SourceFile(
            content=self.content,
            root=root,
            end=max(end for _, end in self.spans),
            weight_positions=self.weight_positions,
            has_unknown_fields=bool(self.unknown_fields),
            has_unknown_offsets=has_unknown_offsets,
        )

    def _require(self, start: int, size: int) -> None:
        if start < 0 or start + size > len(self.content):
            raise InputError("an offset points outside the file, which may be truncated")

    def _spend(self, size: int) -> None:
        self.budget -= size
        if self.budget < 0:
            raise InputError("its offsets lead to the same parts over and over")

    def _scalar(self, code: str, position: int) -> Any:
        self._require(position, calcsize(code))
        return unpack_from(code, self.content, position)[0]

    def _target(self, position: int) -> int:
        """Follow an offset. Each one leads forward, and that rules out circles."""
        distance: int = self._scalar("<i", position)
        if distance <= 0:
            raise InputError("an offset points backwards or at itself")
        return position + distance

    def _vector(self, position: int, item_size: int, terminator_size: int = 0) -> tuple[int, int]:
        """Return where the items of a vector start, and how many there are."""
        count: int = self._scalar("<I", position)
        size = 4 + count * item_size + terminator_size
        self._require(position, size)
        self.spans.append((position, position + size))
        return position + 4, count

    def _vtable(self, position: int) -> tuple[int, ...]:
        """Return the size of a table, and then how far into it each of its fields lies."""
        if position not in self.vtables:
            size = self._scalar("<H", position)
            if size < 4 or size % 2:
                raise InputError("a table has no valid list of its fields")
            self._require(position, size)
            self.spans.append((position, position + size))
            self.vtables[position] = unpack_from(f"<{size // 2 - 1}H", self.content, position + 2)
        return self.vtables[position]

    def _table(self, kind: str, position: int) -> Table:
        size, *distances = self._vtable(position - self._scalar("<i", position))
        self._require(position, size)
        self._spend(16 + 2 * len(distances))
        self.spans.append((position, position + size))
        table, fields = Table(kind, {}, position), fields_of(kind)
        for field, distance in zip(fields, distances, strict=False):
            if distance:
                table[field.name] = self._value(table, field, position + distance)
        if any(distances[len(fields) :]):
            end_of = dict(pairwise(sorted({*distances, size})))
            for slot, distance in enumerate(distances[len(fields) :], len(fields)):
                if distance >= size:
                    raise InputError("a field lies outside its table")
                if distance:
                    self._spend(end_of[distance] - distance)
                    start, end = position + distance, position + end_of[distance]
                    self.unknown_fields.append(_UnknownField(table, slot, start, end))
        return table

    def _value(self, table: Table, field: Field, position: int) -> Any:
        if field.form is Form.SCALAR:
            return self._scalar(f"<{field.code}", position)
        target = self._target(position)
        if field.form is Form.SCALARS:
            item_size = calcsize(f"<{field.code}")
            start, count = self._vector(target, item_size)
            self._spend(count * item_size)
            return unpack_from(f"<{count}{field.code}", self.content, start)
        if field.form is Form.STRING:
            start, count = self._vector(target, 1, terminator_size=1)
            self._spend(count)
            return self.content[start : start + count]
        if field.form is Form.BYTES:
            start, count = self._vector(target, 1)
            self._spend(count // _MOST_EXPANSION)  # sharing weights is common, and they are not copied
            if count and table.kind == "Buffer":
                self.weight_positions.append(start)
            return self.view[start : start + count]
        if field.form is Form.TABLES:
            start, count = self._vector(target, 4)
            return tuple(self._table(field.type, self._target(start + 4 * each)) for each in range(count))
        if field.form is Form.UNION:
            return self._table(member_name(field.type, table[f"{field.name}_type"]) or UNKNOWN_KIND, target)
        return self._table(field.type, target)

    def _keep_unknown_fields(self) -> bool:
        """Give each table its unknown fields, and say whether one of them may be an offset."""
        if not self.unknown_fields:
            return False
        spans = sorted(self.spans)
        offsets = [self._as_offset(field, spans) for field in self.unknown_fields]
        users = Counter(offset.target for offset in offsets if offset)
        for (table, slot, start, end), offset in zip(self.unknown_fields, offsets, strict=True):
            if offset is None:
                table.unknown[slot] = RawScalar(self.content[start:end], min(start & -start, _WIDEST_SCALAR))
            elif users[offset.target] > 1:  # one of them may be a number that leads there by chance
                table.unknown[slot] = offset._replace(is_certain=False)
            else:
                table.unknown[slot] = offset
        return bool(users)

    def _as_offset(self, field: _UnknownField, spans: list[tuple[int, int]]) -> UnknownOffset | None:
        """Read a field as an offset, unless it would lead where no table, vector or string starts."""
        if field.end - field.start < 4 or field.start % 4:
            return None
        target = field.start + self._scalar("<i", field.start)
        if target % 4 or not field.start < target <= len(self.content) - 4:
            return None
        following = bisect_right(spans, target, key=lambda span: span[0])
        start, end = spans[following - 1]
        if target == start and target not in self.vtables:  # a known field leads there too
            return UnknownOffset(target, is_certain=False)
        if target < end:
            return None
        gap_end = spans[following][0] if following < len(spans) else len(self.content)
        return UnknownOffset(target, is_certain=True) if self._may_start_part(target, gap_end) else None

    def _may_start_part(self, start: int, end: int) -> bool:
        """Say whether these bytes can start with the length of a vector, or with a table."""
        word = self._scalar("<i", start)
        if 0 <= word <= end - start - 4:
            return True
        vtable = start - word
        if vtable % 2 or not 0 <= vtable <= len(self.content) - 4:
            return False
        vtable_size, table_size = unpack_from("<2H", self.content, vtable)
        return bool(vtable_size >= 4 and vtable_size % 2 == 0 and 4 <= table_size <= end - start)
