"""Turn values of an ONNX model into inputs of its main graph."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any

from pyanalyzer.core.edits import AddInputs, ValueType
from pyanalyzer.formats.onnx import names as naming
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.formats.onnx.protos import FunctionProto, ModelProto, NodeProto
from pyanalyzer.formats.onnx.value_types import declare
from pyanalyzer.formats.protobuf import remove_items
from pyanalyzer.util.names import fresh_name


def add_inputs(export: OnnxFacts, copy: ModelProto, edit: AddInputs) -> None:
    """Apply the edit to `copy`, after all other edits.

    A value in a function is found by the positions of the calls around it, so no node may have moved.
    """
    _InputAdder(export, copy).apply(edit)


class _InputAdder:
    """Adds inputs to the main graph, and passes those that stand for a function's values down to it."""

    def __init__(self, export: OnnxFacts, copy: ModelProto) -> None:
        self._export, self._copy = export, copy
        self._taken = {name for scope in export.scopes for name in scope.defined}
        self._functions: dict[int | None, FunctionProto] = {}
        """The function that only this call runs, by the id of the call's graph."""
        self._copies: list[tuple[FunctionProto, NodeProto]] = []
        """The Identity nodes to put at the start of functions, once no position is needed any more."""

    def apply(self, edit: AddInputs) -> None:
        export, graph = self._export, self._copy.graph
        types: dict[str, ValueType] = {}
        for value, type in edit.types.items():
            scope = export.scope_of_value(value)
            if scope is export.main:
                types[export.name_of(value)] = type
            else:
                types[self._value_names[value]] = type
                self._feed(scope, export.name_of(value), self._value_names[value])
        self._release(graph, set(types))
        remove_items(graph.initializer, {i for i, each in enumerate(graph.initializer) if each.name in types})
        sparse = graph.sparse_initializer
        remove_items(sparse, {i for i, each in enumerate(sparse) if each.values.name in types})
        # Before IR version 4 a weight is listed as an input already.
        listed = {each.name for each in graph.input}
        described = {each.name: each for each in graph.value_info if each.name in types}
        for name in types:
            if name not in listed:
                added = graph.input.add(name=name)
                if name in described:  # this keeps its documentation and metadata
                    added.CopyFrom(described[name])
                    added.ClearField("type")
        remove_items(graph.value_info, {i for i, each in enumerate(graph.value_info) if each.name in types})
        declare(graph, types, stored=())
        for function, identity in self._copies:
            function.node.insert(0, identity)

    @cached_property
    def _value_names(self) -> list[str]:
        _, graph_names = naming.node_and_graph_names(self._export)
        return naming.value_names(self._export, graph_names)

    def _release(self, body: Any, names: set[str]) -> None:
        """Rename the ports that give these values. Their nodes may have other outputs, or an effect."""
        for node in body.node:
            if not names.isdisjoint(node.output):
                node.output[:] = [self._unused(name) if name in names else name for name in node.output]

    def _unused(self, name: str) -> str:
        return fresh_name(f"{name}_unused", self._taken)

    def _feed(self, scope: Scope, name: str, input_name: str) -> None:
        """Make the value `name` of one call of a function be the main graph's `input_name`."""
        function = self._own_function(scope)
        if name in function.input:
            function.input[list(function.input).index(name)] = self._unused(name)
        self._release(function, {name})
        if name not in function.output:
            self._pass_down(scope, name, input_name)
            return
        # A function cannot return a parameter as it is.
        parameter = fresh_name(f"{name}_given", self._taken)
        self._copies.append((function, NodeProto(op_type="Identity", input=[parameter], output=[name])))
        if all(opset.domain for opset in function.opset_import):
            function.opset_import.add(domain="", version=self._export.main.opsets.get("", 1))
        self._pass_down(scope, parameter, input_name)

    def _pass_down(self, scope: Scope, parameter: str, input_name: str) -> None:
        """Give the function of a call one more parameter, and so each function around it."""
        assert scope.caller is not None
        function, call = self._own_function(scope), self._call(scope)
        argument = input_name
        if scope.caller is not self._export.main:
            argument = fresh_name(parameter, self._taken)
            self._pass_down(scope.caller, argument, input_name)
        while len(call.input) < len(function.input):  # a call may leave out its last arguments
            call.input.append("")
        call.input.append(argument)
        function.input.append(parameter)

    def _call(self, scope: Scope) -> NodeProto:
        """Return the copy of the node that calls a function."""
        caller = scope.caller
        assert caller is not None and scope.owner is not None
        body = self._copy.graph if caller is self._export.main else self._own_function(caller)
        return body.node[scope.owner - caller.first_node]

    def _own_function(self, scope: Scope) -> FunctionProto:
        """Return a function that only this call runs. One that has other calls is copied under a new name."""
        if scope.graph not in self._functions:
            function = scope.body.locate(self._copy)
            if self._call_counts[scope.body] > 1:
                shared, function = function, self._copy.functions.add()
                function.CopyFrom(shared)
                function.name = fresh_name(shared.name, {each.name for each in self._copy.functions})
                self._call(scope).op_type = function.name
            self._functions[scope.graph] = function
        return self._functions[scope.graph]

    @cached_property
    def _call_counts(self) -> Counter[object]:
        return Counter(scope.body for scope in self._export.scopes)
