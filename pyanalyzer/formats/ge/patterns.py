"""Patterns in GE: the first graph is the pattern, and the others are spellings or its replacement."""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from pyanalyzer.core.model import Model
from pyanalyzer.core.pattern import (
    OPTIONAL,
    REPLACEMENT,
    REST,
    Pattern,
    PatternConstant,
    PatternNode,
    Replacement,
    Spelling,
)
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge.descriptors import attribute_text, tensor_of
from pyanalyzer.formats.ge.nodes import Node, Nodes
from pyanalyzer.formats.ge.schema import ModelDef

CONSTANTS = ("Const", "Constant")
_UNSET = "<declared, with no value>"


def read_pattern(proto: Any, name: str, source: str) -> Pattern:
    for op in (op for graph in proto.graph for op in graph.op if any(op.subgraph_name)):
        raise InputError(f"its {op.type} has a subgraph")
    if not proto.graph:
        raise InputError("it has no graph")
    graphs = [SmallGraph(each) for each in proto.graph]
    replacements = [each for each in graphs[1:] if each.name.startswith(REPLACEMENT)]
    spellings = [each.spelling() for each in graphs if each not in replacements]
    return Pattern(name, source, spellings, [GeReplacement(each) for each in replacements])


def variable_of(value: Any) -> str:
    """The variable that an attribute such as `s: "@axis"` stands for."""
    return value[1:] if isinstance(value, str) and value.startswith("@") else ""


def _in_order(nodes: Sequence[Node]) -> list[Node]:
    sources = {node: [source[0] for source in node.inputs if source] for node in nodes}
    try:
        return list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        raise InputError(f"it has a cycle: {' -> '.join(x.proto.name for x in error.args[1])}") from None


class SmallGraph:
    """An input is called `input0` by its index, and the first port of a node by the node's name."""

    def __init__(self, proto: Any) -> None:
        self.name: str = proto.name
        nodes = Nodes(ModelDef(graph=[proto])).nodes
        data = [node for node in nodes if node.type == "Data"]
        indices = [node.attributes.get("index", turn) for turn, node in enumerate(data)]
        self.inputs = {
            node: f"input{index}" + REST * node.proto.name.endswith(REST)
            for node, index in zip(data, indices, strict=True)
        }
        self.nodes = [node for node in _in_order(nodes) if node.type not in ("Data", "NetOutput")]
        self.outputs = [
            name for node in nodes if node.type == "NetOutput" for name in self.reads(node) if name
        ]
        for node in nodes:
            if node.controls and not {node, *node.controls}.isdisjoint(self.nodes):
                raise InputError(f"{node.proto.name} has a control edge")
        for node in (node for node in self.nodes if node.proto.name in self.inputs.values()):
            raise InputError(f"{node.proto.name} is the name of an input, so no other node can have it")

    def name_of(self, node: Node, port: int) -> str:
        return self.inputs.get(node) or f"{node.proto.name}{f':{port}' * bool(port)}"

    def reads(self, node: Node) -> list[str]:
        names = [self.name_of(*source) if source else "" for source in node.inputs]
        while names and not names[-1]:
            names.pop()
        return names

    def spelling(self) -> Spelling:
        constants = {
            node.proto.name: PatternConstant(tensor_of(node.attributes))
            for node in self.nodes
            if node.type in CONSTANTS
        }
        nodes = [self._node(node) for node in self.nodes if node.type not in CONSTANTS]
        return Spelling(list(self.inputs.values()), self.outputs, nodes, constants)

    def _node(self, node: Node) -> PatternNode:
        found = node.attributes
        stated = [name for name in found if not name.startswith("_")]
        names = node.listed("_ir_attr_names", str) if "_ir_attr_names" in found else stated
        variables = {name: variable for name in names if (variable := variable_of(found.get(name)))}
        texts = {
            name: attribute_text(found[name]) if name in found else _UNSET
            for name in names
            if name not in variables
        }
        outputs = [self.name_of(node, port) for port in node.ports]
        return PatternNode(
            node.type, self.reads(node), outputs, texts, variables, node.proto.name.startswith(OPTIONAL)
        )


class GeReplacement(Replacement):
    def __init__(self, graph: SmallGraph) -> None:
        self.graph, self.outputs = graph, graph.outputs
        self.text = str([graph.outputs, *(node.proto for node in graph.nodes)])
        read = {*self.outputs, *(name for node in graph.nodes for name in graph.reads(node))}
        self.inputs = [name for name in graph.inputs.values() if name in read]
        self.variables = [
            name for node in graph.nodes for name in map(variable_of, node.attributes.values()) if name
        ]
        self.size = sum(node.type not in CONSTANTS for node in graph.nodes)

    def misfit(self, model: Model) -> str:
        from pyanalyzer.formats.ge.model import GeModel  # which imports this module

        return "" if isinstance(model, GeModel) else f"cannot be replaced in {model.description}"
