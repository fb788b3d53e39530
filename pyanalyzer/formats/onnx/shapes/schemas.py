"""Ask the onnx package for the output types of one node, by its schema's inference function or its body."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import onnx
from onnx import NodeProto, TypeProto, ValueInfoProto, checker, helper, numpy_helper

from pyanalyzer.analyses.shapes.dims import Dim, Polynomial, Unknown
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.formats.onnx.bodies import domain_of, text
from pyanalyzer.formats.onnx.shapes.node_reader import reader_of
from pyanalyzer.formats.onnx.shapes.types import info_of_type
from pyanalyzer.formats.onnx.value_types import type_proto

ERRORS = (checker.ValidationError, onnx.shape_inference.InferenceError)
"""What the onnx package raises for a node that it rejects."""
_MOST_OPERAND_ELEMENTS = 1024
_shared_type_proto = lru_cache(maxsize=1024)(type_proto)
"""Most types recur from node to node. onnx only reads them, so they need not be built again."""
_shared_opset = lru_cache(maxsize=64)(helper.make_opsetid)


def standalone_node(node: NodeView) -> NodeProto:
    """Copy a node with its attributes resolved, and its inputs and outputs named by position."""
    reader = reader_of(node)
    proto = reader.proto(node.id)
    return NodeProto(
        op_type=text(proto.op_type),
        domain=domain_of(proto),
        input=[f"input{slot}" if name and node.input(slot) else "" for slot, name in enumerate(proto.input)],
        output=[f"output{port}" if name else "" for port, name in enumerate(proto.output)],
        attribute=reader.resolved_attributes(node.id),
    )


class _TypeConverter:
    """Converts types to protobuf and back. The onnx package carries a symbolic dim through as a name."""

    def __init__(self) -> None:
        self._names: dict[Dim, str] = {}

    def _spell(self, dim: Dim) -> int | str | None:
        if isinstance(dim, Polynomial):
            return self._names.setdefault(dim, f"dim{len(self._names)}")
        return dim if isinstance(dim, int) else None

    def input_types(self, inputs: Sequence[TensorInfo | None]) -> dict[str, TypeProto]:
        types = {}
        for slot, info in enumerate(inputs):
            if info:
                shape = None if info.shape is None else tuple(map(self._spell, info.shape))
                types[f"input{slot}"] = _shared_type_proto(info.containers, info.dtype, shape)
        return types

    def output_infos(self, proto: NodeProto, types: dict[str, TypeProto]) -> list[TensorInfo]:
        dims = {name: dim for dim, name in self._names.items()}

        def dim_for_name(name: str) -> Dim:
            return dims.get(name, Unknown())

        return [info_of_type(types.get(output, TypeProto()), dim_for_name) for output in proto.output]


def _opset_imports(node: NodeView) -> list[onnx.OperatorSetIdProto]:
    return [_shared_opset(*each) for each in reader_of(node).opsets(node.id).items()]


def _has_untyped_input(node: NodeView) -> bool:
    return any(info and not info.dtype for info in node.inputs)


def infer(node: NodeView) -> list[TensorInfo] | None:
    """Run the schema's inference function. Returns None if an input has no dtype, which onnx needs."""
    schema = reader_of(node).schema(node.id)
    if schema is None or _has_untyped_input(node):
        return None
    proto, converter = standalone_node(node), _TypeConverter()
    operands = {}
    for slot, info in enumerate(node.inputs):
        content = info.content if info and not info.is_symbolic else None
        if content is not None and content.size <= _MOST_OPERAND_ELEMENTS:
            operands[f"input{slot}"] = numpy_helper.from_array(content)
    try:
        types = onnx.shape_inference.infer_node_outputs(
            schema, proto, converter.input_types(node.inputs), operands, opset_imports=_opset_imports(node)
        )
    except ERRORS:
        # Given one node, onnx cannot see the outer values that its subgraph reads.
        if any(attribute.HasField("g") for attribute in proto.attribute):
            return None
        raise
    return converter.output_infos(proto, types)


def infer_from_body(node: NodeView) -> list[TensorInfo] | None:
    """Infer through the body of the node's schema. onnx does that only inside a whole model."""
    if _has_untyped_input(node):
        return None
    proto, converter = standalone_node(node), _TypeConverter()
    schema: Any = reader_of(node).schema(node.id)
    # onnx does not put in the defaults of the attributes that the body refers to.
    for name, formal in schema.attributes.items():
        if formal.default_value.type and name not in node.attributes:
            proto.attribute.append(formal.default_value)
    inputs = [
        ValueInfoProto(name=name, type=type) for name, type in converter.input_types(node.inputs).items()
    ]
    graph = helper.make_graph([proto], name="one", inputs=inputs, outputs=[])
    model = helper.make_model(graph, opset_imports=_opset_imports(node))
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    return converter.output_infos(proto, {value.name: value.type for value in inferred.graph.value_info})
