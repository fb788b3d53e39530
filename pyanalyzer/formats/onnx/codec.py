"""Read and write ONNX files, in binary or in any of the text forms."""

from __future__ import annotations

import re
from collections.abc import Iterator, MutableSequence
from itertools import accumulate
from pathlib import Path

from google.protobuf.message import DecodeError, EncodeError, Message

from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import TOO_DEEP
from pyanalyzer.formats.onnx.protos import ModelProto, TensorProto
from pyanalyzer.formats.protobuf import with_newlines
from pyanalyzer.util.files import read_bytes, read_text, uncompressed_name
from pyanalyzer.util.messages import one_line

_MOST_BRACKETS = 100
_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*"?|#.*|([(){}])')
_PARSE_ERROR = re.compile(r".*\(line: (\d+) column: (\d+)\)\]\nError context: *(.*)\n(.*)")


def _text_form(path: Path) -> str | None:
    """Return onnx's name for the text form that a file's suffix stands for, or None for binary."""
    suffix = uncompressed_name(path).suffix.lower()
    if suffix == ".onnx":
        return None
    from onnx.serialization import registry

    form = "onnxtxt" if suffix == ".txt" else registry.get_format_from_file_extension(suffix)
    return None if form == "protobuf" else form


def is_plain_binary(path: Path) -> bool:
    """Say whether a file's name asks for binary without compression, as runtimes read it."""
    return uncompressed_name(path) == path and _text_form(path) is None


def read_proto(path: Path) -> ModelProto:
    """Read a file in the form that its suffix names. Raises InputError if it is damaged."""
    form = _text_form(path)
    data = read_text(path) if form else read_bytes(path)
    if not data:
        raise InputError(f"{path} is empty")
    try:
        return ModelProto.FromString(data) if isinstance(data, bytes) else _parse(data, str(form))
    except DecodeError as error:
        if "MaxDepth" in str(error):
            raise InputError(f"{path}: {TOO_DEEP}") from None
        raise InputError(f"{path} is not an ONNX model, or is cut short: {one_line(error)}") from None
    except ValueError as error:
        raise InputError(f"{path} is not an ONNX model in {form} form: {one_line(error)}") from None


def _parse(text: str, form: str) -> ModelProto:
    """Parse a model in a text form. Whatever the parser of that form raises becomes a ValueError."""
    import onnx
    from google.protobuf import json_format, text_format

    text = with_newlines(text)
    # Before it had a limit of its own, onnx's parser overflowed the stack.
    if form == "onnxtxt" and max(_bracket_depths(text), default=0) > _MOST_BRACKETS:
        raise ValueError(TOO_DEEP)
    try:
        if form == "onnxtxt":  # the registry's reader warns that this form is experimental
            return onnx.parser.parse_model(text)
        return onnx.serialization.registry.get(form).deserialize_proto(text, ModelProto())
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except (
        text_format.ParseError,
        json_format.ParseError,
        onnx.parser.ParseError,
        RuntimeError,
        IndexError,
    ) as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        # The cause goes before the quoted line, which may be too long to show.
        raise ValueError(_PARSE_ERROR.sub(r"line \1, column \2: \4 In: \3", cause)) from None


def _bracket_depths(text: str) -> Iterator[int]:
    """Yield the depth of nesting after each bracket outside strings and comments."""
    brackets = filter(None, _BRACKET.findall(text))
    return accumulate(1 if bracket in "({" else -1 for bracket in brackets)


def encode(proto: ModelProto, path: Path) -> bytes:
    """Return the content of a file at `path`, in the form that its suffix names, before any compression.

    The onnxtxt form can silently lose parts of a model, so that text is read back and compared.
    """
    form = _text_form(path)
    try:
        if form is None:
            return proto.SerializeToString()
        from onnx.serialization import registry

        data: bytes = registry.get(form).serialize_proto(proto)
        if form != "onnxtxt" or _content(_parse(data.decode(), form)) == _content(proto):
            return data
    except (DecodeError, EncodeError, ValueError) as error:
        raise InputError(f"cannot write {path}: {one_line(error)}") from None
    raise InputError(f"ONNX's text form cannot hold all of this model; write a .onnx file, not {path}")


def _content(item: object) -> object:
    """Reduce a message to plain data that ignores how tensors are stored, and empty strings."""
    if isinstance(item, TensorProto) and item.data_location != TensorProto.EXTERNAL:
        from onnx.numpy_helper import to_array

        data = item.string_data[:] or to_array(item).tobytes()
        return item.name, item.data_type, item.dims[:], data, item.doc_string, item.metadata_props[:]
    if isinstance(item, Message):
        return {field.name: _content(value) for field, value in item.ListFields() if value != ""}
    return list(map(_content, item)) if isinstance(item, MutableSequence) else item
