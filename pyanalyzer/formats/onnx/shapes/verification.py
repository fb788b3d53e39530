"""Check a node against its schema, and list every fault where onnx's checker would stop at the first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from onnx import NodeProto
from onnx.defs import OpSchema

from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.formats.onnx.shapes.node_reader import reader_of
from pyanalyzer.formats.onnx.shapes.schemas import standalone_node
from pyanalyzer.util.messages import one_line


def is_standard(op: str) -> bool:
    """Say whether an operator is in a domain that the ONNX specification defines."""
    return "." not in op or op.startswith("ai.onnx.")


def verify(node: NodeView) -> list[str]:
    """List the ways in which a node does not fit its schema."""
    reader = reader_of(node)
    schema, proto = reader.schema(node.id), standalone_node(node)
    if schema is None:
        if version := reader.opsets(node.id).get(proto.domain):
            return [f"opset {version} has no operator {node.op}"]
        return [f"the model imports no opset for {node.op}"]
    return [
        *_attribute_findings(schema, proto),
        *_type_findings(schema, node),
        *_count_findings(node.op, "inputs", len(proto.input), low=schema.min_input, high=schema.max_input),
        *_count_findings(
            node.op, "outputs", len(proto.output), low=schema.min_output, high=schema.max_output
        ),
    ]


def _count_findings(op: str, what: str, count: int, *, low: int, high: int) -> Iterator[str]:
    if count < low:
        yield f"it has {count} {what}, where {op} takes at least {low}"
    elif count > high:
        yield f"it has {count} {what}, where {op} takes at most {high}"


def _attribute_findings(schema: OpSchema, proto: NodeProto) -> Iterator[str]:
    formals: Any = schema.attributes
    given = {attribute.name: attribute for attribute in proto.attribute}
    for name, formal in formals.items():
        if formal.required and name not in given:
            yield f"it lacks the attribute {name}"
    for name, attribute in given.items():
        if name not in formals:
            if not name.startswith("__"):  # onnx reserves these for tools
                yield f"{schema.name} has no attribute {one_line(name)}"
        elif attribute.type != formals[name].type.value:
            yield f"the attribute {name} must be of type {formals[name].type.name}"


def _type_findings(schema: OpSchema, node: NodeView) -> Iterator[str]:
    formals = schema.inputs
    type_of_variable: dict[str, str] = {}
    for slot, info in enumerate(node.inputs[: schema.max_input]):
        formal = formals[min(slot, len(formals) - 1)]  # the last one may be variadic
        if info is None:
            if formal.option == OpSchema.FormalParameterOption.Single:
                yield f"its input {formal.name} is left empty"
        elif not info.dtype:
            continue
        elif _schema_spelling(info) not in formal.types:
            yield f"its input {formal.name} cannot be of type {info.type_name}"
        elif formal.is_homogeneous:
            earlier = type_of_variable.setdefault(formal.type_str, info.type_name)
            if earlier != info.type_name:
                yield f"its input {formal.name} is {info.type_name}, where an earlier one is {earlier}"


def _schema_spelling(info: TensorInfo) -> str:
    """Spell a type as schemas do, as in seq(tensor(float))."""
    dtype = {"float32": "float", "float64": "double"}.get(info.dtype, info.dtype)
    spelling = f"tensor({dtype})"
    for container in reversed(info.containers):
        spelling = f"{container.replace('sequence', 'seq')}({spelling})"
    return spelling
