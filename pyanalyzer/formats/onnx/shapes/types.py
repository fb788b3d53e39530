"""Describe ONNX's types and tensors as TensorInfo."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from onnx import SparseTensorProto, TensorProto, TensorShapeProto, TypeProto, numpy_helper

from pyanalyzer.analyses.shapes.dims import Unknown
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.model import check_rank
from pyanalyzer.formats.onnx.bodies import text
from pyanalyzer.formats.onnx.value_types import dtype_name
from pyanalyzer.util.dtypes import byte_size

# The content of a larger tensor is not read.
# Weights would make every layer's inputs look different, and never feed a shape.
_MOST_ELEMENTS_READ = {
    "int64": 65536,
    "int32": 65536,
    "bool": 4096,
    "float32": 8,
    "float64": 8,
    "float16": 8,
    "bfloat16": 1,
}


def info_of_type(type: TypeProto, dim_for_name: Callable[[str], Any]) -> TensorInfo:
    """Describe a type. `dim_for_name` gives the dim that a name in its shape stands for."""
    containers = []
    while (kind := type.WhichOneof("value")) in ("sequence_type", "optional_type"):
        containers.append(kind.removesuffix("_type"))
        type = getattr(type, kind).elem_type
    if kind not in ("tensor_type", "sparse_tensor_type"):
        return TensorInfo()
    tensor = getattr(type, kind)
    shape = None
    if tensor.HasField("shape"):
        shape = tuple(_read_dim(dim, dim_for_name) for dim in tensor.shape.dim)
    return TensorInfo(dtype_name(tensor.elem_type), shape, containers=tuple(containers))


def _read_dim(dim: TensorShapeProto.Dimension, dim_for_name: Callable[[str], Any]) -> Any:
    if dim.dim_param:
        return dim_for_name(text(dim.dim_param))
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return Unknown()


def info_of_tensor(
    tensor: TensorProto | SparseTensorProto, read_external: Callable[[], bytes | None]
) -> TensorInfo:
    """Describe a stored tensor, with its content if it is small.

    `read_external` reads its data from a side file, and returns None if that is absent.
    """
    shape = tuple(tensor.dims)
    check_rank(shape)
    if isinstance(tensor, SparseTensorProto):
        return TensorInfo(dtype_name(tensor.values.data_type), shape)
    dtype = dtype_name(tensor.data_type)
    if not 0 <= prod(shape) <= _MOST_ELEMENTS_READ.get(dtype, -1):
        return TensorInfo(dtype, shape)
    if tensor.data_location == TensorProto.EXTERNAL:
        data = read_external()
        if data is None or len(data) != byte_size(dtype, prod(shape)):
            return TensorInfo(dtype, shape)
        tensor = TensorProto(data_type=tensor.data_type, dims=shape, raw_data=data)
    return TensorInfo(dtype, shape, numpy_helper.to_array(tensor))
