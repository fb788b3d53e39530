"""Read a pattern from an ONNX model: its graph, with its functions as spellings and replacements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import checker, defs, helper

from pyanalyzer.core.model import Model
from pyanalyzer.core.pattern import (
    CASE,
    OPTIONAL,
    REPLACEMENT,
    Pattern,
    PatternConstant,
    PatternNode,
    Replacement,
    ReplacementNode,
    Spelling,
)
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import domain_of, op_name, opsets_of, text
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.new_nodes import VersionedNode
from pyanalyzer.formats.onnx.protos import AttributeProto, FunctionProto, ModelProto, NodeProto
from pyanalyzer.formats.onnx.tensors import attribute_text, constant_tensor, plain_tensor
from pyanalyzer.formats.protobuf import fields_within
from pyanalyzer.util.messages import one_line

_NUMBER = "pattern.Number"
"""The operator that matches a scalar constant of any type."""
_CONSTANT_OPS = ("Constant", _NUMBER)
_MOST_VERSION = 2**31 - 1
"""ONNX's checker takes opset versions as 32-bit integers."""


def read_pattern(proto: ModelProto, name: str, source: str) -> Pattern:
    """Read a pattern that is called `name`. `source` is what messages call its file."""
    for field, value in fields_within(proto):
        if field.type == field.TYPE_STRING and isinstance(value, bytes):
            raise InputError(f"{text(value)} is not UTF-8")
    graph = proto.graph
    constants = {tensor.name: PatternConstant(plain_tensor(tensor, None)) for tensor in graph.initializer}
    inputs = [value.name for value in graph.input if value.name not in constants]
    outputs = [value.name for value in graph.output]
    spellings = [_read_spelling(graph.node, inputs, outputs, constants)]
    replacements = []
    for function in proto.functions:
        if function.name.startswith(REPLACEMENT):
            replacements.append(OnnxReplacement(function, opsets_of(proto) | opsets_of(function)))
        else:
            spellings.append(_read_spelling(function.node, function.input[:], function.output[:], {}))
    return Pattern(name, source, spellings, replacements)


def _read_spelling(
    protos: Sequence[NodeProto], inputs: list[str], outputs: list[str], constants: dict[str, PatternConstant]
) -> Spelling:
    """Read a list of nodes. Those that are constants are added to `constants`."""
    nodes = []
    for proto in protos:
        op = _checked_op(proto)
        if op not in _CONSTANT_OPS:
            nodes.append(_read_node(proto, op))
            continue
        name = proto.output[0]
        if name in constants:
            raise InputError(f"{name} is defined twice")
        constants[name] = _read_number(proto) if op == _NUMBER else _read_constant(proto)
    return Spelling(inputs, outputs, nodes, constants)


def _read_node(proto: NodeProto, op: str) -> PatternNode:
    texts, variables = {}, {}
    for attribute in proto.attribute:
        _check_attribute(proto, attribute)
        if attribute.ref_attr_name:
            variables[attribute.name] = attribute.ref_attr_name
        else:
            texts[attribute.name] = attribute_text(attribute) or ""
    inputs = proto.input[:]
    while inputs and not inputs[-1]:
        inputs.pop()
    return PatternNode(
        op=op,
        inputs=inputs,
        outputs=proto.output[:],
        attributes=texts,
        variables=variables,
        is_optional=proto.name.startswith(OPTIONAL),
    )


def _checked_op(node: NodeProto) -> str:
    """Return the operator of a node, after checking that a pattern may hold such a node."""
    op = op_name(node.domain, node.op_type, node.overload)
    if any(attribute.HasField("g") or attribute.graphs for attribute in node.attribute):
        raise InputError(f"its {op} has a subgraph")
    outputs = node.output[:1] if op in _CONSTANT_OPS else node.output
    if not any(outputs):
        raise InputError(f"its {op} has no output")
    return op


def _check_attribute(node: NodeProto, attribute: AttributeProto) -> None:
    """Refuse an attribute that no version of a known operator has with that type. It would never match."""
    domain, version = domain_of(node), defs.onnx_opset_version()
    if not defs.has(node.op_type, version, domain):
        return
    type_names = []
    while defs.has(node.op_type, version, domain):
        schema = defs.get_schema(node.op_type, version, domain)
        declared: Any = schema.attributes.get(attribute.name)
        if declared:
            if attribute.ref_attr_name or attribute.type == declared.type.value:
                return
            type_names.append(declared.type.name.lower())
        version = schema.since_version - 1
    name = text(attribute.name)
    if type_names:
        raise InputError(f"the attribute {name} of {node.op_type} must be of the type {type_names[0]}")
    raise InputError(f"{node.op_type} has no attribute {name}")


def _read_number(node: NodeProto) -> PatternConstant:
    value = node.attribute[0] if node.attribute else AttributeProto()
    if value.type not in (value.FLOAT, value.INT) or value.ref_attr_name:
        raise InputError(f"{node.output[0]} needs a number as its value")
    return PatternConstant(number=helper.get_attribute_value(value))


def _read_constant(node: NodeProto) -> PatternConstant:
    if not node.attribute:
        return PatternConstant()
    value = node.attribute[0]
    if value.ref_attr_name:
        return PatternConstant(variable=value.ref_attr_name)
    tensor = constant_tensor(value)
    if tensor is None:
        raise InputError(f"{node.output[0]} needs a dense tensor as its value")
    return PatternConstant(tensor=plain_tensor(tensor, None))


class OnnxReplacement(Replacement):
    """A replacement that is written as a function. `opsets` are those that its file imports."""

    def __init__(self, function: FunctionProto, opsets: Mapping[str, int]) -> None:
        self._protos = function.node
        self.text = f"{function} {opsets}"
        if function.name.startswith(CASE):
            self.case = function.name.removeprefix(CASE)
        self.outputs = function.output[:]
        read = {*self.outputs, *(name for node in function.node for name in node.input)}
        self.inputs = [name for name in function.input if name in read]
        attributes = (attribute for node in function.node for attribute in node.attribute)
        self.variables = [attribute.ref_attr_name for attribute in attributes if attribute.ref_attr_name]
        ops = [_checked_op(node) for node in function.node]
        self.size = len(ops) - ops.count("Constant")
        self._opsets = _needed_opsets(function, opsets)
        _check_wiring(function)
        nodes = []
        for op, node in zip(ops, function.node, strict=True):
            version = self._opsets[domain_of(node)]
            _give_variables_types(node, version)
            nodes.append(ReplacementNode(op, node.input[:], node.output[:], VersionedNode(node, version)))
        self.nodes = nodes
        if error := self._checker_error(self._opsets):
            raise InputError(f"the replacement does not fit: {error}")

    def misfit(self, model: Model) -> str:
        assert isinstance(model, OnnxModel)  # no other model with these operators can be rewritten
        # Pruning drops a function, or those of its inputs and outputs that the present calls do not need.
        functions = {(function.domain, function.name) for function in model.proto.functions}
        for node in self._protos:
            if (node.domain, node.op_type) in functions:
                return f"has a replacement that calls {node.op_type}, a function of the model"
        opsets = self._opsets | opsets_of(model.proto)
        for domain, needed in self._opsets.items():
            if opsets[domain] >= needed:
                continue
            if domain:
                return f"has a replacement that needs opset {needed} of {domain}"
            return f"has a replacement that needs opset {needed}; --opset {needed} converts the model"
        if error := self._checker_error(opsets):
            return f"has a replacement that does not fit the model's opset: {error}"
        return ""

    def _checker_error(self, opsets: Mapping[str, int]) -> str:
        """Return what ONNX's checker says against the nodes under these opsets, or an empty string."""
        context = checker.C.CheckerContext()
        context.ir_version = checker.DEFAULT_CONTEXT.ir_version
        context.opset_imports = {domain: min(opsets[domain], _MOST_VERSION) for domain in self._opsets}
        try:
            for node in self._protos:
                checker.check_node(node, context)
        except checker.ValidationError as error:
            return one_line(str(error).partition("==>")[0])
        return ""


def _needed_opsets(function: FunctionProto, imported: Mapping[str, int]) -> dict[str, int]:
    """Return the version of each domain that the nodes of a replacement use."""
    needed = {}
    for node in function.node:
        domain = domain_of(node)
        if domain not in imported:
            raise InputError(
                f'the replacement needs the opset of {node.op_type}: <opset_import: ["{domain}" : N]>'
            )
        if not 0 < imported[domain] <= _MOST_VERSION:
            raise InputError(f"there is no opset {imported[domain]}")
        needed[domain] = imported[domain]
    return needed


def _check_wiring(function: FunctionProto) -> None:
    """Check that a replacement defines each of its values once, and before it is read."""
    defined = {"", *function.input}
    for node in function.node:
        for name in node.input:
            if name not in defined:
                raise InputError(f"the replacement does not fit: {name} has no producer")
        for name in node.output:
            if name and name in defined:
                raise InputError(f"the replacement does not fit: {name} is defined twice")
        defined.update(node.output)
    for name in function.output:
        if not name or name not in defined:
            raise InputError(f"the replacement does not fit: its output {name} needs a producer of its own")


def _give_variables_types(node: NodeProto, version: int) -> None:
    """Take missing attribute types from the schema, so that `axis = @axis` need not say it is an integer."""
    domain = domain_of(node)
    has_schema = defs.has(node.op_type, version, domain)
    declared: Any = defs.get_schema(node.op_type, version, domain).attributes if has_schema else {}
    for attribute in node.attribute:
        if attribute.type:
            continue
        if attribute.name not in declared:
            name = text(attribute.name)
            message = f"the replacement does not fit: {node.op_type} has no known attribute {name}"
            if not has_schema:
                message += f"; state its type, as in {name}: int = @{attribute.ref_attr_name}"
            raise InputError(message)
        attribute.type = declared[attribute.name].type.value
