"""ONNX's types, from and to plain names and sizes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pyanalyzer.core.edits import ValueType
from pyanalyzer.formats.onnx.protos import GraphProto, TensorProto, TypeProto, ValueInfoProto

_RENAMED = {"FLOAT": "float32", "DOUBLE": "float64", "UNDEFINED": ""}
_NAMES = {number: _RENAMED.get(name, name.lower()) for name, number in TensorProto.DataType.items()}
_NUMBERS = {name: number for number, name in _NAMES.items()}


def dtype_name(number: int) -> str:
    """Empty for a type that the installed onnx does not know."""
    return _NAMES.get(number, "")


def type_proto(containers: Sequence[str], dtype: str, shape: Sequence[int | str | None] | None) -> TypeProto:
    type = TypeProto()
    _fill(type, ValueType(tuple(containers), dtype, shape))
    return type


def _fill(type: Any, new: ValueType) -> None:
    """Replace what `type` says. A dim that `new` leaves open keeps its name, but not its size."""
    # A plain value may stand where an optional one is declared, and its readers then expect that.
    if type.HasField("optional_type") and new.containers[:1] != ("optional",):
        type = type.optional_type.elem_type
    for container in new.containers:
        type = getattr(type, f"{container}_type").elem_type
    tensor = type.sparse_tensor_type if type.HasField("sparse_tensor_type") else type.tensor_type
    tensor.elem_type = _NUMBERS.get(new.dtype, 0)
    if new.shape is None:
        return
    if len(tensor.shape.dim) != len(new.shape):
        tensor.ClearField("shape")
    tensor.shape.SetInParent()
    for axis, size in enumerate(new.shape):
        dim = tensor.shape.dim[axis] if axis < len(tensor.shape.dim) else tensor.shape.dim.add()
        if size is not None:
            setattr(dim, "dim_value" if isinstance(size, int) else "dim_param", size)
        else:
            dim.ClearField("dim_value")


def declare(graph: GraphProto, types: Mapping[str, ValueType | None], stored: Iterable[str]) -> None:
    """Write types into a graph's inputs, outputs and `value_info`. None forgets what is declared."""
    listed = [*graph.input, *graph.output, *graph.value_info]
    known = {*stored, *(value.name for value in listed)}
    added = [ValueInfoProto(name=name) for name, type in types.items() if type and name not in known]
    graph.value_info.extend(added)
    for value in (*listed, *graph.value_info[len(graph.value_info) - len(added) :]):
        if (type := types.get(value.name)) is not None:
            _fill(value.type, type)
        elif value.name in types:
            value.ClearField("type")
