"""Read inputs from a folder in the layout of ONNX's test data: test_data_set_N/input_N.pb."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from pyanalyzer.core.runtime import Values
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import read_bytes
from pyanalyzer.util.messages import one_line

_READERS: dict[str | None, tuple[Any, Any]] = {
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    "map_type": (onnx.MapProto, numpy_helper.to_dict),
}


def read_test_data(folder: Path, inputs: Sequence[onnx.ValueInfoProto]) -> list[Values]:
    """Read the sets of inputs in `folder`, or `folder` itself as one set.

    `inputs` are the model's, in the order in which the files are numbered.
    """
    sets = sorted(each for each in folder.glob("test_data_set_*") if each.is_dir()) or [folder]
    return [_read_set(each, inputs) for each in sets]


def _read_set(folder: Path, inputs: Sequence[onnx.ValueInfoProto]) -> Values:
    count = len(list(folder.glob("input_*.pb")))
    if not count:
        raise InputError(f"there is no input_0.pb in {folder}")
    if count > len(inputs):
        raise InputError(f"{folder} holds {count} inputs, and the model has {len(inputs)}")
    names = {input.name for input in inputs}
    values = {}
    for position, input in enumerate(inputs[:count]):
        path = folder / f"input_{position}.pb"
        message_class, convert = _READERS.get(input.type.WhichOneof("value"), (onnx.TensorProto, _to_array))
        try:
            proto = message_class.FromString(read_bytes(path))
            name = proto.name if proto.name in names else input.name  # a stored name beats the position
            values[name] = convert(proto)
        except (DecodeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not an ONNX {message_class.__name__}: {one_line(error)}") from None
    return values


def _to_array(tensor: onnx.TensorProto) -> Any:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError("it does not hold its own data")
    return numpy_helper.to_array(tensor)
