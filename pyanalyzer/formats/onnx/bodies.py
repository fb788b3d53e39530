"""The graphs and functions of a model, each read from its protobuf once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from itertools import starmap
from operator import attrgetter
from typing import Any, NamedTuple

from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.protos import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

MOST_NODES = 5_000_000
"""The most nodes that a model may have once every call of a function is expanded."""
MOST_NESTING = 31
"""How deep subgraphs may nest. protobuf reads 100 levels of messages, and each subgraph takes three."""
TOO_DEEP = f"its subgraphs or types are nested too deep; subgraphs may nest {MOST_NESTING} deep"
_GRAPH_TYPES = (AttributeProto.GRAPH, AttributeProto.GRAPHS)
_OPERATOR = attrgetter("domain", "op_type", "overload")

Locator = Callable[[ModelProto], Any]
"""Finds one graph or function by its position, in a model or in any copy of that model."""


def text(name: str | bytes) -> str:
    """Return a protobuf string as text. protobuf gives bytes for one that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def texts(names: list[str]) -> list[str]:
    """Apply `text` to many names. The list itself is returned if none needs it, which is much faster."""
    return list(map(text, names)) if bytes in set(map(type, names)) else names


def domain_of(holder: Any) -> str:
    """Return the domain of a node or an opset. The standard one has two names, and is empty here."""
    return text(holder.domain).removesuffix("ai.onnx")


def opsets_of(holder: Any) -> dict[str, int]:
    """Return the version of each domain that a model or a function imports."""
    return {domain_of(each): each.version for each in holder.opset_import}


@cache
def op_name(domain: str, type: str, overload: str) -> str:
    """Name an operator as ONNX's text form does: `domain.Type:overload`, without the parts that are empty."""
    prefix = "" if domain in ("", "ai.onnx") else f"{text(domain)}."
    return prefix + text(type) + (f":{text(overload)}" if overload else "")


@cache
def ops_without_graphs() -> frozenset[str]:
    """Return the standard operators whose attributes need not be searched for a graph."""
    listed = {op for (op,) in load_rules("onnx").facts["op_pure"] if "." not in op}
    return frozenset(listed - {"If", "Loop", "Scan", "SequenceMap"})


def function_name(function: FunctionProto) -> str:
    """Return the operator name by which nodes call a function."""
    return op_name(function.domain, function.name, function.overload)


class Nested(NamedTuple):
    """A subgraph, with the node that holds it."""

    node: int
    """The position of that node in its own body."""
    role: str
    """The name of the attribute, followed by a position if the attribute is a list of graphs."""
    body: Body


class Body:
    """A graph or a function. Its lists are copied out of the protobuf, where each access is slow."""

    def __init__(self, model: ModelProto, locate: Locator, proto: Any = None, depth: int = 0) -> None:
        if depth > MOST_NESTING:
            raise InputError(TOO_DEEP)
        self.locate = locate
        self.depth = depth
        self.proto: GraphProto | FunctionProto = locate(model) if proto is None else proto
        self.nodes: list[NodeProto] = self.proto.node[:]
        self.ops = list(starmap(op_name, map(_OPERATOR, self.nodes)))
        self.inputs = [node.input[:] for node in self.nodes]
        """The names that each node reads."""
        self.outputs = [node.output[:] for node in self.nodes]
        """The names that each node defines."""
        self.initializers: list[str] = []
        self.defaults: list[tuple[str, Body]] = []
        """The graphs that are defaults of a function's attributes, with the names of those attributes."""
        self.nested = list(self._subgraphs(model))
        if isinstance(self.proto, FunctionProto):
            self.parameters = self.proto.input[:]
            self.results = self.proto.output[:]
            for position, attribute in enumerate(self.proto.attribute_proto):
                if attribute.HasField("g"):
                    body = Body(model, partial(self._locate_default, position), attribute.g, depth + 1)
                    self.defaults.append((text(attribute.name), body))
        else:
            self.parameters = [value.name for value in self.proto.input]
            self.results = [value.name for value in self.proto.output]
            self.initializers += [tensor.name for tensor in self.proto.initializer]
            self.initializers += [tensor.values.name for tensor in self.proto.sparse_initializer]

    def with_nested(self) -> Iterator[Body]:
        """Yield this body, and then every graph inside it, at any depth."""
        yield self
        for nested in self.nested:
            yield from nested.body.with_nested()
        for _, body in self.defaults:
            yield from body.with_nested()

    def _subgraphs(self, model: ModelProto) -> Iterator[Nested]:
        without_graphs = ops_without_graphs()
        for node, op in enumerate(self.ops):
            if op in without_graphs:
                continue
            for position, attribute in enumerate(self.nodes[node].attribute):
                if attribute.type and attribute.type not in _GRAPH_TYPES:  # old models state no type
                    continue
                name = text(attribute.name)
                if attribute.HasField("g"):
                    locate = partial(self._locate_graph, node, position)
                    yield Nested(node, name, Body(model, locate, attribute.g, self.depth + 1))
                for number, graph in enumerate(attribute.graphs):
                    locate = partial(self._locate_listed_graph, node, position, number)
                    yield Nested(node, f"{name}.{number}", Body(model, locate, graph, self.depth + 1))

    def _locate_graph(self, node: int, attribute: int, model: ModelProto) -> Any:
        return self.locate(model).node[node].attribute[attribute].g

    def _locate_listed_graph(self, node: int, attribute: int, number: int, model: ModelProto) -> Any:
        return self.locate(model).node[node].attribute[attribute].graphs[number]

    def _locate_default(self, attribute: int, model: ModelProto) -> Any:
        return self.locate(model).attribute_proto[attribute].g


class TrainingGraph(NamedTuple):
    """One of the two graphs of an entry in a model's `training_info`."""

    entry: int
    part: str
    """The field that holds it: "initialization" or "algorithm"."""
    body: Body


class Bodies:
    """All the graphs and functions of a model. Raises InputError if its calls cannot be expanded."""

    def __init__(self, model: ModelProto) -> None:
        self.main = Body(model, attrgetter("graph"))
        self.functions: dict[str, Body] = {}
        for position, function in enumerate(model.functions):
            name = function_name(function)
            if name in self.functions:
                raise InputError(f"the function {name} is defined twice")
            self.functions[name] = Body(model, partial(_locate_function, position))
        self.training = [
            TrainingGraph(entry, part, Body(model, partial(_locate_training_graph, entry, part)))
            for entry, training in enumerate(model.training_info)
            for part in ("initialization", "algorithm")
            if training.HasField(part)
        ]
        self.callers_first = self._sort_functions() if self.functions else []
        """The names of the functions. Each comes before those that it calls."""

    def all(self) -> Iterator[Body]:
        """Yield every body of the model, the nested ones too."""
        for body in (self.main, *self.functions.values(), *(graph.body for graph in self.training)):
            yield from body.with_nested()

    def _sort_functions(self) -> list[str]:
        """Order the functions with callers first. Refuses recursion, and calls that expand to too much."""
        ops = {name: _all_ops(body) for name, body in self.functions.items()}
        callees = {name: sorted(self.functions.keys() & set(ops[name])) for name in ops}
        try:
            callees_first = list(TopologicalSorter(callees).static_order())
        except CycleError as error:
            raise InputError(f"functions are recursive: {' calls '.join(reversed(error.args[1]))}") from None
        expanded_sizes: dict[str, int] = {}
        for name in callees_first:
            expanded_sizes[name] = sum(1 + expanded_sizes.get(op, 0) for op in ops[name])
        roots = [self.main, *(graph.body for graph in self.training)]
        root_ops = [op for body in roots for op in _all_ops(body)]
        uncalled = self.functions.keys() - set(root_ops).union(*callees.values())  # each is expanded once
        if len(root_ops) + sum(expanded_sizes.get(op, 0) for op in (*root_ops, *uncalled)) > MOST_NODES:
            raise InputError(
                f"with every call of a function expanded, the model has over {MOST_NODES:,} nodes"
            )
        return callees_first[::-1]


def _locate_function(position: int, model: ModelProto) -> Any:
    return model.functions[position]


def _locate_training_graph(entry: int, part: str, model: ModelProto) -> Any:
    return getattr(model.training_info[entry], part)


def _all_ops(body: Body) -> Sequence[str]:
    return [op for each in body.with_nested() for op in each.ops]
