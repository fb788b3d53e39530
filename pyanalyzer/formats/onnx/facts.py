"""Give ids to the nodes, values and graphs of a model, and transcribe its structure as facts."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import chain, product
from operator import attrgetter

from pyanalyzer.core.model import check_depth
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx import borders
from pyanalyzer.formats.onnx.bodies import Bodies, Body, opsets_of, text
from pyanalyzer.formats.onnx.protos import AttributeProto, FunctionProto, ModelProto, NodeProto

_GRADIENT = "ai.onnx.preview.training.Gradient"


class Scope(dict[str, int]):
    """One use of a body, as a mapping from each name that it defines or can see to the id of that value.

    A function has a scope for each of its calls, since shapes and lifetimes differ between them.
    """

    first_node: int
    """The id of its first node. Those of the others follow."""
    first_value: int
    defined: list[str]
    """The names of its own values, in the order of their ids."""

    def __init__(
        self, body: Body, graph: int | None, role: str, owner: int | None, caller: Scope | None
    ) -> None:
        self.body = body
        self.graph = graph
        """Its id. The main graph has none."""
        self.role = role
        """What it is to its owner: "call", or the name of the attribute that holds it."""
        self.owner = owner
        """The id of the node that holds or calls it."""
        self.caller = caller
        """The scope that it is run from."""
        self.depth: int = 0 if caller is None else caller.depth + 1
        check_depth(self.depth, "function calls and subgraphs together")
        self.is_function = isinstance(body.proto, FunctionProto)
        self.function: Scope | None = None
        """The innermost call of a function that it lies in, which may be itself."""
        self.visible: Scope | None = None
        """The enclosing scope whose names it can read. A function has none."""
        if self.is_function:
            self.function = self
        elif caller is not None:
            self.function = caller.function
            self.visible = caller
        self.opsets: dict[str, int] = {}

    def __missing__(self, name: str) -> int:
        if self.visible is None:
            raise KeyError(name)
        return self.visible[name]

    def resolved(self, attribute: AttributeProto) -> AttributeProto | None:
        """Return `attribute` with the value that it has in this call, or None if it has none.

        An attribute in a function can refer to one of the call, which can refer to its own caller's in turn.
        If that chain breaks, the outermost default along it counts.
        """
        if not attribute.ref_attr_name:
            return attribute
        function = self.function
        current = attribute
        default = None
        while current.ref_attr_name and function is not None:
            defaults = function.body.proto.attribute_proto  # type: ignore[union-attr]
            default = _attribute_named(defaults, current.ref_attr_name) or default
            if function.caller is None or function.owner is None:
                break
            call = function.caller.body.nodes[function.owner - function.caller.first_node]
            given = _attribute_named(call.attribute, current.ref_attr_name)
            if given is None:
                break
            function = function.caller.function
            current = given
        source = default if current.ref_attr_name else current
        if source is None:
            return None
        copy = deepcopy(source)
        copy.name = attribute.name
        return copy


class OnnxFacts:
    """The structural facts of one model, and what each id in them stands for.

    Scopes are numbered breadth first, so the nodes of each have consecutive ids, and so do its values.
    """

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.bodies = Bodies(model)
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.scopes: list[Scope] = []
        self.node_count = 0
        self.value_count = 0
        self.graph_count = 0
        self.main = Scope(self.bodies.main, graph=None, role="", owner=None, caller=None)
        self._queue = deque([self.main])
        self._first_use: dict[Body, Scope] = {}
        self._add_queued_scopes()
        self._add_model_inputs()
        self._add_training_graphs()
        self._add_versions()
        # A function that nothing calls still gets one scope, so that it can be examined and pruned.
        for name in self.bodies.callers_first:
            if self.bodies.functions[name] not in self._first_use:
                self._queue_function(name, owner=None, caller=None)
                self._add_queued_scopes()

    def scope_of_node(self, node: int) -> Scope:
        """Return the scope that a node lies in."""
        return self.scopes[bisect_right(self.scopes, node, key=attrgetter("first_node")) - 1]

    def scope_of_value(self, value: int) -> Scope:
        """Return the scope that defines a value."""
        return self.scopes[bisect_right(self.scopes, value, key=attrgetter("first_value")) - 1]

    def written(self, node: int) -> NodeProto:
        """Return a node as it is written in the model."""
        scope = self.scope_of_node(node)
        return scope.body.nodes[node - scope.first_node]

    def name_of(self, value: int) -> str:
        """Return a value's name as it is written in the model, where it need not be unique."""
        scope = self.scope_of_value(value)
        return scope.defined[value - scope.first_value]

    def _queue_scope(self, body: Body, role: str, owner: int | None, caller: Scope | None) -> Scope:
        """Give a use of a body the next graph id. Its facts are added when its turn comes."""
        scope = Scope(body, self.graph_count, role, owner, caller)
        self.graph_count += 1
        self._queue.append(scope)
        if owner is not None:
            self.tables["subgraph"].append((owner, role, scope.graph))
        return scope

    def _queue_function(self, name: str, owner: int | None, caller: Scope | None) -> Scope:
        role = name if owner is None else "call"
        scope = self._queue_scope(self.bodies.functions[name], role, owner, caller)
        self.tables["function_graph"].append((scope.graph, name))
        return scope

    def _add_queued_scopes(self) -> None:
        while self._queue:
            scope = self._queue.popleft()
            self.scopes.append(scope)
            self._assign_ids(scope)
            try:
                self._add_edges(scope)
                self._add_annotations(scope)
            except KeyError as error:
                raise InputError(
                    f"the value {text(error.args[0])!r}{_where(scope)} has no producer"
                ) from None
            if scope.graph is not None:
                self._add_membership(scope)
            self._queue_inner_scopes(scope)

    def _assign_ids(self, scope: Scope) -> None:
        """Give ids to the nodes and values of a scope."""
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

    def _add_edges(self, scope: Scope) -> None:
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

    def _add_annotations(self, scope: Scope) -> None:
        for name, other_name in _annotated_names(scope.body):
            value, other = _find(scope, name), _find(scope, other_name)
            if value is not None and other is not None:
                self.tables["value_annotation"].append((value, other))

    def _add_membership(self, scope: Scope) -> None:
        """Add what lies in an inner scope. Inside a function, also link each part to its first use."""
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

    def _queue_inner_scopes(self, scope: Scope) -> None:
        """Queue the subgraphs and the calls of a scope, and add their borders."""
        body, functions = scope.body, self.bodies.functions
        opset = scope.opsets.get("", 1)
        for index, role, subgraph in body.nested:
            inner = self._queue_scope(subgraph, role, owner=scope.first_node + index, caller=scope)
            if body.ops[index] not in functions:
                self._add_border(
                    inner, borders.of_subgraph(body.nodes[index], body.ops[index], subgraph, opset)
                )
        # Where a default graph is used is not followed, so it counts as a graph that the call needs whole.
        for role, subgraph in body.defaults:
            self._queue_scope(subgraph, role, owner=scope.owner, caller=scope)
        if not functions:
            return
        for index, op in enumerate(body.ops):
            if op in functions:
                inner = self._queue_function(op, owner=scope.first_node + index, caller=scope)
                self._add_border(inner, borders.of_call(body.nodes[index], op, functions[op]))

    def _add_border(self, scope: Scope, border: borders.Border) -> None:
        for relation, row in border:
            self.tables[relation].append((scope.graph, *row))

    def _add_model_inputs(self) -> None:
        inputs = [(self.main[name],) for name in self.main.body.parameters]
        self.tables["model_input"] += inputs
        # Before IR version 4, every initializer is listed as an input, and is a constant all the same.
        if self.model.ir_version < 4:
            self.tables["frozen_input"] += sorted(set(inputs) & set(self.tables["initializer"]))

    def _add_versions(self) -> None:
        self.tables["model_opset"] += [
            (text(domain), version) for domain, version in self.main.opsets.items()
        ]
        self.tables["model_ir_version"].append((self.model.ir_version,))

    def _add_training_graphs(self) -> None:
        for index, part, body in self.bodies.training:
            scope = self._queue_scope(body, f"training.{index}.{part}", owner=None, caller=self.main)
            self.tables["entry_graph"].append((scope.graph,))
            self._add_queued_scopes()
            training = self.model.training_info[index]
            for binding in (*training.initialization_binding, *training.update_binding):
                found = (_find(scope, name) for name in (binding.key, binding.value))
                self.tables["pinned_value"] += [(value,) for value in found if value is not None]


def _annotated_names(body: Body) -> Iterator[tuple[str, str]]:
    """Yield the pairs of a value and another that it needs, where no node's inputs say so."""
    for annotation in getattr(body.proto, "quantization_annotation", ()):
        for parameter in annotation.quant_parameter_tensor_names:
            yield annotation.tensor_name, parameter.value
    if _GRADIENT not in body.ops:
        return
    for node, op in zip(body.nodes, body.ops, strict=True):
        if op == _GRADIENT:  # its attributes name the values that it differentiates
            names = [text(name) for attribute in node.attribute for name in (attribute.s, *attribute.strings)]
            yield from product(node.output, names)


def _attribute_named(attributes: Iterable[AttributeProto], name: str) -> AttributeProto | None:
    return next((attribute for attribute in attributes if attribute.name == name), None)


def _find(scope: Scope, name: str) -> int | None:
    try:
        return scope[name]
    except KeyError:
        return None


def _where(scope: Scope) -> str:
    """Name a scope for a message, as " in NAME". The main graph needs no mention."""
    return "" if scope.graph is None else f" in {text(scope.body.proto.name) or scope.role}"
