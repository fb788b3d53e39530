"""Turns a network into facts.

The runtime copies every value across the border of a subgraph, at a step of its own. So a subgraph gets
a node SUBGRAPH_INPUTS, which reads its owner's arguments and writes the copies, and a node SUBGRAPH_OUTPUTS,
which reads the results.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from pyanalyzer.core.model import made_unique
from pyanalyzer.core.provenance import module_of_scoped_name
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.core.shared_storage import StoredRange, stored_pieces
from pyanalyzer.datalog.syntax import Row, Rows
from pyanalyzer.formats.tflite.head import Head, padded
from pyanalyzer.formats.tflite.network import EMPTY, GRAPH_ROLES, MAIN_GRAPH, NPU_OPERATOR, Network
from pyanalyzer.formats.tflite.offline_plan import OfflinePlan, shadowing_entries
from pyanalyzer.formats.tflite.operands import Operands
from pyanalyzer.formats.tflite.schema import ENUMS
from pyanalyzer.formats.tflite.tables import Field, Form, Table, fields_of, member_name, text_of
from pyanalyzer.formats.tflite.variables import variable_order
from pyanalyzer.util.messages import joined_list

_CALLS_BY_INDEX = ("CALL", "REDUCE_WINDOW", "STABLEHLO_")
"""The starts of the names of the other built-in operators whose options can name a subgraph."""


class _Node(NamedTuple):
    op: str
    graph: int
    inputs: Sequence[int]
    outputs: Sequence[int]
    operator: int | None
    """Its number in the network, or None for a node at a border."""


def graph_names(network: Network) -> list[str]:
    """Name every subgraph, the main one too."""
    return made_unique([text_of(graph["name"]) or f"subgraph_{i}" for i, graph in enumerate(network.graphs)])


def tensor_names(network: Network) -> list[str]:
    """Name every tensor. One outside the main subgraph has the name of its subgraph in front."""
    names = []
    for index, (graph, graph_name) in enumerate(zip(network.graphs, graph_names(network), strict=True)):
        prefix = "" if index == MAIN_GRAPH else f"{graph_name}/"
        for number, tensor in enumerate(graph["tensors"]):
            names.append(prefix + (text_of(tensor["name"]) or f"tensor_{number}"))
    return made_unique(names)


def _graph_id(index: int) -> int:
    """The main graph has no id."""
    return index - 1


class TfliteFacts:
    """The facts of one network. Each group of relations is made when one of them is first asked for."""

    def __init__(self, head: Head, plan: OfflinePlan | None, tensor_names: Sequence[str]) -> None:
        self.network, self.head, self.plan = head.network, head, plan
        self._tensor_names = tensor_names
        self._tables: dict[str, Rows] = {}

    def table(self, relation: str) -> Rows:
        """Return the rows of a given relation."""
        if relation not in _ON_REQUEST:
            return self._common_tables.get(relation, ())
        if relation not in self._tables:
            self._tables[relation] = list(_ON_REQUEST[relation](self))
        return self._tables[relation]

    @cached_property
    def nodes(self) -> list[_Node]:
        """The nodes of each subgraph in turn, as they run."""
        network, nodes = self.network, []
        for graph, numbers in enumerate(network.operators_in):
            is_inner = graph != MAIN_GRAPH
            if is_inner and network.inputs[graph]:
                copies = tuple(dict.fromkeys(network.inputs[graph]))
                nodes.append(_Node("SUBGRAPH_INPUTS", graph, self._arguments(graph), copies, None))
            for number in numbers:
                operator = network.operators[number]
                nodes.append(_Node(operator.op, graph, operator.inputs, operator.outputs, number))
            if is_inner and network.outputs[graph]:
                nodes.append(_Node("SUBGRAPH_OUTPUTS", graph, network.outputs[graph], (), None))
        return nodes

    def _arguments(self, graph: int) -> Sequence[int]:
        if graph not in self.network.owners:
            return ()
        owner = self.network.operators[self.network.owners[graph]]
        return owner.inputs[1:] if owner.op == "IF" else owner.inputs

    def operands(self, node: int) -> Operands:
        """Return the operands of a node that stands for an operator of the file."""
        number = self.nodes[node].operator
        assert number is not None
        return Operands(self.network, self.network.operators[number])

    @cached_property
    def node_of(self) -> list[int]:
        """The node of each operator. In the main subgraph the two have one number."""
        return [node for node, each in enumerate(self.nodes) if each.operator is not None]

    @cached_property
    def names(self) -> Mapping[str, Sequence[str]]:
        """The names of each kind of thing. An operator has none, so it gets that of its first output."""
        tensors, graphs = self._tensor_names, graph_names(self.network)
        nodes = []
        for op, graph, inputs, outputs, operator in self.nodes:
            prefix = "" if graph == MAIN_GRAPH else f"{graphs[graph]}/"
            if operator is None:
                nodes.append(prefix + op)
            elif outputs:
                nodes.append(tensors[outputs[0]])
            elif inputs and inputs[0] != EMPTY:
                nodes.append(f"{tensors[inputs[0]]}/{op}")
            else:
                nodes.append(prefix + op)
        nodes = made_unique(nodes)
        scratch = [
            f"{nodes[self.node_of[operator]]}:scratch{number}"
            for operator, buffers in self.head.scratch.items()
            for number in range(len(buffers))
        ]
        return {NODE: nodes, VALUE: made_unique([*tensors, *scratch]), GRAPH: graphs[1:]}

    @cached_property
    def _common_tables(self) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = defaultdict(list)
        tables["model_ir_version"].append((self.network.root["version"],))
        self._add_nodes(tables)
        self._add_graphs(tables)
        self._add_tensors(tables)
        self._add_memory(tables)
        return tables

    def _add_nodes(self, tables: dict[str, list[Row]]) -> None:
        network, variables = self.network, self.network.variables
        for node, (op, graph, inputs, outputs, number) in enumerate(self.nodes):
            tables["node_op"].append((node, op))
            # A variable has no producer, so one among the outputs counts as a further input.
            for slot, tensor in enumerate((*inputs, *(each for each in outputs if each in variables))):
                if tensor != EMPTY:
                    tables["node_input"].append((node, slot, tensor))
                if tensor in variables:
                    tables["node_writes"].append((node, slot))
            for port, tensor in enumerate(outputs):
                if tensor not in variables:
                    tables["node_output"].append((node, port, tensor))
            if graph != MAIN_GRAPH:
                tables["node_scope"].append((node, _graph_id(graph)))
            if number is None:
                tables["interface_node"].append((node,))
            if op == NPU_OPERATOR:
                tables["unplannable_node"].append((node, "was compiled by Vela for the offsets that it has"))
        for operator in network.operators:
            for output in operator.outputs[:1]:
                tables["value_annotation"] += [(output, each) for each in operator.intermediates]
        tables["control_edge"] += variable_order(network)

    def _add_graphs(self, tables: dict[str, list[Row]]) -> None:
        network = self.network
        may_hide_calls = any(
            network.is_custom(each) or (each.op.startswith(_CALLS_BY_INDEX) and not each.subgraphs)
            for each in network.operators
        )
        for graph, name in enumerate(self.names[GRAPH], 1):
            id = _graph_id(graph)
            if graph in network.owners:
                node, owner = self.node_of[network.owners[graph]], network.operators[network.owners[graph]]
                _, roles = GRAPH_ROLES[owner.op]
                tables["subgraph"].append((node, roles[owner.subgraphs.index(graph)], id))
                if owner.op == "IF":
                    tables["branch_graph"].append((id,))
                elif owner.op == "WHILE":
                    tables["loop_graph"].append((id,))
            elif graph in network.uncalled_graphs and not may_hide_calls:
                tables["function_graph"].append((id, name))
            else:
                tables["entry_graph"].append((id,))

    def _add_tensors(self, tables: dict[str, list[Row]]) -> None:
        network = self.network
        tables["model_input"] = [(tensor,) for tensor in dict.fromkeys(network.inputs[MAIN_GRAPH])]
        tables["model_output"] = [(tensor,) for tensor in dict.fromkeys(network.outputs[MAIN_GRAPH])]
        for number, tensor in enumerate(network.tensors):
            tables["value_dtype"].append((number, network.dtype(number)))
            shape = ",".join("?" if dim < 0 else str(dim) for dim in tensor["shape"])
            tables["value_shape"].append((number, shape))
            for other in network.quantization_tensors(number):
                if other != EMPTY:
                    tables["value_annotation"].append((number, other))
            if number in self._written:
                continue
            tables["initializer"].append((number,))
            if data := network.buffer_data(tensor["buffer"]):
                tables["stored_bytes"].append((number, len(data)))
            elif tensor["external_buffer"] and network.sizes[number] is not None:
                tables["stored_bytes"].append((number, network.sizes[number]))
            if network.graph_of[number] != MAIN_GRAPH:
                tables["value_scope"].append((number, _graph_id(network.graph_of[number])))

    def _add_memory(self, tables: dict[str, list[Row]]) -> None:
        network, head = self.network, self.head
        tables["runtime_placed"] = [(tensor,) for tensor in sorted(head.persistent - network.npu_operands)]
        tables["spans_others"] = [(tensor,) for tensor in sorted(self._npu_scratch)]
        for number, buffers in head.scratch.items():
            for value in buffers:
                tables["workspace"].append((self.node_of[number], value))
                tables["value_dtype"].append((value, "uint8"))
                tables["value_shape"].append((value, str(head.sizes[value])))
        tables["reservation"] = [(value, "main", head.sizes[value]) for value in self.planned_values]
        unknown = {tensor for tensor in self._written if network.sizes[tensor] is None}
        made = {*self._written, *(value for _, value in tables["workspace"])}
        tables["outside_plan"] = [(value,) for value in sorted(made.difference(self.planned_values, unknown))]
        if self.plan:
            faults = [f"cannot be followed, as {network.described(each)} has no size" for each in unknown]
            tables["malformed_plan"] = [(fault,) for fault in (*self.plan.faults, *sorted(faults))]
            tables["declared_in_place"] = [(kernel,) for kernel in self.plan.in_place_kernels]

    @cached_property
    def _written(self) -> set[int]:
        """The tensors that the caller or a node fills in each run."""
        network = self.network
        given = set(network.inputs[MAIN_GRAPH]) - network.constants
        return given.union(*(node.outputs for node in self.nodes)) - network.variables

    @cached_property
    def planned_values(self) -> list[int]:
        """The buffers that a plan covers. Those of a subgraph with no one owner are left to the runtime."""
        network, head = self.network, self.head
        graphs = {MAIN_GRAPH}
        for graph in reversed(network.callees_first):
            if graph in network.owners and network.operators[network.owners[graph]].graph in graphs:
                graphs.add(graph)
        tensors = (self._written & head.sizes.keys()) - shadowing_entries(network).keys()
        values = [tensor for tensor in sorted(tensors) if network.graph_of[tensor] in graphs]
        for node, buffers in head.scratch.items():
            if network.operators[node].graph in graphs:
                values += buffers
        return values

    def _placements(self) -> Iterator[Row]:
        """Yield the offsets of the file's plan, and those that the runtime then gives to the rest."""
        if self.plan is None:
            return
        offsets = self.head.allocate(self.plan.offsets)
        for value in self.planned_values:
            yield value, "main", offsets[value], padded(self.head.sizes[value])
        seen_ranges = set()
        for tensor in sorted((self.head.persistent | self._npu_scratch) & self.plan.offsets.keys()):
            offset, size = self.plan.offsets[tensor], padded(self.network.sizes[tensor] or 0)
            # Vela lists one variable under several names, for its states before and after an operator.
            if tensor not in self.network.npu_operands or (offset, size) not in seen_ranges:
                yield tensor, "main", offset, size
            seen_ranges.add((offset, size))

    @cached_property
    def _npu_scratch(self) -> set[int]:
        """Vela's scratch tensors. Each spans the part of the arena that holds the other tensors."""
        return (self.network.npu_operands & self.head.sizes.keys()) - self._written

    def _attributes(self) -> Iterator[Row]:
        for node, operator in zip(self.node_of, self.network.operators, strict=True):
            for options in (operator.table["builtin_options"], operator.table["builtin_options_2"]):
                if options is not None:
                    yield from (
                        (node, each.name, _option_text(each, options)) for each in fields_of(options.kind)
                    )
            if custom := operator.table["custom_options"]:
                yield node, "custom_options", _digest(custom)

    def _modules(self) -> Iterator[Row]:
        """Yield the module in each output's name. A fused operator has several names, joined by `;`."""
        for node, operator in zip(self.node_of, self.network.operators, strict=True):
            if operator.outputs and operator.outputs[0] != EMPTY:
                first_name, _, _ = text_of(self.network.tensors[operator.outputs[0]]["name"]).partition(";")
                if module := module_of_scoped_name(first_name):
                    yield node, module

    def _quantizations(self) -> Iterator[Row]:
        for number, tensor in enumerate(self.network.tensors):
            quantization = tensor["quantization"]
            if quantization is not None and quantization["scale"]:
                scales = joined_list(quantization["scale"], _number_text)
                zero_points = joined_list(quantization["zero_point"], str)
                yield number, scales, zero_points, quantization["quantized_dimension"]

    def _signatures(self) -> Iterator[Row]:
        for signature in self.network.root["signature_defs"]:
            key, first = (
                text_of(signature["signature_key"]),
                self.network.first_tensor[signature["subgraph_index"]],
            )
            for side in ("inputs", "outputs"):
                for entry in signature[side]:
                    yield key, side, text_of(entry["name"]), first + entry["tensor_index"]

    def _tied_weights(self) -> Iterator[Row]:
        tensors, stored = self.network.tensors, self.table("stored_bytes")
        yield from stored_pieces(
            StoredRange(each, (tensors[each]["buffer"], tensors[each]["external_buffer"]), 0, size)
            for each, size in stored
        )


_ON_REQUEST: Mapping[str, Callable[[TfliteFacts], Iterator[Row]]] = {
    "placement": TfliteFacts._placements,
    "node_attribute": TfliteFacts._attributes,
    "node_module": TfliteFacts._modules,
    "value_quantization": TfliteFacts._quantizations,
    "signature_value": TfliteFacts._signatures,
    "stored_piece": TfliteFacts._tied_weights,
}


def _option_text(field: Field, options: Table) -> str:
    def scalar_text(number: Any) -> str:
        if field.type in ENUMS:
            return member_name(field.type, number) or str(number)
        return _number_text(number)

    value = options[field.name]
    if field.form is Form.STRING:
        return text_of(value)
    if field.form is Form.BYTES:
        return _digest(value)
    return joined_list(value, scalar_text) if field.form is Form.SCALARS else scalar_text(value)


def _number_text(number: float) -> str:
    """Write a number, a bool as 0 or 1, and a float with the nine digits that tell all float32 apart."""
    return f"{number:.9g}" if isinstance(number, float) else str(int(number))


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
