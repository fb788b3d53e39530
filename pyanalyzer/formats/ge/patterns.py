"""Read a pattern from a GE model: its first graph, with the others as spellings and replacements."""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from pyanalyzer.core.pattern import (
    OPTIONAL,
    REPLACEMENT,
    REST,
    Pattern,
    PatternConstant,
    PatternNode,
    Replacement,
    ReplacementNode,
    Spelling,
)
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge.descriptors import attribute_text, tensor_of
from pyanalyzer.formats.ge.nodes import Node, Nodes
from pyanalyzer.formats.ge.schema import ModelDef

_CONSTANT_OPS = ("Const", "Constant")
_DECLARED_ATTRIBUTES = "_ir_attr_names"
_UNSET = "<declared, with no value>"


def read_pattern(proto: Any, name: str, source: str) -> Pattern:
    """Read a pattern that is called `name`. `source` is what messages call its file."""
    if not proto.graph:
        raise InputError("it has no graph")
    for graph in proto.graph:
        for op in graph.op:
            if any(op.subgraph_name):
                raise InputError(f"its {op.type} has a subgraph")
    first, *others = map(_PatternGraph, proto.graph)
    spellings, replacements = [first.spelling()], []
    for graph in others:
        if graph.name.startswith(REPLACEMENT):
            replacements.append(GeReplacement(graph))
        else:
            spellings.append(graph.spelling())
    return Pattern(name, source, spellings, replacements)


def variable_of(value: Any) -> str:
    """Return the variable that an attribute such as `s: "@axis"` names, or an empty string."""
    if isinstance(value, str) and value.startswith("@"):
        return value[1:]
    return ""


class _PatternGraph:
    """One graph of a pattern's file, with names for its values.

    An input is called `input0`, `input1` and so on, by its index. The first port of any other node has
    the node's name, and the next ones are `name:1` and so on.
    """

    def __init__(self, proto: Any) -> None:
        self.name: str = proto.name
        all_nodes = Nodes(ModelDef(graph=[proto])).nodes
        self.inputs = _input_names(all_nodes)
        self.nodes = [node for node in _sorted_by_edges(all_nodes) if node.type not in ("Data", "NetOutput")]
        self.outputs: list[str] = []
        for node in all_nodes:
            if node.type == "NetOutput":
                self.outputs += filter(None, self.inputs_of(node))
            if node.controls and not {node, *node.controls}.isdisjoint(self.nodes):
                raise InputError(f"{node.proto.name} has a control edge")
        for node in self.nodes:
            if node.proto.name in self.inputs.values():
                raise InputError(f"{node.proto.name} is the name of an input, so no other node can have it")

    def inputs_of(self, node: Node) -> list[str]:
        """Name the values that a node reads, without the empty slots at the end."""
        names = [self._value_name(*source) if source else "" for source in node.inputs]
        while names and not names[-1]:
            names.pop()
        return names

    def outputs_of(self, node: Node) -> list[str]:
        """Name the values that a node produces."""
        return [self._value_name(node, port) for port in node.ports]

    def spelling(self) -> Spelling:
        """Read the graph as one to match."""
        constants, nodes = {}, []
        for node in self.nodes:
            if node.type in _CONSTANT_OPS:
                constants[node.proto.name] = PatternConstant(tensor_of(node.attributes))
            else:
                nodes.append(self._pattern_node(node))
        return Spelling(list(self.inputs.values()), self.outputs, nodes, constants)

    def _value_name(self, node: Node, port: int) -> str:
        if node in self.inputs:
            return self.inputs[node]
        return f"{node.proto.name}:{port}" if port else str(node.proto.name)

    def _pattern_node(self, node: Node) -> PatternNode:
        if _DECLARED_ATTRIBUTES in node.attributes:
            names = node.listed(_DECLARED_ATTRIBUTES, str)
        else:  # a name that starts with an underscore is a compiler's note
            names = [name for name in node.attributes if not name.startswith("_")]
        texts, variables = {}, {}
        for name in names:
            if name not in node.attributes:
                texts[name] = _UNSET
            elif variable := variable_of(node.attributes[name]):
                variables[name] = variable
            else:
                texts[name] = attribute_text(node.attributes[name])
        return PatternNode(
            op=node.type,
            inputs=self.inputs_of(node),
            outputs=self.outputs_of(node),
            attributes=texts,
            variables=variables,
            is_optional=node.proto.name.startswith(OPTIONAL),
        )


class GeReplacement(Replacement):
    """A replacement that is written as a further graph of the pattern's file."""

    def __init__(self, graph: _PatternGraph) -> None:
        self.outputs = graph.outputs
        self.nodes = [
            ReplacementNode(node.type, graph.inputs_of(node), graph.outputs_of(node), native=node)
            for node in graph.nodes
        ]
        self.text = str([graph.outputs, *(node.proto for node in graph.nodes)])
        read = {*self.outputs, *(name for node in self.nodes for name in node.inputs)}
        self.inputs = [name for name in graph.inputs.values() if name in read]
        attribute_values = (value for node in graph.nodes for value in node.attributes.values())
        self.variables = list(filter(None, map(variable_of, attribute_values)))
        self.size = sum(node.type not in _CONSTANT_OPS for node in graph.nodes)


def _input_names(nodes: Sequence[Node]) -> dict[Node, str]:
    names: dict[Node, str] = {}
    for node in nodes:
        if node.type == "Data":
            index = node.attributes.get("index", len(names))
            suffix = REST if node.proto.name.endswith(REST) else ""
            names[node] = f"input{index}{suffix}"
    return names


def _sorted_by_edges(nodes: Sequence[Node]) -> list[Node]:
    """Put each node after those that it reads. Raises InputError on a cycle."""
    producers = {node: [producer for producer, _ in filter(None, node.inputs)] for node in nodes}
    try:
        return list(TopologicalSorter(producers).static_order())
    except CycleError as error:
        cycle = " -> ".join(node.proto.name for node in error.args[1])
        raise InputError(f"it has a cycle: {cycle}") from None
