"""Turn values into outputs of an ONNX model."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from itertools import chain

from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import function_name
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.formats.onnx.protos import GraphProto, ModelProto, NodeProto, ValueInfoProto
from pyanalyzer.util.names import fresh_name


def declared_outputs(graph: GraphProto, names: Sequence[str]) -> list[ValueInfoProto]:
    """Return a declaration for each value that is to be an output.

    An input or output of the graph keeps its type. Any other value gets none, and inference supplies it.
    """
    wanted = set(names)
    found = {value.name: value for value in chain(graph.input, graph.output) if value.name in wanted}
    if inner := wanted - found.keys():
        found |= {value.name: _without_type(value) for value in graph.value_info if value.name in inner}
    return [found.get(name) or ValueInfoProto(name=name) for name in names]


def _without_type(value: ValueInfoProto) -> ValueInfoProto:
    """Drop the type of an inner value, which may be stale. A map stays, since inference gives none."""
    copy, element = deepcopy(value), value.type
    while (kind := element.WhichOneof("value")) in ("sequence_type", "optional_type"):
        element = getattr(element, kind).elem_type
    if kind == "tensor_type":
        copy.ClearField("type")
    return copy


def lifted_proto(export: OnnxFacts, value: int, name: str) -> ModelProto:
    """Return a copy in which each function around `value` returns it, so the main graph has it as `name`."""
    scope, local_name = export.scope_of_value(value), export.name_of(value)
    copy = deepcopy(export.model)
    while scope.graph is not None:
        if not scope.is_function or scope.caller is None or scope.owner is None:
            raise InputError(
                f"{name} lies in a branch, a loop or an uncalled function, so it has no single value in a run"
            )
        local_name = _add_result(export, copy, scope, local_name, name)
        scope = scope.caller
    return copy


def _add_result(export: OnnxFacts, copy: ModelProto, scope: Scope, local_name: str, name: str) -> str:
    """Make a function return its value `local_name` to all its calls. Returns its name in the caller."""
    assert scope.caller is not None and scope.owner is not None
    # The plain name is kept for the main graph, so all others are numbered.
    taken = {name, *(defined for other in export.scopes for defined in other.defined)}
    function = scope.body.locate(copy)
    result = fresh_name(name, taken, "#")
    function.node.append(NodeProto(op_type="Identity", input=[local_name], output=[result]))
    if "" not in scope.opsets:
        function.opset_import.add(domain="", version=export.main.opsets.get("", 1))
    function.output.append(result)

    called = function_name(function)
    for body in export.bodies.all():
        for index, op in enumerate(body.ops):
            if op == called:
                outputs = body.locate(copy).node[index].output
                while len(outputs) < len(function.output):
                    outputs.append(fresh_name(name, taken, "#"))

    call: NodeProto = scope.caller.body.locate(copy).node[scope.owner - scope.caller.first_node]
    if scope.caller is export.main:
        call.output[-1] = name
    return call.output[-1]
