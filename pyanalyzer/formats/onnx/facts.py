"""Give ids to the nodes, values and graphs of a model, and transcribe its structure as facts."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import chain
from operator import attrgetter

from pyanalyzer.core.model import check_depth
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx import borders
from pyanalyzer.formats.onnx.bodies import Bodies, Body, opsets_of, text
from pyanalyzer.formats.onnx.protos import AttributeProto, FunctionProto, ModelProto, NodeProto


class Scope(dict[str, int]):
    """One use of a body: the id of each value that it defines or can see."""

    first_node: int
    first_value: int
    defined: list[str]

    def __init__(
        self, body: Body, graph: int | None, role: str, owner: int | None, caller: Scope | None
    ) -> None:
        self.body, self.graph, self.role, self.owner, self.caller = body, graph, role, owner, caller
        self.depth: int = 0 if caller is None else caller.depth + 1
        check_depth(self.depth, "function calls and subgraphs together")
        self.is_function = isinstance(body.proto, FunctionProto)
        self.function: Scope | None = (
            self if self.is_function else caller.function if caller is not None else None
        )
        self.visible = None if self.is_function else caller
        self.opsets: dict[str, int] = {}

    def __missing__(self, name: str) -> int:
        if self.visible is None:
            raise KeyError(name)
        return self.visible[name]

    def resolved(self, attribute: AttributeProto) -> AttributeProto | None:
        """`attribute` with its value in this call, if it refers to an attribute of its function."""
        scope, wanted, found = self.function, attribute.ref_attr_name, attribute
        default = None
        while wanted and scope is not None:
            default = _named(scope.body.proto.attribute_proto, wanted) or default  # type: ignore[union-attr]
            if scope.caller is None or scope.owner is None:
                break
            call = scope.caller.body.nodes[scope.owner - scope.caller.first_node]
            if (given := _named(call.attribute, wanted)) is None:
                break
            scope, wanted, found = scope.caller.function, given.ref_attr_name, given
        if found is attribute and not wanted:
            return attribute
        if (source := default if wanted else found) is None:
            return None
        copy = deepcopy(source)
        copy.name = attribute.name
        return copy


class OnnxFacts:
    def __init__(self, model: ModelProto) -> None:
        self.model, self.bodies = model, Bodies(model)
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.scopes: list[Scope] = []
        self.node_count = self.value_count = self.graph_count = 0
        self._waiting: deque[Scope] = deque()
        self._first_use: dict[Body, Scope] = {}
        self.main = Scope(self.bodies.main, None, "", None, None)
        self._waiting.append(self.main)
        self._drain()
        self._interface()
        self._training()
        for name in self.bodies.callers_first:
            if self.bodies.functions[name] not in self._first_use:
                self._call(name, None, None)
                self._drain()

    def scope_of_node(self, node: int) -> Scope:
        return self.scopes[bisect_right(self.scopes, node, key=attrgetter("first_node")) - 1]

    def scope_of_value(self, value: int) -> Scope:
        return self.scopes[bisect_right(self.scopes, value, key=attrgetter("first_value")) - 1]

    def written(self, node: int) -> NodeProto:
        scope = self.scope_of_node(node)
        return scope.body.nodes[node - scope.first_node]

    def name_of(self, value: int) -> str:
        """As it is written."""
        scope = self.scope_of_value(value)
        return scope.defined[value - scope.first_value]

    def _open(self, body: Body, role: str, owner: int | None, caller: Scope | None) -> Scope:
        scope = Scope(body, self.graph_count, role, owner, caller)
        self.graph_count += 1
        self._waiting.append(scope)
        if owner is not None:
            self.tables["subgraph"].append((owner, role, scope.graph))
        return scope

    def _call(self, name: str, owner: int | None, caller: Scope | None) -> Scope:
        scope = self._open(self.bodies.functions[name], name if owner is None else "call", owner, caller)
        self.tables["function_graph"].append((scope.graph, name))
        return scope

    def _drain(self) -> None:
        while self._waiting:
            scope = self._waiting.popleft()
            self.scopes.append(scope)
            self._number(scope)
            try:
                self._edges(scope)
                self._annotations(scope)
            except KeyError as error:
                raise InputError(
                    f"the value {text(error.args[0])!r}{_where(scope)} has no producer"
                ) from None
            if scope.graph is not None:
                self._membership(scope)
            self._inner_graphs(scope)

    def _number(self, scope: Scope) -> None:
        body = scope.body
        parameters = set(body.parameters)
        stored = [name for name in body.initializers if name not in parameters]
        scope.defined = [*body.parameters, *stored, *filter(None, chain.from_iterable(body.outputs))]
        scope.first_node, scope.first_value = self.node_count, self.value_count
        self.node_count += len(body.nodes)
        self.value_count += len(scope.defined)
        scope.update(zip(scope.defined, range(scope.first_value, self.value_count), strict=True))
        if len(scope) < len(scope.defined):
            name = Counter(scope.defined).most_common(1)[0][0]
            raise InputError(f"the value {text(name)!r}{_where(scope)} has more than one producer")
        scope.opsets = opsets_of(self.model if scope.function is None else scope.function.body.proto)

    def _edges(self, scope: Scope) -> None:
        body, tables = scope.body, self.tables
        tables["node_op"] += enumerate(body.ops, scope.first_node)
        for relation, lists in (("node_input", body.inputs), ("node_output", body.outputs)):
            tables[relation] += [
                (node, position, scope[name])
                for node, names in enumerate(lists, scope.first_node)
                for position, name in enumerate(names)
                if name
            ]
        tables["initializer"] += [(scope[name],) for name in body.initializers]
        if scope.graph is None:
            tables["model_output"] += [(scope[name],) for name in body.results]
        else:
            tables["graph_parameter"] += [
                (scope.graph, i, scope[name]) for i, name in enumerate(body.parameters)
            ]
            tables["graph_result"] += [(scope.graph, i, scope[name]) for i, name in enumerate(body.results)]

    def _annotations(self, scope: Scope) -> None:
        for holder, named in _named_in_passing(scope.body):
            if (value := _find(scope, holder)) is not None and (other := _find(scope, named)) is not None:
                self.tables["value_annotation"].append((value, other))

    def _membership(self, scope: Scope) -> None:
        body, tables = scope.body, self.tables
        nodes = range(scope.first_node, scope.first_node + len(body.nodes))
        tables["node_scope"] += [(node, scope.graph) for node in nodes]
        tables["value_scope"] += [
            (scope[name], scope.graph) for name in {*body.parameters, *body.initializers}
        ]
        if scope.function is not None:
            first = self._first_use.setdefault(body, scope)
            tables["graph_definition"].append((scope.graph, first.graph))
            tables["node_definition"] += [(node, node - nodes.start + first.first_node) for node in nodes]
            tables["value_definition"] += [(scope[name], first[name]) for name in body.initializers]

    def _inner_graphs(self, scope: Scope) -> None:
        body, functions = scope.body, self.bodies.functions
        for index, role, inner in body.nested:
            graph = self._open(inner, role, scope.first_node + index, scope).graph
            if body.ops[index] not in functions:
                self._add(
                    graph,
                    borders.of_subgraph(body.nodes[index], body.ops[index], inner, scope.opsets.get("", 1)),
                )
        # Where a default graph is used is not followed, so it counts as a graph that the call needs whole.
        for role, inner in body.defaults:
            self._open(inner, role, scope.owner, scope)
        for index, op in enumerate(body.ops if functions else ()):
            if op in functions:
                graph = self._call(op, scope.first_node + index, scope).graph
                self._add(graph, borders.of_call(body.nodes[index], op, functions[op]))

    def _add(self, graph: int | None, rows: Iterator[tuple[str, Row]]) -> None:
        for relation, row in rows:
            self.tables[relation].append((graph, *row))

    def _interface(self) -> None:
        main = self.main
        self.tables["model_input"] = [(main[name],) for name in main.body.parameters]
        if self.model.ir_version < 4:
            self.tables["frozen_input"] = sorted(
                set(self.tables["model_input"]) & set(self.tables["initializer"])
            )

    def _training(self) -> None:
        for index, part, body in self.bodies.training:
            scope = self._open(body, f"training.{index}.{part}", None, self.main)
            self.tables["entry_graph"].append((scope.graph,))
            self._drain()
            training = self.model.training_info[index]
            for binding in (*training.initialization_binding, *training.update_binding):
                found = (_find(scope, name) for name in (binding.key, binding.value))
                self.tables["pinned_value"] += [(value,) for value in found if value is not None]


def _named_in_passing(body: Body) -> Iterator[tuple[str, str]]:
    """Pairs of a value and another one that is named for it outside any node's inputs."""
    for annotation in getattr(body.proto, "quantization_annotation", ()):
        yield from (
            (annotation.tensor_name, entry.value) for entry in annotation.quant_parameter_tensor_names
        )
    gradient = "ai.onnx.preview.training.Gradient"
    for node, op in zip(body.nodes, body.ops, strict=True) if gradient in body.ops else ():
        named: Sequence[bytes] = [name for each in node.attribute for name in (each.s, *each.strings)]
        yield from ((output, text(name)) for output in node.output for name in named if op == gradient)


def _named(attributes: Iterable[AttributeProto], name: str) -> AttributeProto | None:
    return next((attribute for attribute in attributes if attribute.name == name), None)


def _find(scope: Scope, name: str) -> int | None:
    try:
        return scope[name]
    except KeyError:
        return None


def _where(scope: Scope) -> str:
    return "" if scope.graph is None else f" in {text(scope.body.proto.name) or scope.role}"
