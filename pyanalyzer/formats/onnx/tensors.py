"""Read the tensors and attributes that a model stores: their sizes, their contents and their text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from hashlib import sha256
from math import prod
from typing import Any

from pyanalyzer.core.edits import Tensor
from pyanalyzer.core.model import check_rank
from pyanalyzer.datalog.syntax import MOST_BYTES, Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Body, domain_of, ops_without_graphs, text
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.protos import AttributeProto, GraphProto, SparseTensorProto, TensorProto
from pyanalyzer.formats.onnx.value_types import dtype_name
from pyanalyzer.util.dtypes import byte_size
from pyanalyzer.util.messages import joined_list

_CONSTANT_DTYPES = {
    "value_int": TensorProto.INT64,
    "value_float": TensorProto.FLOAT,
    "value_string": TensorProto.STRING,
}
"""The attributes in which a Constant holds one plain element. With an "s" added, each holds a list."""
_OPS_WITH_TENSORS = {"Constant", "ConstantOfShape"}
"""The only operators of the standard domain that have a tensor as an attribute."""


def tensor_bytes(tensor: TensorProto | SparseTensorProto) -> int:
    """Return the size of a stored tensor. Raises InputError if its shape is impossible."""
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
    """Yield the initializers of a body and the tensors in its attributes, but not those of its subgraphs."""
    without_tensors = ops_without_graphs() - _OPS_WITH_TENSORS
    nodes = (node for node, op in zip(body.nodes, body.ops, strict=True) if op not in without_tensors)
    attributes = [attribute for node in nodes for attribute in node.attribute[:]]
    sparse: list[SparseTensorProto] = []
    if isinstance(body.proto, GraphProto):
        yield from body.proto.initializer
        sparse += body.proto.sparse_initializer
    else:
        attributes += body.proto.attribute_proto
    for attribute in attributes:
        yield attribute.t
        if attribute.type != AttributeProto.TENSOR:
            yield from attribute.tensors
            sparse += [attribute.sparse_tensor, *attribute.sparse_tensors]
    for tensor in sparse:
        yield tensor.values
        yield tensor.indices


def stored_bytes(facts: OnnxFacts) -> list[Row]:
    """Return the rows of `stored_bytes`: the size of each initializer and each Constant's tensor."""
    sizes = {body: list(_stored_sizes(body)) for body in facts.bodies.all()}
    return [(scope[name], size) for scope in facts.scopes for name, size in sizes[scope.body]]


def _stored_sizes(body: Body) -> Iterator[tuple[str, int]]:
    if isinstance(body.proto, GraphProto):
        tensors: list[TensorProto | SparseTensorProto] = [
            *body.proto.initializer,
            *body.proto.sparse_initializer,
        ]
        yield from zip(body.initializers, map(tensor_bytes, tensors), strict=True)
    for node, op, outputs in zip(body.nodes, body.ops, body.outputs, strict=True):
        if op != "Constant" or not outputs or not outputs[0]:
            continue
        for attribute in node.attribute:
            is_tensor = attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR)
            if is_tensor and not attribute.ref_attr_name:
                tensor = attribute.t if attribute.HasField("t") else attribute.sparse_tensor
                yield outputs[0], tensor_bytes(tensor)


def node_attributes(facts: OnnxFacts) -> list[Row]:
    """Return the rows of `node_attribute`. What a Constant holds is a value, and is left out."""
    rows: list[Row] = []
    for scope in facts.scopes:
        for node, (proto, op) in enumerate(
            zip(scope.body.nodes, scope.body.ops, strict=True), scope.first_node
        ):
            if op == "Constant":
                continue
            for written in proto.attribute[:]:  # a slice is faster to walk
                attribute = scope.resolved(written)
                if attribute is not None and (value := attribute_text(attribute)) is not None:
                    rows.append((node, text(attribute.name), value))
    return rows


def op_defaults(facts: OnnxFacts) -> list[Row]:
    """Return the rows of `op_default` for the operators that the model uses, from their schemas."""
    from onnx import defs

    last_uses = {op: (scope, index) for scope in facts.scopes for index, op in enumerate(scope.body.ops)}
    rows: list[Row] = []
    for op, (scope, index) in last_uses.items():
        node = scope.body.nodes[index]
        type, domain = text(node.op_type), domain_of(node)
        version = scope.opsets.get(domain, 0)
        if not 0 < version < 2**31 or not defs.has(type, version, domain):  # onnx takes a 32-bit version
            continue
        for name, attribute in defs.get_schema(type, version, domain).attributes.items():
            if attribute.default_value.type:
                rows.append((op, name, attribute_text(attribute.default_value)))
    return rows


def attribute_text(attribute: AttributeProto) -> str | None:
    """Write an attribute as text. A tensor becomes a digest, and a graph gives None."""
    match attribute.type:
        case AttributeProto.INT:
            return str(attribute.i)
        case AttributeProto.INTS:
            return ",".join(map(str, attribute.ints[:]))
        case AttributeProto.FLOAT | AttributeProto.FLOATS:
            numbers = attribute.floats if attribute.type == AttributeProto.FLOATS else [attribute.f]
            return ",".join(map(_float_text, numbers))
        case AttributeProto.STRING:
            return text(attribute.s)
        case AttributeProto.STRINGS:
            return joined_list(attribute.strings, text)
        case AttributeProto.GRAPH | AttributeProto.GRAPHS | AttributeProto.UNDEFINED:
            return None
    dtype, shape, read = plain_tensor(attribute.t, external=None)
    data = read() if attribute.type == AttributeProto.TENSOR else None
    digest = sha256(attribute.SerializeToString() if data is None else data).hexdigest()
    return f"{dtype}{list(shape)} {digest[:32]}"


def constant_tensor(attribute: AttributeProto) -> TensorProto | None:
    """Return what the attribute of a Constant holds as a tensor, or None if that is sparse."""
    from onnx import helper

    if attribute.type == AttributeProto.TENSOR:
        return attribute.t
    dtype = _CONSTANT_DTYPES.get(attribute.name.removesuffix("s"))
    if dtype is None:
        return None
    value = helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return helper.make_tensor("", dtype, dims=[len(value)], vals=value)
    return helper.make_tensor("", dtype, dims=[], vals=[value])


def plain_tensor(tensor: TensorProto, external: Callable[[TensorProto], bytes | None] | None) -> Tensor:
    """Wrap a stored tensor so that its bytes are read on demand. `external` reads external data."""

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
    """Find what stores each value of a body, by name: an initializer, or the attribute of a Constant."""
    found: dict[str, Any] = {each.name: each for each in getattr(body.proto, "initializer", ())}
    for node, op, outputs in zip(body.nodes, body.ops, body.outputs, strict=True):
        if op == "Constant" and outputs and node.attribute:
            found[outputs[0]] = node.attribute[0]
    return found


def _float_text(number: float) -> str:
    """Return the shortest text that reads back as the same 32-bit float."""
    import numpy as np

    return str(np.float32(number))
