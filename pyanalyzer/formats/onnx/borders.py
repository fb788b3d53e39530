"""How ONNX lines up a node's slots and ports with the parameters and results of its graph.

The border of a graph is the rows of the schema that say this.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.protos import NodeProto

Border = Iterator[tuple[str, Row]]
"""Pairs of a relation's name and a row. Each row lacks its first column, which is the graph."""


def of_call(node: NodeProto, op: str, function: Body) -> Border:
    """Yield the border of a function in one call. The call may leave out trailing inputs and outputs."""
    if len(node.input) > len(function.parameters) or len(node.output) > len(function.results):
        raise _mismatch(node, op)
    for position in range(len(function.parameters)):
        yield "parameter_slot", (position, position)
    yield from _results_at_same_ports(function)


def of_subgraph(node: NodeProto, op: str, body: Body, opset: int) -> Border:
    """Yield the border of a subgraph. It is empty if the use is not known, and the whole graph stays."""
    if any(attribute.ref_attr_name for attribute in node.attribute):
        return
    if op == "If":
        yield from _of_branch(node, body)
    elif op == "Loop":
        yield from _of_loop(node, body, opset)
    elif op == "Scan" and opset >= 9:
        yield from _of_scan(node, body)


def _of_branch(node: NodeProto, body: Body) -> Border:
    if len(node.output) != len(body.results):
        raise _mismatch(node, "If")
    yield "branch_graph", ()
    yield from _results_at_same_ports(body)


def _of_loop(node: NodeProto, body: Body, opset: int) -> Border:
    """A Loop takes a trip count, a condition and states. Its body gives a condition, states and rows."""
    states = max(len(node.input) - 2, 0)
    if len(body.parameters) < states + 2 or len(body.results) <= max(states, len(node.output)):
        raise _mismatch(node, "Loop")
    yield "loop_graph", ()
    # The condition is carried like any other state, but comes out at no port.
    for result in range(states + 1):
        yield "parameter_slot", (result + 1, result + 1)
        yield "result_carried", (result, result + 1)
    for result in range(1, len(body.results)):
        yield "result_port", (result, result - 1)
    if opset < 11 and states:  # until then a Loop must have at least one state
        yield "parameter_required", (2,)


def scan_states(node: NodeProto) -> int:
    """Count the states of a Scan. They are its first inputs, and the scanned inputs follow."""
    scanned = next((attribute.i for attribute in node.attribute if attribute.name == "num_scan_inputs"), 0)
    return len(node.input) - scanned


def _of_scan(node: NodeProto, body: Body) -> Border:
    states = scan_states(node)
    inputs_fit = 0 <= states < len(node.input) <= len(body.parameters)
    if not inputs_fit or len(body.results) < max(states, len(node.output)):
        raise _mismatch(node, "Scan")
    yield "loop_graph", ()
    for slot in range(len(node.input)):
        yield "parameter_slot", (slot, slot)
        if slot < states:
            yield "result_carried", (slot, slot)
        else:
            yield "parameter_sliced", (slot,)
    yield from _results_at_same_ports(body)


def _results_at_same_ports(body: Body) -> Border:
    for position in range(len(body.results)):
        yield "result_port", (position, position)


def _mismatch(node: NodeProto, op: str) -> InputError:
    name = text(node.name or next(filter(None, node.output), ""))
    return InputError(f"the inputs and outputs of the {op} node {name!r} do not fit those of its body")
