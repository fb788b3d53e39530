"""Parse protobuf text that has one field on each line, as GE writes it, faster than protobuf's parser does.

A dump repeats the same few lines. So each different line is turned into its binary form once, and protobuf's
compiled code then reads the joined pieces. Any other text, and any fault, is left to protobuf's own parser.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from google.protobuf import message_factory, text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

_LINE = re.compile(r"(\w+)(?: \{|: (.+))")
_PLAIN_STRING = re.compile(r'"[^"\\]*"')
_PLAIN_INTEGER = re.compile(r"-?[1-9][0-9]{0,18}")
_LENGTH_DELIMITED = 2
"""The wire type of a field that holds a message."""


class _UnusualTextError(Exception):
    """The text is not in the form that this module reads."""


class _Field(NamedTuple):
    """What one line says."""

    encoded: bytes
    """The whole field, or only its tag if the line opens a message."""
    bit: int
    """The field's own bit in a set of fields, or 0 if it may be repeated."""
    opens: _Lines | None


class _Lines(dict[str, _Field]):
    """The meaning of the lines that were met in one type of message. A new line is worked out on demand."""

    def __init__(self, descriptor: Any, by_type: dict[str, _Lines]) -> None:
        self._fields = descriptor.fields_by_name
        self._message_class = message_factory.GetMessageClass(descriptor)
        self._by_type = by_type
        by_type[descriptor.full_name] = self

    def __missing__(self, line: str) -> _Field:
        parts = _LINE.fullmatch(line)
        if not parts or parts[1] not in self._fields:
            raise _UnusualTextError
        field, value = self._fields[parts[1]], parts[2]
        if (value is None) != (field.message_type is not None):
            raise _UnusualTextError
        bit = 0 if field.is_repeated else 1 << field.index
        if value is None:
            inner = self._by_type.get(field.message_type.full_name)
            if inner is None:
                inner = _Lines(field.message_type, self._by_type)
            self[line] = _Field(_varint(field.number << 3 | _LENGTH_DELIMITED), bit, inner)
        else:
            self[line] = _Field(self._message_with(field, value).SerializeToString(), bit, None)
        return self[line]

    def _message_with(self, field: Any, text: str) -> Any:
        """Make a message with one field. Names and offsets seldom repeat, so they take a shorter way."""
        value: str | int
        if field.type == FieldDescriptor.TYPE_STRING and _PLAIN_STRING.fullmatch(text):
            value = text[1:-1]
        elif field.type == FieldDescriptor.TYPE_INT64 and _PLAIN_INTEGER.fullmatch(text):
            value = int(text)
        else:
            message = text_format.Parse(f"{field.name}: {text}", self._message_class())
            if [each for each, _ in message.ListFields()] != [field]:
                raise _UnusualTextError
            return message
        return self._message_class(**{field.name: [value] if field.is_repeated else value})


def parse_lines(text: str, message_class: Any) -> Any:
    """Return the message that `text` holds, or None if it is faulty or not written one field to a line."""
    try:
        return message_class.FromString(_encoded(text, _Lines(message_class.DESCRIPTOR, {})))
    except (_UnusualTextError, text_format.ParseError, DecodeError, ValueError):
        return None


def _encoded(text: str, lines: _Lines) -> bytes:
    """Convert the text of a message to its binary form."""
    content, fields_seen = bytearray(), 0
    enclosing: list[tuple[_Lines, bytearray, int]] = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        if line == "}" and enclosing:
            inner = content
            lines, content, fields_seen = enclosing.pop()
            content += _varint(len(inner))
            content += inner
            continue
        encoded, bit, opens = lines[line]
        if fields_seen & bit:  # text forbids a second value, where the binary form would take it
            raise _UnusualTextError
        fields_seen |= bit
        content += encoded
        if opens is not None:
            enclosing.append((lines, content, fields_seen))
            lines, content, fields_seen = opens, bytearray(), 0
    if enclosing:
        raise _UnusualTextError
    return bytes(content)


def _varint(number: int) -> bytes:
    """Write a number in groups of seven bits, lowest first. The top bit of a byte says that more follow."""
    groups = bytearray()
    while number > 127:
        groups.append(number & 127 | 128)
        number >>= 7
    groups.append(number)
    return bytes(groups)
