"""ONNX's types and tensors as Info, and back."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from onnx import SparseTensorProto, TensorProto, TypeProto, numpy_helper

from pyanalyzer.analyses.shapes.dims import Unknown
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.model import check_rank
from pyanalyzer.formats.onnx.bodies import text
from pyanalyzer.formats.onnx.value_types import dtype_name
from pyanalyzer.util.dtypes import byte_size

# Weights would make every layer's inputs look different, and never feed a shape.
_MOST_STORED = {
    "int64": 65536,
    "int32": 65536,
    "bool": 4096,
    "float32": 8,
    "float64": 8,
    "float16": 8,
    "bfloat16": 1,
}


def info_of_type(type: TypeProto, named: Callable[[str], Any]) -> TensorInfo:
    """`named` gives the dim for a name."""
    containers = []
    while (kind := type.WhichOneof("value")) in ("sequence_type", "optional_type"):
        containers.append(kind.removesuffix("_type"))
        type = getattr(type, kind).elem_type
    if kind not in ("tensor_type", "sparse_tensor_type"):
        return TensorInfo()
    tensor = getattr(type, kind)
    dims = (
        named(text(dim.dim_param))
        if dim.dim_param
        else dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else Unknown()
        for dim in tensor.shape.dim
    )
    return TensorInfo(
        dtype_name(tensor.elem_type),
        tuple(dims) if tensor.HasField("shape") else None,
        containers=tuple(containers),
    )


def info_of_tensor(
    tensor: TensorProto | SparseTensorProto, external: Callable[[], bytes | None]
) -> TensorInfo:
    """`external` reads the tensor's data from its side file, if that is there."""
    check_rank(shape := tuple(tensor.dims))
    if isinstance(tensor, SparseTensorProto):
        return TensorInfo(dtype_name(tensor.values.data_type), shape)
    dtype = dtype_name(tensor.data_type)
    if not 0 <= prod(shape) <= _MOST_STORED.get(dtype, -1):
        return TensorInfo(dtype, shape)
    if tensor.data_location == TensorProto.EXTERNAL:
        data = external()
        if data is None or len(data) != byte_size(dtype, prod(shape)):
            return TensorInfo(dtype, shape)
        tensor = TensorProto(data_type=tensor.data_type, dims=shape, raw_data=data)
    return TensorInfo(dtype, shape, numpy_helper.to_array(tensor))
