"""Patterns in ONNX: the graph is the pattern, and the functions are other spellings and replacements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnx import checker, defs, helper

from pyanalyzer.core.model import Model
from pyanalyzer.core.pattern import (
    OPTIONAL,
    REPLACEMENT,
    Pattern,
    PatternConstant,
    PatternNode,
    Replacement,
    Spelling,
)
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import domain_of, op_name, opsets_of, text
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.protos import AttributeProto, FunctionProto, ModelProto, NodeProto
from pyanalyzer.formats.onnx.tensors import attribute_text, constant_tensor, plain_tensor
from pyanalyzer.formats.protobuf import fields_within
from pyanalyzer.util.messages import one_line

_NUMBER = "pattern.Number"


def read_pattern(proto: ModelProto, name: str, source: str) -> Pattern:
    for field, value in fields_within(proto):
        if field.type == field.TYPE_STRING and isinstance(value, bytes):
            raise InputError(f"{text(value)} is not UTF-8")
    graph = proto.graph
    stored = {each.name: PatternConstant(plain_tensor(each, None)) for each in graph.initializer}
    inputs = [each.name for each in graph.input if each.name not in stored]
    spellings = [_spelling(graph.node, inputs, [each.name for each in graph.output], stored)]
    replacements = []
    for each in proto.functions:
        if each.name.startswith(REPLACEMENT):
            replacements.append(OnnxReplacement(each, opsets_of(proto) | opsets_of(each)))
        else:
            spellings.append(_spelling(each.node, each.input[:], each.output[:], {}))
    return Pattern(name, source, spellings, replacements)


def _spelling(
    protos: Sequence[NodeProto], inputs: list[str], outputs: list[str], constants: dict[str, PatternConstant]
) -> Spelling:
    nodes = []
    for proto in protos:
        op = _checked_op(proto)
        if op in ("Constant", _NUMBER):
            if proto.output[0] in constants:
                raise InputError(f"{proto.output[0]} is defined twice")
            constants[proto.output[0]] = _constant(proto, op)
            continue
        for attribute in proto.attribute:
            _check_attribute(proto, attribute)
        texts = {each.name: attribute_text(each) or "" for each in proto.attribute if not each.ref_attr_name}
        variables = {each.name: each.ref_attr_name for each in proto.attribute if each.ref_attr_name}
        slots = proto.input[:]
        while slots and not slots[-1]:
            slots.pop()
        nodes.append(
            PatternNode(op, slots, proto.output[:], texts, variables, proto.name.startswith(OPTIONAL))
        )
    return Spelling(inputs, outputs, nodes, constants)


def _checked_op(node: NodeProto) -> str:
    op = op_name(node.domain, node.op_type, node.overload)
    if any(each.HasField("g") or each.graphs for each in node.attribute):
        raise InputError(f"its {op} has a subgraph")
    if not any(node.output[:1] if op in ("Constant", _NUMBER) else node.output):
        raise InputError(f"its {op} has no output")
    return op


def _check_attribute(node: NodeProto, attribute: AttributeProto) -> None:
    """One that no version of a known operator has, or not with that type, would silently never match."""
    domain, version, types = domain_of(node), defs.onnx_opset_version(), []
    if not defs.has(node.op_type, version, domain):
        return
    while defs.has(node.op_type, version, domain):
        schema = defs.get_schema(node.op_type, version, domain)
        if known := schema.attributes.get(attribute.name):
            if attribute.ref_attr_name or attribute.type == known.type.value:  # type: ignore[attr-defined]
                return
            types.append(known.type.name.lower())  # type: ignore[attr-defined]
        version = schema.since_version - 1
    name = text(attribute.name)
    raise InputError(
        f"the attribute {name} of {node.op_type} must be of the type {types[0]}"
        if types
        else f"{node.op_type} has no attribute {name}"
    )


def _constant(node: NodeProto, op: str) -> PatternConstant:
    if not node.attribute and op != _NUMBER:
        return PatternConstant()
    given = node.attribute[0] if node.attribute else AttributeProto()
    if given.ref_attr_name and op != _NUMBER:
        return PatternConstant(variable=given.ref_attr_name)
    if op == _NUMBER and given.type in (given.FLOAT, given.INT) and not given.ref_attr_name:
        return PatternConstant(number=helper.get_attribute_value(given))
    if op == _NUMBER or (tensor := constant_tensor(given)) is None:
        raise InputError(
            f"{node.output[0]} needs a {'number' if op == _NUMBER else 'dense tensor'} as its value"
        )
    return PatternConstant(plain_tensor(tensor, None))


class OnnxReplacement(Replacement):
    def __init__(self, function: FunctionProto, opsets: Mapping[str, int]) -> None:
        self.nodes, self.outputs = function.node, function.output[:]
        self.text = f"{function} {opsets}"
        read = {*self.outputs, *(name for node in self.nodes for name in node.input)}
        self.inputs = [name for name in function.input if name in read]
        self.variables = [
            each.ref_attr_name for node in self.nodes for each in node.attribute if each.ref_attr_name
        ]
        self.size = sum(_checked_op(node) != "Constant" for node in self.nodes)
        self.opsets: dict[str, int] = {}
        known = {"", *function.input}
        for node in self.nodes:
            domain = domain_of(node)
            if domain not in opsets:
                raise InputError(
                    f'the replacement needs the opset of {node.op_type}: <opset_import: ["{domain}" : N]>'
                )
            if not 0 < opsets[domain] < 2**31:
                raise InputError(f"there is no opset {opsets[domain]}")
            self.opsets[domain] = opsets[domain]
            for name in (name for name in node.input if name not in known):
                raise InputError(f"the replacement does not fit: {name} has no producer")
            for name in (name for name in node.output if name and name in known):
                raise InputError(f"the replacement does not fit: {name} is defined twice")
            known.update(node.output)
            _type_variables(node, domain, opsets[domain])
        for name in (name for name in self.outputs if not name or name not in known):
            raise InputError(f"the replacement does not fit: its output {name} needs a producer of its own")
        if fault := self._fault(self.opsets):
            raise InputError(f"the replacement does not fit: {fault}")

    def misfit(self, model: Model) -> str:
        if not isinstance(model, OnnxModel):
            return f"cannot be replaced in {model.description}"
        # Pruning drops a function, or those of its inputs and outputs that the present calls do not need.
        functions = {(each.domain, each.name) for each in model.proto.functions}
        for node in (node for node in self.nodes if (node.domain, node.op_type) in functions):
            return f"has a replacement that calls {node.op_type}, a function of the model"
        opsets = self.opsets | opsets_of(model.proto)
        for domain, least in self.opsets.items():
            if opsets[domain] < least:
                cure = f" of {domain}" if domain else f"; --opset {least} converts the model"
                return f"has a replacement that needs opset {least}{cure}"
        fault = self._fault(opsets)
        return fault and f"has a replacement that does not fit the model's opset: {fault}"

    def _fault(self, opsets: Mapping[str, int]) -> str:
        context = checker.C.CheckerContext()
        context.ir_version, context.opset_imports = (
            checker.DEFAULT_CONTEXT.ir_version,
            {domain: min(opsets[domain], 2**31 - 1) for domain in self.opsets},
        )
        try:
            for node in self.nodes:
                checker.check_node(node, context)
        except checker.ValidationError as error:
            return one_line(str(error).partition("==>")[0])
        return ""


def _type_variables(node: NodeProto, domain: str, version: int) -> None:
    """`axis = @axis` need not say that it is an integer."""
    has_schema = defs.has(node.op_type, version, domain)
    known = defs.get_schema(node.op_type, version, domain).attributes if has_schema else {}
    for each in (each for each in node.attribute if not each.type):
        if each.name not in known:
            raise InputError(
                f"the replacement does not fit: {node.op_type} has no known attribute {text(each.name)}"
                + f"; state its type, as in {text(each.name)}: int = @{each.ref_attr_name}" * (not has_schema)
            )
        each.type = known[each.name].type.value  # type: ignore[attr-defined]
