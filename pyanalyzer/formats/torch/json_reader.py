"""Read a graph in torch's JSON schema as plain data.

torch's own reader is not used, since it unpickles, and evaluates the text of sizes as code.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from pyanalyzer.core.model import check_rank
from pyanalyzer.formats.torch.formulas import simplified
from pyanalyzer.formats.torch.program import Ref, Size, TensorLayout, TorchBody, TorchCall, value_names

# The numbers of the schema's enums.
_DTYPES = {
    1: "uint8",
    2: "int8",
    3: "int16",
    4: "int32",
    5: "int64",
    6: "float16",
    7: "float32",
    8: "float64",
    9: "complex32",
    10: "complex64",
    11: "complex128",
    12: "bool",
    13: "bfloat16",
    28: "uint16",
    29: "float8e4m3fn",
    30: "float8e5m2",
    31: "float8e4m3fnuz",
    32: "float8e5m2fnuz",
    33: "float8e8m0fnu",
    34: "uint32",
    35: "uint64",
}
_STRIDED = 7
_LAYOUTS = {
    1: "sparse_coo",
    2: "sparse_csr",
    3: "sparse_csc",
    4: "sparse_bsr",
    5: "sparse_bsc",
    6: "_mkldnn",
    _STRIDED: "strided",
}
_MEMORY_FORMATS = {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format"}
_ENUMS = {"as_scalar_type": _DTYPES, "as_layout": _LAYOUTS, "as_memory_format": _MEMORY_FORMATS}
_KEYWORD_ARGUMENT = 2

NUMBER_TABLES = {"sym_int_values": "int64", "sym_bool_values": "bool", "sym_float_values": "float64"}
"""The tables of a graph that list its symbolic numbers, each with the type of those numbers."""


def read_body(graph: Any, name: str = "") -> TorchBody:
    """Read a graph, and the graphs that its nodes take as arguments."""
    return TorchBody(
        name=name,
        parameters=argument_names(graph["inputs"]),
        calls=[_read_call(node) for node in graph["nodes"]],
        results=argument_names(graph["outputs"]),
        layout=partial(_read_layout, graph),
        source=graph,
    )


def argument_names(arguments: Any) -> list[str | None]:
    """List the names of the values in a list of arguments, with None for each literal."""
    return value_names(_read_argument(arguments))


def _read_call(node: Any) -> TorchCall:
    op = node["target"].removeprefix("torch.ops.").replace("_operator.", "operator.")
    outputs = argument_names(node["outputs"])
    positional = []
    named = {}
    for entry in node["inputs"]:
        # A higher-order operator has no schema that would put named arguments back in order.
        if entry["name"] and (entry.get("kind") == _KEYWORD_ARGUMENT or not op.startswith("higher_order.")):
            named[str(entry["name"])] = _read_argument(entry["arg"])
        else:
            positional.append(_read_argument(entry["arg"]))
    gives_one_tensor = [output.keys() for output in node["outputs"]] == [{"as_tensor"}]
    if gives_one_tensor and not positional and outputs[0]:
        name = outputs[0]
    else:
        name = node.get("name") or next(filter(None, outputs), op)
    return TorchCall(name=str(name), op=op, positional=positional, named=named, outputs=outputs, source=node)


def _read_argument(argument: Any) -> Any:
    """Turn an argument into a Ref, a TorchBody, a literal, or a list of those."""
    if isinstance(argument, list):
        return list(map(_read_argument, argument))
    if not isinstance(argument, dict):
        return argument
    if "name" in argument:
        if "graph" in argument:
            return read_body(argument["graph"], str(argument["name"]))
        return Ref(argument["name"])
    ((kind, content),) = argument.items()  # a union of the schema is an object with one key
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
            return _read_argument(list(content.values()))
    if kind in _ENUMS:
        return _ENUMS[kind].get(content, content)
    return _read_argument(content)


def _read_layout(graph: Any, name: str) -> TensorLayout | None:
    metadata = graph["tensor_values"].get(name)
    if metadata is None:
        for table, dtype in NUMBER_TABLES.items():
            if name in graph.get(table, ()):
                return TensorLayout(dtype)
        return None
    check_rank(metadata["sizes"])
    is_strided = metadata["layout"] == _STRIDED and len(metadata["strides"]) == len(metadata["sizes"])
    return TensorLayout(
        dtype=_DTYPES.get(metadata["dtype"], ""),
        sizes=list(map(_read_size, metadata["sizes"])),
        strides=list(map(_read_size, metadata["strides"])) if is_strided else None,
    )


def _read_size(size: Any) -> int | Size:
    if "as_int" in size:
        return int(size["as_int"])
    hint = size["as_expr"].get("hint")
    return Size(simplified(size["as_expr"]["expr_str"]), example=int(hint["as_int"]) if hint else None)
