"""Build an edited copy of a graph in torch's JSON schema. What does not change is shared."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.json_reader import NUMBER_TABLES
from pyanalyzer.formats.torch.program import Revision, TorchBody, TorchCall, without

_PYTREE_PROTOCOL = 1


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


def flat_tuple_spec(length: int) -> str:
    """Return the serialised pytree structure of a plain tuple."""
    leaf: dict[str, Any] = {"type": None, "context": None, "children_spec": []}
    root = {"type": "builtins.tuple", "context": "null", "children_spec": [leaf] * length}
    return json.dumps([_PYTREE_PROTOCOL, root])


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
