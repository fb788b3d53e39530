"""How ONNX lines up a node's slots and ports with the parameters and results of its graph.

Each function yields rows of the schema, less their first column, the graph.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.protos import NodeProto

Border = Iterator[tuple[str, Row]]


def of_call(node: NodeProto, op: str, function: Body) -> Border:
    _expect(
        node, op, len(node.input) <= len(function.parameters) and len(node.output) <= len(function.results)
    )
    yield from (("parameter_slot", (i, i)) for i in range(len(function.parameters)))
    yield from (("result_port", (i, i)) for i in range(len(function.results)))


def of_subgraph(node: NodeProto, op: str, body: Body, opset: int) -> Border:
    """Nothing for an operator whose use of the graph is not known: it then needs all of it."""
    if any(attribute.ref_attr_name for attribute in node.attribute):
        return
    if op == "If":
        _expect(node, op, len(node.output) == len(body.results))
        yield "branch_graph", ()
        yield from (("result_port", (i, i)) for i in range(len(body.results)))
    elif op == "Loop":
        yield from _loop(node, body, opset)
    elif op == "Scan" and opset >= 9:
        yield from _scan(node, body)


def _loop(node: NodeProto, body: Body, opset: int) -> Border:
    carried = max(len(node.input) - 2, 0)
    _expect(
        node,
        "Loop",
        len(body.parameters) >= carried + 2 and len(body.results) > max(carried, len(node.output)),
    )
    yield "loop_graph", ()
    # The condition is carried like any other state, but comes out at no port.
    for result in range(carried + 1):
        yield "parameter_slot", (result + 1, result + 1)
        yield "result_carried", (result, result + 1)
    yield from (("result_port", (result, result - 1)) for result in range(1, len(body.results)))
    if opset < 11 and carried:
        yield "parameter_required", (2,)


def scan_states(node: NodeProto) -> int:
    return len(node.input) - next((each.i for each in node.attribute if each.name == "num_scan_inputs"), 0)


def _scan(node: NodeProto, body: Body) -> Border:
    states = scan_states(node)
    _expect(
        node,
        "Scan",
        0 <= states < len(node.input) <= len(body.parameters)
        and states <= len(body.results) >= len(node.output),
    )
    yield "loop_graph", ()
    for slot in range(len(node.input)):
        yield "parameter_slot", (slot, slot)
        yield ("result_carried", (slot, slot)) if slot < states else ("parameter_sliced", (slot,))
    yield from (("result_port", (i, i)) for i in range(len(body.results)))


def _expect(node: NodeProto, op: str, fits: bool) -> None:
    if not fits:
        name = text(node.name or next(filter(None, node.output), ""))
        raise InputError(f"the inputs and outputs of the {op} node {name!r} do not fit those of its body")
