"""Ask the onnx package about one node: its schema's inference function, its body, and its checker."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import NodeProto, TypeProto, ValueInfoProto, checker, helper, numpy_helper
from onnx.defs import OpSchema, SchemaError, get_schema

from pyanalyzer.analyses.shapes.dims import Dim, Polynomial, Unknown
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.formats.onnx.bodies import domain_of, text
from pyanalyzer.formats.onnx.shapes.types import info_of_type
from pyanalyzer.formats.onnx.value_types import type_proto
from pyanalyzer.util.messages import one_line

ERRORS = (checker.ValidationError, onnx.shape_inference.InferenceError)


def is_standard(op: str) -> bool:
    return "." not in op or op.startswith("ai.onnx.")


def opset_of(node: NodeView) -> int:
    library: Any = node.library
    return int(library.scope(node.id).opsets.get("", 1))


def schema_of(library: Any, node: int) -> OpSchema | None:
    proto = library.export.written(node)
    domain = domain_of(proto)
    try:
        return get_schema(proto.op_type, library.scope(node).opsets[domain], domain)
    except (SchemaError, KeyError, TypeError):
        return None


def plain_node(node: NodeView) -> NodeProto:
    """The node with its attributes resolved, and its inputs and outputs named by position."""
    library: Any = node.library
    written = library.export.written(node.id)
    return NodeProto(
        op_type=text(written.op_type),
        domain=domain_of(written),
        input=[
            f"input{slot}" if name and node.input(slot) else "" for slot, name in enumerate(written.input)
        ],
        output=[f"output{port}" if name else "" for port, name in enumerate(written.output)],
        attribute=library.resolved_attributes(node.id),
    )


class _Names(dict[Dim, str]):
    """onnx carries a symbolic dim through as a name."""

    def spell(self, dim: Dim) -> int | str | None:
        return (
            self.setdefault(dim, f"dim{len(self)}")
            if isinstance(dim, Polynomial)
            else dim
            if isinstance(dim, int)
            else None
        )

    def types(self, inputs: Sequence[TensorInfo | None]) -> dict[str, TypeProto]:
        return {
            f"input{slot}": type_proto(
                info.containers,
                info.dtype,
                None if info.shape is None else tuple(map(self.spell, info.shape)),
            )
            for slot, info in enumerate(inputs)
            if info
        }

    def infos(self, proto: NodeProto, types: dict[str, TypeProto]) -> list[TensorInfo]:
        dims = {name: dim for dim, name in self.items()}
        return [
            info_of_type(types.get(name, TypeProto()), lambda each: dims.get(each, Unknown()))
            for name in proto.output
        ]


def _opsets(node: NodeView) -> list[onnx.OperatorSetIdProto]:
    library: Any = node.library
    return [helper.make_opsetid(*each) for each in library.scope(node.id).opsets.items()]


def infer(node: NodeView, inputs: Sequence[TensorInfo | None]) -> list[TensorInfo] | None:
    """None if an input has no type, without which onnx says nothing."""
    schema = schema_of(node.library, node.id)
    if schema is None or any(info and not info.dtype for info in inputs):
        return None
    proto, names = plain_node(node), _Names()
    data = {
        f"input{slot}": numpy_helper.from_array(info.content)
        for slot, info in enumerate(inputs)
        if info and info.content is not None and not info.is_symbolic and info.content.size <= 1024
    }
    try:
        types = onnx.shape_inference.infer_node_outputs(
            schema, proto, names.types(inputs), data, opset_imports=_opsets(node)
        )
    except ERRORS:
        if any(
            attribute.HasField("g") for attribute in proto.attribute
        ):  # it cannot see what the graph captures
            return None
        raise
    return names.infos(proto, types)


def infer_from_body(node: NodeView) -> list[TensorInfo] | None:
    """onnx expands the body of a schema only when it is given a whole model."""
    if any(info and not info.dtype for info in node.inputs):
        return None
    proto, names = plain_node(node), _Names()
    schema: Any = schema_of(node.library, node.id)
    # onnx does not put in the defaults of the attributes that the body refers to.
    proto.attribute.extend(
        each.default_value
        for name, each in schema.attributes.items()
        if each.default_value.type and name not in node.attributes
    )
    inputs = [ValueInfoProto(name=name, type=type) for name, type in names.types(node.inputs).items()]
    model = helper.make_model(helper.make_graph([proto], "one", inputs, []), opset_imports=_opsets(node))
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    return names.infos(proto, {value.name: value.type for value in inferred.graph.value_info})


def verify(node: NodeView) -> list[str]:
    library: Any = node.library
    schema, proto = schema_of(library, node.id), plain_node(node)
    if schema is None:
        version = library.scope(node.id).opsets.get(proto.domain)
        return [
            f"opset {version} has no operator {node.op}"
            if version
            else f"the model imports no opset for {node.op}"
        ]
    findings = [*_attribute_findings(schema, proto), *_type_findings(schema, node)]
    for what, count, low, high in (
        ("inputs", len(proto.input), schema.min_input, schema.max_input),
        ("outputs", len(proto.output), schema.min_output, schema.max_output),
    ):
        if not low <= count <= high:
            findings.append(
                f"it has {count} {what}, where {node.op} takes "
                f"{f'at least {low}' if count < low else f'at most {high}'}"
            )
    return findings


def _attribute_findings(schema: OpSchema, proto: NodeProto) -> list[str]:
    known: Any = schema.attributes
    given = {attribute.name: attribute for attribute in proto.attribute}
    findings = [
        f"it lacks the attribute {name}"
        for name, each in known.items()
        if each.required and name not in given
    ]
    for name, attribute in given.items():
        if name not in known and not name.startswith("__"):
            findings.append(f"{schema.name} has no attribute {one_line(name)}")
        elif name in known and attribute.type != known[name].type.value:
            findings.append(f"the attribute {name} must be of type {known[name].type.name}")
    return findings


def _type_findings(schema: OpSchema, node: NodeView) -> list[str]:
    findings, bound, formals = [], dict[str, str](), schema.inputs
    for slot in range(min(max(len(node.inputs), schema.min_input if node.inputs else 0), schema.max_input)):
        formal, info = formals[min(slot, len(formals) - 1)], node.input(slot)
        if (
            info is None
            and formal.option == OpSchema.FormalParameterOption.Single
            and slot < len(node.inputs)
        ):
            findings.append(f"its input {formal.name} is left empty")
        elif info and info.dtype and _schema_spelling(info) not in formal.types:
            findings.append(f"its input {formal.name} cannot be of type {info.type_name}")
        elif (
            info
            and info.dtype
            and formal.is_homogeneous
            and bound.setdefault(formal.type_str, info.type_name) != info.type_name
        ):
            findings.append(
                f"its input {formal.name} is {info.type_name}, where an earlier one is "
                f"{bound[formal.type_str]}"
            )
    return findings


def _schema_spelling(info: TensorInfo) -> str:
    dtype = {"float32": "float", "float64": "double"}.get(info.dtype, info.dtype)
    opening = "".join(f"{each.replace('sequence', 'seq')}(" for each in info.containers)
    return f"{opening}tensor({dtype}){')' * len(info.containers)}"
