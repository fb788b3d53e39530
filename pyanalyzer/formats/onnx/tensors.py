"""The tensors and attributes that a model stores."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from hashlib import sha256
from math import prod
from typing import Any

from pyanalyzer.core.model import Tensor, check_rank
from pyanalyzer.datalog.syntax import MOST_BYTES, Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Body, domain_of, text
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.protos import AttributeProto, GraphProto, SparseTensorProto, TensorProto
from pyanalyzer.formats.onnx.value_types import dtype_name
from pyanalyzer.util.dtypes import byte_size
from pyanalyzer.util.messages import joined_list


def tensor_bytes(tensor: TensorProto | SparseTensorProto) -> int:
    if isinstance(tensor, SparseTensorProto):
        return tensor_bytes(tensor.values) + tensor_bytes(tensor.indices)
    check_rank(tensor.dims)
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


def stored_bytes(export: OnnxFacts) -> list[Row]:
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


def node_attributes(export: OnnxFacts) -> list[Row]:
    return [
        (node, text(attribute.name), shown)
        for scope in export.scopes
        for node, (proto, op) in enumerate(
            zip(scope.body.nodes, scope.body.ops, strict=True), scope.first_node
        )
        for written in (proto.attribute if op != "Constant" else ())
        if (attribute := scope.resolved(written)) is not None
        and (shown := attribute_text(attribute)) is not None
    ]


def op_defaults(export: OnnxFacts) -> list[Row]:
    """By the schemas of the model's opset."""
    from onnx import defs

    firsts = {op: (scope, index) for scope in export.scopes for index, op in enumerate(scope.body.ops)}
    rows = []
    for op, (scope, index) in firsts.items():
        node = scope.body.nodes[index]
        type, domain = text(node.op_type), domain_of(node)
        if 0 < (version := scope.opsets.get(domain, 0)) < 2**31 and defs.has(type, version, domain):
            attributes = defs.get_schema(type, version, domain).attributes.items()
            rows += [
                (op, name, attribute_text(x.default_value)) for name, x in attributes if x.default_value.type
            ]
    return rows


def attribute_text(attribute: AttributeProto) -> str | None:
    """A tensor is a digest, and a graph has no text."""
    match attribute.type:
        case AttributeProto.INT:
            return str(attribute.i)
        case AttributeProto.INTS:
            return ",".join(map(str, attribute.ints))
        case AttributeProto.FLOAT | AttributeProto.FLOATS:
            numbers = attribute.floats if attribute.type == AttributeProto.FLOATS else [attribute.f]
            return ",".join(map(_float_text, numbers))
        case AttributeProto.STRING:
            return text(attribute.s)
        case AttributeProto.STRINGS:
            return joined_list(attribute.strings, text)
        case AttributeProto.GRAPH | AttributeProto.GRAPHS | AttributeProto.UNDEFINED:
            return None
    dtype, shape, read = plain_tensor(attribute.t, None)
    data = read() if attribute.type == AttributeProto.TENSOR else None
    digest = sha256(attribute.SerializeToString() if data is None else data).hexdigest()
    return f"{dtype}{list(shape)} {digest[:32]}"


def constant_tensor(attribute: AttributeProto) -> TensorProto | None:
    """What the attribute of a Constant holds, unless that is sparse."""
    from onnx import helper

    if attribute.type == AttributeProto.TENSOR:
        return attribute.t
    kinds = {
        "value_int": TensorProto.INT64,
        "value_float": TensorProto.FLOAT,
        "value_string": TensorProto.STRING,
    }
    if (kind := kinds.get(attribute.name.removesuffix("s"))) is None:
        return None
    value = helper.get_attribute_value(attribute)
    return helper.make_tensor(
        "", kind, *(([len(value)], value) if isinstance(value, list) else ([], [value]))
    )


def plain_tensor(tensor: TensorProto, external: Callable[[TensorProto], bytes | None] | None) -> Tensor:
    def read() -> bytes | None:
        from onnx import numpy_helper

        if tensor.data_location == TensorProto.EXTERNAL:
            return external(tensor) if external else None
        if tensor.data_type == TensorProto.STRING:
            return repr(tensor.string_data[:]).encode()
        try:
            return tensor.raw_data or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
        except (ValueError, TypeError, KeyError):
            return None

    return Tensor(dtype_name(tensor.data_type), tuple(tensor.dims), read)


def holders(body: Body) -> dict[str, TensorProto | AttributeProto]:
    """Each initializer, and the attribute of each Constant."""
    found: dict[str, Any] = {each.name: each for each in getattr(body.proto, "initializer", ())}
    for node, op, outputs in zip(body.nodes, body.ops, body.outputs, strict=True):
        if op == "Constant" and outputs and node.attribute:
            found[outputs[0]] = node.attribute[0]
    return found


def _float_text(number: float) -> str:
    """The shortest text that reads back as the same 32-bit float."""
    import numpy as np

    return str(np.float32(number))
