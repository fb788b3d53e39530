"""Read and write GE files, text or binary, and keep the fields that our schema lacks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from google.protobuf import text_encoding, text_format
from google.protobuf.message import DecodeError

from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge.line_parser import parse_lines
from pyanalyzer.formats.ge.schema import UNKNOWN_TEXT, ModelDef
from pyanalyzer.formats.protobuf import fields_within, with_newlines
from pyanalyzer.util.files import read_bytes, read_text, uncompressed_name
from pyanalyzer.util.messages import one_line

_TOKEN = re.compile(r"""\#[^\n]*|("(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|[{}\[\]]|[^\s{}\[\]:,;"'#]+)""")
_UNKNOWN_FIELD = re.compile(rf'^(\s*){UNKNOWN_TEXT}: "(.*)"$', re.MULTILINE)
_OPENING = ("{", "[")
_CLOSING = ("}", "]")


def is_binary(path: Path) -> bool:
    """Say whether a file's name asks for the binary form."""
    return uncompressed_name(path).suffix.lower() == ".air"


def read_proto(path: Path) -> Any:
    """Read a file as a ModelDef. Raises InputError, with the line if it is text, for a damaged one."""
    text = "" if is_binary(path) else with_newlines(read_text(path))
    try:
        return ModelDef.FromString(read_bytes(path)) if is_binary(path) else _parse(text)
    except (DecodeError, RecursionError, UnicodeError) as error:
        raise InputError(f"{path} is not a GE graph, or is cut short: {one_line(error)}") from None
    except text_format.ParseError as error:
        cause = re.sub(
            r"^\d+:\d+ : ('.*?': )?", "", one_line(error, 10**6)
        )  # drop the position and the quote
        tokens = Counter(_TOKEN.findall(text))
        fault = "cut short, or a } is missing" if tokens["{"] > tokens["}"] else "not a GE graph"
        raise InputError(f"{path}:{error.GetLine() or 1}: {fault}: {one_line(cause)}") from None


def _parse(text: str) -> Any:
    """Parse a dump. The text of each unknown field is kept in the field UNKNOWN_TEXT of its message."""
    try:
        return _parse_known_fields(text)
    except text_format.ParseError as error:
        if "has no field named" not in str(error):  # protobuf has one class for all its parse errors
            raise
    pieces = []
    copied_until = 0
    for start, end in _unknown_fields(text):
        escaped = text_encoding.CEscape(text[start:end].encode(), as_utf8=False)
        line_breaks = "\n" * text.count("\n", start, end)  # later errors keep their line numbers
        pieces += [text[copied_until:start], f'{UNKNOWN_TEXT}: "{escaped}"', line_breaks]
        copied_until = end
    pieces.append(text[copied_until:])
    return _parse_known_fields("".join(pieces))


def _parse_known_fields(text: str) -> Any:
    proto = parse_lines(text, ModelDef)
    return text_format.Parse(text, ModelDef()) if proto is None else proto


def _unknown_fields(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each field that the schema lacks. protobuf can only drop those."""
    tokens = (token for token in _TOKEN.finditer(text) if token[1])  # a comment matches with no group
    open_messages = [ModelDef.DESCRIPTOR]
    for name_token in tokens:
        name = name_token[1]
        if name == "}" and len(open_messages) > 1:
            open_messages.pop()
            continue
        field = open_messages[-1].fields_by_name.get(name)
        value_token = next(tokens, None)
        if value_token is None:
            return
        if field and field.message_type and value_token[1] == "{":
            open_messages.append(field.message_type)
            continue
        last_token = _closing_bracket(tokens) if value_token[1] in _OPENING else value_token
        if last_token and not field and name.isidentifier() and not _is_typo(name, open_messages[-1]):
            yield name_token.start(), last_token.end()


def _closing_bracket(tokens: Iterator[re.Match[str]]) -> re.Match[str] | None:
    """Skip to the token that closes the bracket which was just opened."""
    depth = 1
    for token in tokens:
        if token[1] in _OPENING:
            depth += 1
        elif token[1] in _CLOSING:
            depth -= 1
            if depth == 0:
                return token
    return None


def _is_typo(name: str, message: Any) -> bool:
    """Say whether a name is nearly a known field's. A mistyped `input` must not pass for a new field."""
    alike = [each for each in message.fields_by_name if abs(len(each) - len(name)) <= 1]
    return bool(get_close_matches(name, alike, cutoff=0.8))


def encode(proto: Any, path: Path) -> bytes:
    """Return the content of a file at `path`, in the form that its suffix names, before any compression.

    An unknown field has no number in text and no name in binary, so a graph that has one cannot change form.
    """
    if is_binary(path):
        if any(field.name == UNKNOWN_TEXT for field, _ in fields_within(proto)):
            raise InputError(
                f"this dump has fields that only its text form can hold; write a .txt file, not {path}"
            )
        return bytes(proto.SerializeToString())
    known = deepcopy(proto)
    known.DiscardUnknownFields()
    if known.ByteSize() != proto.ByteSize():
        raise InputError(
            f"this graph has fields that only its binary form can hold; write an .air file, not {path}"
        )
    text = text_format.MessageToString(proto, as_utf8=False)
    return _UNKNOWN_FIELD.sub(_original_text, text).encode()


def _original_text(unknown_field: re.Match[str]) -> str:
    indent, escaped = unknown_field.groups()
    return indent + text_encoding.CUnescape(escaped).decode()
