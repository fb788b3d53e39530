"""The tensors and attributes that a model stores."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from pyanalyzer.datalog.syntax import MOST_BYTES, Row
from pyanalyzer.dtypes import byte_size
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.export import Export
from pyanalyzer.formats.onnx.protos import AttributeProto, GraphProto, SparseTensorProto, TensorProto
from pyanalyzer.formats.onnx.value_types import dtype_name


def tensor_bytes(tensor: TensorProto | SparseTensorProto) -> int:
    if isinstance(tensor, SparseTensorProto):
        return tensor_bytes(tensor.values) + tensor_bytes(tensor.indices)
    size = byte_size(dtype_name(tensor.data_type), prod(tensor.dims))
    if size is None:
        size = len(tensor.raw_data) + sum(map(len, tensor.string_data))
    if min(tensor.dims, default=0) < 0 or size > MOST_BYTES:
        raise InputError(f"the tensor {text(tensor.name)!r} has the impossible shape {list(tensor.dims)}")
    return size


def stored_tensors(body: Body) -> Iterator[TensorProto]:
    """Initializers and the tensors in attributes, those of nested graphs left out."""
    attributes = [attribute for node in body.nodes for attribute in node.attribute]
    sparse = [tensor for each in attributes for tensor in (each.sparse_tensor, *each.sparse_tensors)]
    if isinstance(body.proto, GraphProto):
        yield from body.proto.initializer
        sparse += body.proto.sparse_initializer
    else:
        attributes += body.proto.attribute_proto
    yield from (tensor for each in attributes for tensor in (each.t, *each.tensors))
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))


def stored_bytes(export: Export) -> list[Row]:
    sizes = {body: list(_stored_sizes(body)) for body in export.bodies.all()}
    return [(scope[name], size) for scope in export.scopes for name, size in sizes[scope.body]]


def _stored_sizes(body: Body) -> Iterator[tuple[str, int]]:
    if isinstance(body.proto, GraphProto):
        tensors = [*body.proto.initializer, *body.proto.sparse_initializer]
        yield from zip(body.initializers, map(tensor_bytes, tensors), strict=True)  # type: ignore[arg-type]
    for node, op, outputs in zip(body.nodes, body.ops, body.outputs, strict=True):
        for attribute in node.attribute if op == "Constant" and any(outputs[:1]) else ():
            if (
                attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR)
                and not attribute.ref_attr_name
            ):
                yield (
                    outputs[0],
                    tensor_bytes(attribute.t if attribute.HasField("t") else attribute.sparse_tensor),
                )


def node_attributes(export: Export) -> list[Row]:
    return [
        (node, text(attribute.name), shown)
        for scope in export.scopes
        for node, proto in enumerate(scope.body.nodes, scope.first_node)
        for written in proto.attribute
        if (attribute := scope.resolved(written)) is not None
        and (shown := _attribute_text(attribute)) is not None
    ]


def _attribute_text(attribute: AttributeProto) -> str | None:
    match attribute.type:
        case AttributeProto.INT | AttributeProto.INTS:
            return ",".join(
                map(str, attribute.ints if attribute.type == AttributeProto.INTS else [attribute.i])
            )
        case AttributeProto.FLOAT | AttributeProto.FLOATS:
            numbers = attribute.floats if attribute.type == AttributeProto.FLOATS else [attribute.f]
            return ",".join(map(_float_text, numbers))
        case AttributeProto.STRING | AttributeProto.STRINGS:
            return ",".join(map(text, attribute.strings or [attribute.s]))
    return None


def _float_text(number: float) -> str:
    """The shortest text that reads back as the same 32-bit float."""
    import numpy as np

    return str(np.float32(number))
