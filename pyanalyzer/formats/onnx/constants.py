"""Build the tensors and the Constant nodes that edits store in an ONNX model."""

from __future__ import annotations

from array import array

from pyanalyzer.core.edits import Tensor
from pyanalyzer.formats.onnx.protos import AttributeProto, NodeProto, TensorProto
from pyanalyzer.formats.onnx.value_types import type_proto

FIRST_IR_WITH_PLAIN_INITIALIZERS = 4
"""Before this IR version, every initializer must also be an input of its graph."""
_FEW_BYTES = 64


def tensor_proto(tensor: Tensor) -> TensorProto:
    """Make a nameless TensorProto."""
    data_type = type_proto((), tensor.dtype, None).tensor_type.elem_type
    proto = TensorProto(data_type=data_type, dims=tensor.shape)
    data = tensor.read() or b""
    if tensor.dtype == "int64" and len(data) <= _FEW_BYTES:
        proto.int64_data.extend(array("q", data))  # a size takes a byte or two here, and eight as raw data
    else:
        proto.raw_data = data
    return proto


def constant_node(name: str, tensor: TensorProto) -> NodeProto:
    """Make a Constant node whose output is called `name`."""
    value = AttributeProto(name="value", type=AttributeProto.TENSOR, t=tensor)
    return NodeProto(op_type="Constant", output=[name], attribute=[value])
