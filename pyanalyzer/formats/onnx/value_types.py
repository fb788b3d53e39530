"""Convert between ONNX's types and plain names and sizes, and declare types in a graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pyanalyzer.core.edits import ValueType
from pyanalyzer.formats.onnx.protos import GraphProto, TensorProto, TypeProto

_RENAMED_DTYPES = {"FLOAT": "float32", "DOUBLE": "float64", "UNDEFINED": ""}
_DTYPE_NAMES = {
    number: _RENAMED_DTYPES.get(name, name.lower()) for name, number in TensorProto.DataType.items()
}
_DTYPE_NUMBERS = {name: number for number, name in _DTYPE_NAMES.items()}


def dtype_name(number: int) -> str:
    """Name an element type. The name is empty for one that the installed onnx does not know."""
    return _DTYPE_NAMES.get(number, "")


def type_proto(containers: Sequence[str], dtype: str, shape: Sequence[int | str | None] | None) -> TypeProto:
    """Build the type of a tensor that lies in `containers`, such as a sequence, from the outside in."""
    type = TypeProto()
    _overwrite(type, ValueType(tuple(containers), dtype, shape))
    return type


def _overwrite(type: Any, new: ValueType) -> None:
    """Replace what `type` says. A dim that `new` leaves open keeps its name, but not its size."""
    # A plain value may stand where an optional one is declared, and its readers then expect that.
    if type.HasField("optional_type") and new.containers[:1] != ("optional",):
        type = type.optional_type.elem_type
    for container in new.containers:
        type = getattr(type, f"{container}_type").elem_type
    tensor = type.sparse_tensor_type if type.HasField("sparse_tensor_type") else type.tensor_type
    tensor.elem_type = _DTYPE_NUMBERS.get(new.dtype, 0)
    if new.shape is None:
        return
    if len(tensor.shape.dim) != len(new.shape):
        tensor.ClearField("shape")
    tensor.shape.SetInParent()
    for axis, size in enumerate(new.shape):
        dim = tensor.shape.dim[axis] if axis < len(tensor.shape.dim) else tensor.shape.dim.add()
        if size is None:
            dim.ClearField("dim_value")
        elif isinstance(size, int):
            dim.dim_value = size
        else:
            dim.dim_param = size


def declare(graph: GraphProto, types: Mapping[str, ValueType | None], stored: Iterable[str]) -> None:
    """Write types into a graph's inputs, outputs and `value_info`. None forgets what is declared.

    The `stored` values are initializers. They carry their own types, and so get no new entry.
    """
    entries = [*graph.input, *graph.output, *graph.value_info]
    known = {*stored, *(value.name for value in entries)}
    for name, type in types.items():
        if type and name not in known:
            entries.append(graph.value_info.add(name=name))
    for value in entries:
        if (type := types.get(value.name)) is not None:
            _overwrite(value.type, type)
        elif value.name in types:
            value.ClearField("type")
