"""The tables of a flatbuffer as Python objects, and what the schema says of their fields."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from pyanalyzer.formats.tflite.schema import ENUMS, TABLES, UNIONS

_SCALAR_CODES = {
    "bool": "?",
    "byte": "b",
    "ubyte": "B",
    "ushort": "H",
    "int": "i",
    "uint": "I",
    "long": "q",
    "ulong": "Q",
    "float": "f",
}
UNKNOWN_KIND = "?"
"""The kind of a table that is a member of a union which the schema does not list."""


class Form(Enum):
    """How a field is stored, and so which Python type holds it."""

    SCALAR = auto()
    STRING = auto()
    """Held as bytes, since nothing makes a file's names valid UTF-8."""
    BYTES = auto()
    """Held as a memoryview of the file, so that weights are never copied."""
    SCALARS = auto()
    TABLE = auto()
    TABLES = auto()
    UNION = auto()
    """A table. The field before it, whose name ends in `_type`, says which kind."""


class Field(NamedTuple):
    """One slot of a table."""

    name: str
    form: Form
    type: str
    """The name of its scalar, enum, table or union. That of a vector is that of its elements."""
    code: str
    """The `struct` code of its scalars, if it has any."""
    default: Any


class RawScalar(NamedTuple):
    """The bytes of a field that holds no offset."""

    content: bytes
    alignment: int


class UnknownOffset(NamedTuple):
    """A field that the schema does not list, and that points at `target` in the file."""

    target: int
    is_certain: bool
    """False if it could as well be a number."""


class Table(dict[str, Any]):
    """The fields that a table has. One that it lacks reads as its default. It is never changed once made."""

    __slots__ = ("kind", "position", "unknown")

    def __init__(self, kind: str, fields: Mapping[str, Any], position: int | None = None) -> None:
        super().__init__(fields)
        self.kind = kind
        self.position = position
        """Where it lies in the file that was read. None for a table that an edit has made."""
        self.unknown: dict[int, RawScalar | UnknownOffset] = {}
        """The fields that a later schema has added, by slot."""

    def __missing__(self, name: str) -> Any:
        return fields_by_name(self.kind)[name].default

    def replaced(self, **changes: Any) -> Table:
        """Return a copy with other values in some fields. None leaves a field out."""
        table = Table(self.kind, {**self, **changes})
        for name, value in changes.items():
            if value is None:
                del table[name]
        table.unknown = self.unknown
        return table

    def with_numbers(self, **changes: int | tuple[int, ...]) -> Table:
        """Do as `replaced`, but touch no field that has that value already."""
        effective = {name: value for name, value in changes.items() if value != self[name]}
        return self.replaced(**effective) if effective else self


@cache
def fields_of(kind: str) -> list[Field]:
    """List the fields of a kind of table, by slot."""
    fields = []
    for declaration in TABLES.get(kind, "").split():
        name, _, rest = declaration.partition(":")
        type, _, default = rest.partition("=")
        if type in UNIONS:
            fields.append(_field(f"{name}_type", "ubyte", 0))
        fields.append(_field(name, type, int(default or 0)))
    return fields


@cache
def fields_by_name(kind: str) -> dict[str, Field]:
    """Give the fields of a kind of table, by name."""
    return {field.name: field for field in fields_of(kind)}


def _field(name: str, declared: str, default: int) -> Field:
    type = declared.strip("[]")
    is_vector = type != declared
    code = _SCALAR_CODES.get(ENUMS[type].split()[0] if type in ENUMS else type, "")
    if declared == "string":
        return Field(name, Form.STRING, type, code, b"")
    if declared == "[ubyte]":
        return Field(name, Form.BYTES, type, code, b"")
    if is_vector:
        return Field(name, Form.SCALARS if code else Form.TABLES, type, code, ())
    if code:
        return Field(name, Form.SCALAR, type, code, default)
    return Field(name, Form.UNION if type in UNIONS else Form.TABLE, type, code, None)


@cache
def members(name: str) -> list[str]:
    """List the members of an enum or a union, so that each has its own number as its position."""
    if name in UNIONS:
        return [UNKNOWN_KIND, *UNIONS[name].split()]
    return ENUMS[name].split()[1:]


def member_name(name: str, number: int) -> str | None:
    """Name a member of an enum or a union, or return None if the schema has none of this number."""
    known = members(name)
    return known[number] if 0 <= number < len(known) else None


def text_of(string: bytes) -> str:
    """Decode a string of the file for people to read."""
    return string.decode(errors="replace")
