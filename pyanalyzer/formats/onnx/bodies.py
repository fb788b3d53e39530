"""The graphs and functions of a model, each read from its protobuf once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from operator import attrgetter
from typing import Any, NamedTuple

from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.protos import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

MOST_NODES = 5_000_000
MOST_NESTING = 31
"""Of subgraphs. protobuf reads 100 levels of messages, and each subgraph takes three."""
TOO_DEEP = f"its subgraphs or types are nested too deep; subgraphs may nest {MOST_NESTING} deep"
_GRAPH_TYPES = (AttributeProto.GRAPH, AttributeProto.GRAPHS)
_OPERATOR = attrgetter("domain", "op_type", "overload")


def text(name: str | bytes) -> str:
    """protobuf gives bytes for a string that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def texts(names: list[str]) -> list[str]:
    return list(map(text, names)) if bytes in set(map(type, names)) else names


def domain_of(holder: Any) -> str:
    """That of a node or an opset. The standard one has two names, and is empty here."""
    return text(holder.domain).removesuffix("ai.onnx")


def opsets_of(holder: Any) -> dict[str, int]:
    """The version of each domain that a model or a function imports."""
    return {domain_of(each): each.version for each in holder.opset_import}


@cache
def op_name(domain: str, type: str, overload: str) -> str:
    """As ONNX's text form spells it."""
    prefix = "" if domain in ("", "ai.onnx") else f"{text(domain)}."
    return prefix + text(type) + (f":{text(overload)}" if overload else "")


@cache
def ops_without_graphs() -> frozenset[str]:
    """The standard operators whose attributes need not be searched for a graph."""
    listed = {op for (op,) in load_rules("onnx").facts["op_pure"] if "." not in op}
    return frozenset(listed - {"If", "Loop", "Scan", "SequenceMap"})


def function_name(function: FunctionProto) -> str:
    return op_name(function.domain, function.name, function.overload)


class Nested(NamedTuple):
    node: int
    role: str
    body: Body


class Body:
    """`locate` finds the same graph or function in a copy of the model."""

    def __init__(
        self, model: ModelProto, locate: Callable[[ModelProto], Any], proto: Any = None, depth: int = 0
    ) -> None:
        if depth > MOST_NESTING:
            raise InputError(TOO_DEEP)
        self.locate, self.depth = locate, depth
        self.proto: GraphProto | FunctionProto = locate(model) if proto is None else proto
        self.nodes: list[NodeProto] = list(self.proto.node)
        self.ops = [op_name(*_OPERATOR(node)) for node in self.nodes]
        self.inputs = [node.input[:] for node in self.nodes]
        self.outputs = [node.output[:] for node in self.nodes]
        if isinstance(self.proto, FunctionProto):
            self.parameters, self.results = self.proto.input[:], self.proto.output[:]
            self.initializers: list[str] = []
        else:
            self.parameters = [value.name for value in self.proto.input]
            self.results = [value.name for value in self.proto.output]
            self.initializers = [tensor.name for tensor in self.proto.initializer]
            self.initializers += [tensor.values.name for tensor in self.proto.sparse_initializer]
        without_graphs = ops_without_graphs()
        self.nested = [
            nested
            for index, op in enumerate(self.ops)
            if op not in without_graphs
            for attribute in self.nodes[index].attribute
            if attribute.type in _GRAPH_TYPES or not attribute.type
            for nested in self._nested(model, index, attribute)
        ]
        self.defaults = [
            (text(attribute.name), Body(model, partial(self._default, index), attribute.g, depth + 1))
            for index, attribute in enumerate(getattr(self.proto, "attribute_proto", ()))
            if attribute.HasField("g")
        ]
        """The graphs that are defaults of a function's attributes."""

    def _default(self, index: int, copy: ModelProto) -> Any:
        return self.locate(copy).attribute_proto[index].g

    def _nested(self, model: ModelProto, index: int, attribute: AttributeProto) -> Iterator[Nested]:
        position = [each.name for each in self.nodes[index].attribute].index(attribute.name)

        def holder(copy: ModelProto) -> Any:
            return self.locate(copy).node[index].attribute[position]

        name, depth = text(attribute.name), self.depth + 1
        if attribute.HasField("g"):
            yield Nested(index, name, Body(model, lambda copy: holder(copy).g, attribute.g, depth))
        for number, graph in enumerate(attribute.graphs):
            locate = lambda copy, number=number: holder(copy).graphs[number]  # noqa: E731
            yield Nested(index, f"{name}.{number}", Body(model, locate, graph, depth))

    def with_nested(self) -> Iterator[Body]:
        yield self
        for body in (*(each.body for each in self.nested), *(body for _, body in self.defaults)):
            yield from body.with_nested()


class Bodies:
    def __init__(self, model: ModelProto) -> None:
        self.main = Body(model, attrgetter("graph"))
        self.functions: dict[str, Body] = {}
        for index, function in enumerate(model.functions):
            body = Body(model, lambda copy, index=index: copy.functions[index])  # type: ignore[misc]
            if self.functions.setdefault(function_name(function), body) is not body:
                raise InputError(f"the function {function_name(function)} is defined twice")
        self.training = [
            (index, part, Body(model, lambda copy, i=index, part=part: getattr(copy.training_info[i], part)))  # type: ignore[misc]
            for index, training in enumerate(model.training_info)
            for part in ("initialization", "algorithm")
            if training.HasField(part)
        ]
        self.callers_first = self._check_calls() if self.functions else []

    def all(self) -> Iterator[Body]:
        for body in (self.main, *self.functions.values(), *(body for *_, body in self.training)):
            yield from body.with_nested()

    def _check_calls(self) -> list[str]:
        """Refuse calls that cannot be expanded, before trying to."""
        ops = {name: _all_ops(body) for name, body in self.functions.items()}
        calls = {name: self.functions.keys() & set(ops[name]) for name in ops}
        try:
            order = list(TopologicalSorter({name: sorted(calls[name]) for name in calls}).static_order())
        except CycleError as error:
            raise InputError(f"functions are recursive: {' calls '.join(reversed(error.args[1]))}") from None
        sizes: dict[str, int] = {}
        for name in order:
            sizes[name] = sum(1 + sizes.get(op, 0) for op in ops[name])
        outer = [op for body in (self.main, *(body for *_, body in self.training)) for op in _all_ops(body)]
        uncalled = sizes.keys() - set(outer).union(*calls.values())
        if len(outer) + sum(sizes.get(op, 0) for op in (*outer, *uncalled)) > MOST_NODES:
            raise InputError(
                f"with every call of a function expanded, the model has over {MOST_NODES:,} nodes"
            )
        return order[::-1]


def _all_ops(body: Body) -> Sequence[str]:
    return [op for each in body.with_nested() for op in each.ops]
