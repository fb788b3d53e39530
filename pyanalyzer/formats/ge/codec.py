"""GE files to a ModelDef and back, with the fields that the schema lacks."""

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
from pyanalyzer.formats.ge.schema import UNKNOWN_TEXT, ModelDef
from pyanalyzer.formats.protobuf import fields_within, with_newlines
from pyanalyzer.util.files import read_bytes, read_text, uncompressed_name
from pyanalyzer.util.messages import one_line

_TOKEN = re.compile(r"""\#[^\n]*|("(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|[{}\[\]]|[^\s{}\[\]:,;"'#]+)""")
_HELD = re.compile(rf'^(\s*){UNKNOWN_TEXT}: "(.*)"$', re.MULTILINE)


def is_binary(path: Path) -> bool:
    return uncompressed_name(path).suffix.lower() == ".air"


def read_proto(path: Path) -> Any:
    text = "" if is_binary(path) else with_newlines(read_text(path))
    try:
        return ModelDef.FromString(read_bytes(path)) if is_binary(path) else _parse(text)
    except (DecodeError, RecursionError, UnicodeError) as error:
        raise InputError(f"{path} is not a GE graph, or is cut short: {one_line(error)}") from None
    except text_format.ParseError as error:
        cause = re.sub(r"^\d+:\d+ : ('.*?': )?", "", one_line(error, 10**6))
        tokens = Counter(_TOKEN.findall(text))
        fault = "cut short, or a } is missing" if tokens["{"] > tokens["}"] else "not a GE graph"
        raise InputError(f"{path}:{error.GetLine() or 1}: {fault}: {one_line(cause)}") from None


def _parse(text: str) -> Any:
    try:
        return text_format.Parse(text, ModelDef())
    except text_format.ParseError as error:
        if "has no field named" not in str(error):
            raise
    pieces, done = [], 0
    for start, end in _unknown_fields(text):
        held = text_encoding.CEscape(text[start:end].encode(), as_utf8=False)
        pieces += [text[done:start], f'{UNKNOWN_TEXT}: "{held}"', "\n" * text.count("\n", start, end)]
        done = end
    return text_format.Parse("".join([*pieces, text[done:]]), ModelDef())


def _unknown_fields(text: str) -> Iterator[tuple[int, int]]:
    """Where they stand. protobuf's own parser can only drop them."""
    tokens, open_messages = (found for found in _TOKEN.finditer(text) if found[1]), [ModelDef.DESCRIPTOR]
    for name in tokens:
        if name[1] == "}" and len(open_messages) > 1:
            open_messages.pop()
            continue
        field, last = open_messages[-1].fields_by_name.get(name[1]), next(tokens, None)
        if field and field.message_type and last and last[1] == "{":
            open_messages.append(field.message_type)
            continue
        depth = bool(last) and last is not None and last[1] in ("{", "[")
        while depth and (last := next(tokens, None)):
            depth += (last[1] in ("{", "[")) - (last[1] in ("}", "]"))  # type: ignore[assignment]
        if last and not field and name[1].isidentifier() and not _is_typo(name[1], open_messages[-1]):
            yield name.start(), last.end()


def _is_typo(name: str, message: Any) -> bool:
    """A mistyped `input` must not pass for a field of a later version."""
    alike = [each for each in message.fields_by_name if abs(len(each) - len(name)) <= 1]
    return bool(get_close_matches(name, alike, cutoff=0.8))


def encode(proto: Any, path: Path) -> bytes:
    """An unknown field has no number in text and no name in binary, so it cannot change form."""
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
    return _HELD.sub(lambda found: found[1] + text_encoding.CUnescape(found[2]).decode(), text).encode()
