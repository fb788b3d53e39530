"""ONNX files, binary or textual, to a ModelProto and back."""

from __future__ import annotations

from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError, EncodeError
from onnx import ModelProto
from onnx.serialization import registry

from pyanalyzer.errors import InputError, one_line
from pyanalyzer.files import read_bytes, read_text, uncompressed_name

_PARSE_ERRORS = (
    DecodeError,
    text_format.ParseError,
    json_format.ParseError,
    onnx.parser.ParseError,
    RecursionError,
)


def _format(path: Path) -> str:
    return registry.get_format_from_file_extension(uncompressed_name(path).suffix.lower()) or "protobuf"


def read_proto(path: Path) -> ModelProto:
    format = _format(path)
    data = read_bytes(path) if format == "protobuf" else read_text(path)
    if not data:
        raise InputError(f"{path} is empty")
    try:
        return _decode(data, format)
    except _PARSE_ERRORS as error:
        if format == "protobuf":
            raise InputError(f"{path} is not an ONNX model, or is cut short: {one_line(error)}") from None
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise InputError(f"{path} is not an ONNX model in {format} form: {one_line(cause)}") from None


def _decode(data: bytes | str, format: str) -> ModelProto:
    if format == "onnxtxt":  # the registry's reader warns that this form is experimental
        return onnx.parser.parse_model(str(data))
    return registry.get(format).deserialize_proto(data, ModelProto())


def encode(proto: ModelProto, path: Path) -> bytes:
    """The content of a file at `path`, in the form that its suffix names, before any compression."""
    format = _format(path)
    try:
        data: bytes = registry.get(format).serialize_proto(proto)
        is_whole = format != "onnxtxt" or _decode(data.decode(), format) == proto
    except (EncodeError, ValueError, *_PARSE_ERRORS) as error:
        raise InputError(f"cannot write {path}: {one_line(error)}") from None
    if not is_whole:
        raise InputError(f"ONNX's text form cannot hold all of this model; write a .onnx file, not {path}")
    return data
