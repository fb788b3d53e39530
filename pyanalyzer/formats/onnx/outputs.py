"""Turn values into outputs of the model."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from itertools import chain, count

from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import function_name
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.formats.onnx.protos import GraphProto, ModelProto, NodeProto, ValueInfoProto


def declared_outputs(graph: GraphProto, names: Sequence[str]) -> list[ValueInfoProto]:
    """Each value as the graph's interface declares it. Any other lacks its type, for inference to give."""
    wanted = set(names)
    found = {value.name: value for value in chain(graph.input, graph.output) if value.name in wanted}
    if wanted := wanted - found.keys():
        found |= {value.name: _without_type(value) for value in graph.value_info if value.name in wanted}
    return [found.get(name) or ValueInfoProto(name=name) for name in names]


def _without_type(value: ValueInfoProto) -> ValueInfoProto:
    """An inner declaration may be stale. One of a type that inference does not follow, as a map, stays."""
    copy, element = deepcopy(value), value.type
    while (kind := element.WhichOneof("value")) in ("sequence_type", "optional_type"):
        element = getattr(element, kind).elem_type
    if kind == "tensor_type":
        copy.ClearField("type")
    return copy


def lifted_proto(export: OnnxFacts, value: int, name: str) -> ModelProto:
    """A copy in which each function around `value` returns it, so that the main graph has it as `name`."""
    scope = next(each for each in reversed(export.scopes) if each.first_value <= value and each.defined)
    inner = scope.defined[value - scope.first_value]
    copy = deepcopy(export.model)
    while scope.graph is not None:
        if not scope.is_function or scope.caller is None or scope.owner is None:
            raise InputError(
                f"{name} lies in a branch, a loop or an uncalled function, so it has no single value in a run"
            )
        inner = _return_value(export, copy, scope, inner, name)
        scope = scope.caller
    return copy


def _return_value(export: OnnxFacts, copy: ModelProto, scope: Scope, inner: str, name: str) -> str:
    """Add an output to a function and to all its calls. Returns its name at the call `scope`."""
    function = scope.body.locate(copy)
    taken = {each for other in export.scopes for each in other.defined}
    fresh = (candidate for number in count(2) if (candidate := f"{name}#{number}") not in taken)
    result = next(fresh)
    function.node.append(NodeProto(op_type="Identity", input=[inner], output=[result]))
    if "" not in scope.opsets:
        function.opset_import.add(domain="", version=export.main.opsets.get("", 1))
    function.output.append(result)
    assert scope.caller is not None and scope.owner is not None
    wanted, outer = (scope.caller.body, scope.owner - scope.caller.first_node), ""
    for body in export.bodies.all():
        for index in (i for i, op in enumerate(body.ops) if op == function_name(function)):
            outputs = body.locate(copy).node[index].output
            outputs.extend(next(fresh) for _ in range(len(function.output) - len(outputs)))
            if (body, index) == wanted:
                outer = outputs[-1] = name if body is export.main.body else outputs[-1]
    return outer
