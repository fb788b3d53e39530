"""Build an edited copy of a graph in torch's JSON schema. What does not change is shared."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.json_reader import NUMBER_TABLES, argument_names
from pyanalyzer.formats.torch.program import Revision, TorchBody, TorchCall, without
from pyanalyzer.util.names import fresh_name

_PYTREE_PROTOCOL = 1
_LEAF_SPEC: dict[str, Any] = {"type": None, "context": None, "children_spec": []}


def revised_graph(body: TorchBody, revision: Revision, dropped_results: Collection[int] = ()) -> Any:
    """Return the JSON of a body with the revision applied, and with no metadata of the values that go."""
    graph = dict(body.source)
    calls = revision.calls_of(body)
    dropped_parameters = revision.dropped_parameters(body)
    graph["inputs"] = without(graph["inputs"], dropped_parameters)
    graph["outputs"] = without(graph["outputs"], dropped_results)
    graph["nodes"] = [_revised_node(call, revision) for call in calls]
    remaining = set(without(body.parameters, dropped_parameters))
    for call in calls:
        remaining.update(revision.outputs_of(call))
    for table in graph.keys() & {"tensor_values", *NUMBER_TABLES}:
        graph[table] = {name: metadata for name, metadata in graph[table].items() if name in remaining}
    return graph


def output_argument(name: str, graph: Any) -> Any:
    """Return the JSON with which a graph returns one of its values."""
    if name in graph.get("sym_bool_values", ()):
        raise InputError(f"{name} is a symbolic bool, and torch cannot load a program that returns one")
    if name in graph.get("sym_int_values", ()):
        return {"as_sym_int": {"as_name": name}}
    if name in graph.get("sym_float_values", ()):
        return {"as_sym_float": {"as_name": name}}
    return {"as_tensor": {"name": name}}


def add_inputs(graph: Any, main: TorchBody, names: Sequence[str]) -> list[Any]:
    """Make values inputs of `graph`, which is the revised JSON of `main`. Returns their arguments."""
    metadata = main.source["tensor_values"]
    for name in names:
        if name not in metadata:
            raise InputError(f"{name} is a number, and only a tensor can become an input of a torch program")
    # A producer that stays, for its other results or for an effect, gives its result another name.
    taken = {*metadata, *(call.name for call in main.calls)}
    unused = {name: fresh_name(f"{name}_unused", taken) for name in names if name in graph["tensor_values"]}
    graph["nodes"] = [_with_outputs_renamed(node, unused) for node in graph["nodes"]]
    graph["tensor_values"] |= {name: metadata[name] for name in names}
    graph["tensor_values"] |= {new: metadata[old] for old, new in unused.items()}
    arguments = [{"as_tensor": {"name": name}} for name in names]
    graph["inputs"] = [*graph["inputs"], *arguments]
    return arguments


def _with_outputs_renamed(node: Any, names: Mapping[str, str]) -> Any:
    def renamed(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(renamed, item))
        if not isinstance(item, dict):
            return item
        return {key: names.get(each, each) if key == "name" else renamed(each) for key, each in item.items()}

    if names.keys().isdisjoint(argument_names(node["outputs"])):
        return node
    return node | renamed({key: node[key] for key in ("name", "outputs") if key in node})


def flat_tuple_spec(length: int) -> str:
    """Return the serialised pytree structure of a plain tuple."""
    return json.dumps([_PYTREE_PROTOCOL, _tuple_spec([_LEAF_SPEC] * length)])


def positional_call_spec(length: int) -> str:
    """Return the serialised pytree structure of a call with only so many positional arguments."""
    no_keywords = {"type": "builtins.dict", "context": "[]", "children_spec": []}
    return json.dumps([_PYTREE_PROTOCOL, _tuple_spec([_tuple_spec([_LEAF_SPEC] * length), no_keywords])])


def _tuple_spec(children: list[Any]) -> Any:
    return {"type": "builtins.tuple", "context": "null", "children_spec": children}


def _revised_node(call: TorchCall, revision: Revision) -> Any:
    """Return the JSON of a call. Only a call that has graphs can lose operands or outputs."""
    bodies = {i: argument for i, argument in enumerate(call.positional) if isinstance(argument, TorchBody)}
    if not bodies:
        return call.source
    inputs = list(call.source["inputs"])
    dropped_ports = revision.ports.get(call, ())
    for position, body in bodies.items():
        graph = revised_graph(body, revision, dropped_results=dropped_ports)
        inputs[position] = inputs[position] | {"arg": {"as_graph": {"name": body.name, "graph": graph}}}
    # The operands follow the last graph, either in one list or one by one. The outputs are alike.
    last_graph = max(bodies)
    dropped_operands = revision.parameters.get(bodies[last_graph], ())
    if dropped_operands and isinstance(call.positional[-1], list):
        inputs[-1] = inputs[-1] | {"arg": _list_without(inputs[-1]["arg"], dropped_operands)}
    else:
        inputs[last_graph + 1 :] = without(inputs[last_graph + 1 :], dropped_operands)
    outputs = call.source["outputs"]
    if len(outputs) > 1:
        outputs = without(outputs, dropped_ports)
    elif dropped_ports:
        outputs = [_list_without(outputs[0], dropped_ports)]
    return call.source | {"inputs": inputs, "outputs": outputs}


def _list_without(argument: Any, positions: Collection[int]) -> Any:
    """Remove items from an argument that is a list, such as `{"as_tensors": [...]}`."""
    return {kind: without(items, positions) for kind, items in argument.items()}
