"""A program in torch's JSON schema. Torch's own reader would unpickle, and evaluate the text of sizes."""

from __future__ import annotations

import json
from collections.abc import Collection
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, NoReturn

from pyanalyzer.core.model import check_rank
from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.archive import Archive
from pyanalyzer.formats.torch.formulas import simplified
from pyanalyzer.formats.torch.program import (
    Ref,
    Revision,
    Size,
    TensorLayout,
    TorchBody,
    TorchCall,
    TorchProgram,
    leaves,
    without,
)
from pyanalyzer.formats.torch.signatures import CALLER_OUTPUTS, Entry, signature_of

_DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"), 1)),
    **dict(enumerate(("complex32", "complex64", "complex128", "bool", "bfloat16"), 9)),
    **dict(enumerate(("uint16", "float8e4m3fn", "float8e5m2", "float8e4m3fnuz", "float8e5m2fnuz"), 28)),
    **dict(enumerate(("float8e8m0fnu", "uint32", "uint64"), 33)),
}
_LAYOUTS = ("sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc", "_mkldnn", "strided")
_MEMORY_FORMATS = ("contiguous_format", "channels_last", "channels_last_3d", "preserve_format")
_ENUMS = {
    "as_scalar_type": _DTYPES,
    "as_layout": dict(enumerate(_LAYOUTS, 1)),
    "as_memory_format": dict(enumerate(_MEMORY_FORMATS, 1)),
}
_NUMBERS = {"sym_int_values": "int64", "sym_bool_values": "bool", "sym_float_values": "float64"}
_AS_ARGUMENT = {"sym_int_values": "as_sym_int", "sym_float_values": "as_sym_float"}
_TARGETS = ("parameter_name", "buffer_name", "tensor_constant_name", "custom_obj_name", "user_input_name")
_KEYWORD = 2


class StoredProgram(TorchProgram):
    description = "a torch.export program"

    def __init__(self, archive: Archive) -> None:
        self.archive, module = archive, archive.document["graph_module"]
        self.main = _body("", module["graph"])
        self._inputs, self._outputs = (
            list(map(_entry, module["signature"][side], names))
            for side, names in (("input_specs", self.main.parameters), ("output_specs", self.main.results))
        )
        borders = [each["signature"] for each in module["module_call_graph"] if each["signature"]]
        named = _names([each for border in borders for each in (*border["inputs"], *border["outputs"])])
        ranges = {
            name: (
                -inf if (low := ends["min_val"]) is None else +low,
                inf if (high := ends["max_val"]) is None else +high,
            )
            for name, ends in archive.document["range_constraints"].items()
        }
        self.signature = signature_of(
            self._inputs, self._outputs, filter(None, named), archive.storages, ranges
        )

    def revised(self, revision: Revision) -> StoredProgram:
        module, dropped = dict(self.archive.document["graph_module"]), revision.dropped_parameters(self.main)
        module["graph"] = graph = _revised_graph(self.main, revision, ())
        specs = module["signature"]["output_specs"]
        if revision.outputs is not None:
            replaced = {i for i, entry in enumerate(self._outputs) if entry.kind in CALLER_OUTPUTS}
            at = min(replaced, default=len(specs))
            arguments = [_as_argument(name, graph) for name in revision.outputs]
            specs, graph["outputs"] = without(specs, replaced), without(graph["outputs"], replaced)
            specs[at:at] = [{"user_output": {"arg": each}} for each in arguments]
            graph["outputs"][at:at] = arguments
            root, *others = module["module_call_graph"]
            signature = root["signature"] | {"out_spec": _tuple_spec(len(arguments))}
            module["module_call_graph"] = [root | {"signature": signature}, *others]
        inputs = without(module["signature"]["input_specs"], dropped)
        module["signature"] = {"input_specs": inputs, "output_specs": specs}
        targets = {self._inputs[position].target or "" for position in dropped}
        return StoredProgram(self.archive.revised(self.archive.document | {"graph_module": module}, targets))

    def save(self, path: Path) -> None:
        self.archive.write(path)

    def in_memory(self) -> NoReturn:
        raise InputError(
            "making a program of a .pt2 file unpickles it, which can run any code; "
            "if you trust the file, save the graph and open that with torch.export.load"
        )


def _entry(spec: Any, value: str | None) -> Entry:
    ((kind, about),) = spec.items()
    return Entry(kind, value, next((about[key] for key in _TARGETS if key in about), None))


def _body(name: str, graph: Any) -> TorchBody:
    calls = list(map(_call, graph["nodes"]))
    return TorchBody(
        str(name), _names(graph["inputs"]), calls, _names(graph["outputs"]), partial(_layout, graph), graph
    )


def _call(node: Any) -> TorchCall:
    op, outputs = (
        node["target"].removeprefix("torch.ops.").replace("_operator.", "operator."),
        _names(node["outputs"]),
    )
    positional, named = [], {}
    for each in node["inputs"]:
        if each["name"] and (each.get("kind") == _KEYWORD or not op.startswith("higher_order.")):
            named[str(each["name"])] = _decoded(each["arg"])
        else:
            positional.append(_decoded(each["arg"]))
    name = (
        outputs[0]
        if [each.keys() for each in node["outputs"]] == [{"as_tensor"}] and not positional
        else None
    )
    return TorchCall(
        str(name or node.get("name") or next(filter(None, outputs), op)), op, positional, named, outputs, node
    )


def _names(arguments: Any) -> list[str | None]:
    return [each if isinstance(each, Ref) else None for each in leaves(_decoded(arguments))]


def _decoded(argument: Any) -> Any:
    """The schema's unions are objects with one key."""
    if isinstance(argument, list):
        return list(map(_decoded, argument))
    if not isinstance(argument, dict):
        return argument
    if "name" in argument:
        return _body(argument["name"], argument["graph"]) if "graph" in argument else Ref(argument["name"])
    ((kind, content),) = argument.items()
    match kind:
        case "as_tensor" | "as_custom_obj":
            return Ref(content["name"])
        case "as_name":
            return Ref(content)
        case "as_none":
            return None
        case "as_device":
            return content["type"] + ("" if content["index"] is None else f":{content['index']}")
        case "as_complex":
            return complex(float(content["real"]), float(content["imag"]))
        case "as_string_to_argument":
            return _decoded(list(content.values()))
    return _ENUMS[kind].get(content, content) if kind in _ENUMS else _decoded(content)


def _layout(graph: Any, name: str) -> TensorLayout | None:
    if (about := graph["tensor_values"].get(name)) is None:
        return next(
            (TensorLayout(dtype) for table, dtype in _NUMBERS.items() if name in graph.get(table, ())), None
        )
    check_rank(about["sizes"])
    is_strided = about["layout"] == len(_LAYOUTS) and len(about["strides"]) == len(about["sizes"])
    strides = list(map(_size, about["strides"])) if is_strided else None
    return TensorLayout(_DTYPES.get(about["dtype"], ""), list(map(_size, about["sizes"])), strides)


def _size(size: Any) -> int | Size:
    if "as_int" in size:
        return int(size["as_int"])
    hint = size["as_expr"].get("hint")
    return Size(simplified(size["as_expr"]["expr_str"]), int(hint["as_int"]) if hint else None)


def _as_argument(name: str, graph: Any) -> Any:
    if name in graph.get("sym_bool_values", ()):
        raise InputError(f"{name} is a symbolic bool, and torch cannot load a program that returns one")
    kind = next((kind for table, kind in _AS_ARGUMENT.items() if name in graph.get(table, ())), None)
    return {kind: {"as_name": name}} if kind else {"as_tensor": {"name": name}}


def _tuple_spec(length: int) -> str:
    leaf: dict[str, Any] = {"type": None, "context": None, "children_spec": []}
    return json.dumps([1, {"type": "builtins.tuple", "context": "null", "children_spec": [leaf] * length}])


def _revised_graph(body: TorchBody, revision: Revision, results: Collection[int]) -> Any:
    graph, calls, dropped = dict(body.source), revision.calls_of(body), revision.dropped_parameters(body)
    graph["inputs"], graph["outputs"] = without(graph["inputs"], dropped), without(graph["outputs"], results)
    graph["nodes"] = [_revised_node(call, revision) for call in calls]
    left = {*without(body.parameters, dropped)}
    left.update(name for call in calls for name in without(call.outputs, revision.ports.get(call, ())))
    for table in graph.keys() & {"tensor_values", *_NUMBERS}:
        graph[table] = {name: about for name, about in graph[table].items() if name in left}
    return graph


def _revised_node(call: TorchCall, revision: Revision) -> Any:
    bodies = {i: each for i, each in enumerate(call.positional) if isinstance(each, TorchBody)}
    if not bodies:
        return call.source
    inputs, ports, last = list(call.source["inputs"]), revision.ports.get(call, ()), max(bodies)
    for i, body in bodies.items():
        inputs[i] = inputs[i] | {
            "arg": {"as_graph": {"name": body.name, "graph": _revised_graph(body, revision, ports)}}
        }
    if (dropped := revision.parameters.get(bodies[last], ())) and isinstance(call.positional[-1], list):
        inputs[-1] = inputs[-1] | {"arg": _shortened(inputs[-1]["arg"], dropped)}
    else:
        inputs[last + 1 :] = without(inputs[last + 1 :], dropped)
    outputs = call.source["outputs"]
    if ports:
        outputs = without(outputs, ports) if len(outputs) > 1 else [_shortened(outputs[0], ports)]
    return call.source | {"inputs": inputs, "outputs": outputs}


def _shortened(argument: Any, positions: Collection[int]) -> Any:
    return {kind: without(items, positions) for kind, items in argument.items()}
