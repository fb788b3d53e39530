"""Finds the order that the reads and writes of resource variables must keep."""

from __future__ import annotations

from pyanalyzer.formats.tflite.network import EMPTY, MAIN_GRAPH, Network, Operator

_ACCESSES = ("READ_VARIABLE", "ASSIGN_VARIABLE")


def variable_order(network: Network) -> list[tuple[int, int]]:
    """Pair each operator of the main subgraph that uses a variable with the next one that may use the same.

    An operator whose variable is not known, such as CALL_ONCE, is ordered against all the others.
    """
    handles = {tensor for tensor in range(len(network.tensors)) if network.dtype(tensor) == "resource"}
    if not handles:
        return []
    graphs_with_handles = {network.graph_of[tensor] for tensor in handles}
    for graph in network.callees_first:
        callees = (
            callee for node in network.operators_in[graph] for callee in network.operators[node].subgraphs
        )
        if not graphs_with_handles.isdisjoint(callees):
            graphs_with_handles.add(graph)
    variable_of: dict[int, bytes] = {}
    last_user: dict[bytes, int] = {}
    barrier: int | None = None
    edges = []
    for node in network.operators_in[MAIN_GRAPH]:
        operator = network.operators[node]
        handle = operator.inputs[0] if operator.inputs else EMPTY
        if operator.op == "VAR_HANDLE":
            variable_of.update(dict.fromkeys(operator.outputs, variable_name(operator)))
        elif operator.op in _ACCESSES and handle in variable_of:
            previous = last_user.get(variable_of[handle], barrier)
            if previous is not None:
                edges.append((previous, node))
            last_user[variable_of[handle]] = node
        elif (
            operator.op in _ACCESSES
            or handles & {*operator.inputs}
            or graphs_with_handles & {*operator.subgraphs}
        ):
            edges += [(previous, node) for previous in (barrier, *last_user.values()) if previous is not None]
            barrier, last_user = node, {}
    return edges


def variable_name(operator: Operator) -> bytes:
    """Name the variable of a VAR_HANDLE. The container is left out, since an empty one matches any."""
    options = operator.table["builtin_options"]
    return b"" if options is None else bytes(options.get("shared_name", b""))
