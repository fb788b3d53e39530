"""Apply edits to a copy of an ONNX protobuf. Whatever they do not name stays as it is."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property

from pyanalyzer.core.edits import (
    AddInputs,
    AddNode,
    Edit,
    InlineBranch,
    LiftConstants,
    NarrowSignatures,
    OutlineNodes,
    RemoveFunctions,
    RemoveInitializers,
    RemoveInputs,
    RemoveNodes,
    ReplaceNodes,
    ReplaceUses,
    SetAttribute,
    SetInput,
    SetOperator,
    SetOrder,
    SetOutput,
    SetOutputs,
    SetTypes,
    StoreConstant,
    of_kind,
)
from pyanalyzer.errors import RewriteError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.body_editor import BodyEditor, Insertion, remove_named, set_attribute
from pyanalyzer.formats.onnx.constants import FIRST_IR_WITH_PLAIN_INITIALIZERS, constant_node, tensor_proto
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.inlining import BranchInliner
from pyanalyzer.formats.onnx.new_inputs import add_inputs
from pyanalyzer.formats.onnx.new_nodes import OnnxNodeBuilder
from pyanalyzer.formats.onnx.outputs import declared_outputs
from pyanalyzer.formats.onnx.protos import GraphProto, ModelProto, NodeProto, ValueInfoProto
from pyanalyzer.formats.onnx.tensors import constant_tensor
from pyanalyzer.formats.onnx.uses import ValueUses

SUPPORTED_EDITS = (
    AddInputs,
    AddNode,
    InlineBranch,
    LiftConstants,
    NarrowSignatures,
    OutlineNodes,
    RemoveFunctions,
    RemoveInitializers,
    RemoveInputs,
    RemoveNodes,
    ReplaceNodes,
    ReplaceUses,
    SetAttribute,
    SetInput,
    SetOperator,
    SetOrder,
    SetOutput,
    SetOutputs,
    SetTypes,
    StoreConstant,
)
_FIRST_IR_WITH_FUNCTIONS = 8


def edited_proto(export: OnnxFacts, edits: Sequence[Edit]) -> ModelProto:
    """Return a copy of the exported model with the edits applied."""
    return _OnnxEditor(export).apply(edits)


def replace_outputs(graph: GraphProto, outputs: Sequence[ValueInfoProto]) -> None:
    """Give a graph other outputs. Their entries in `value_info` go, so that none is declared twice."""
    names = {value.name for value in outputs}
    remove_named(graph.value_info, (value.name for value in graph.value_info), names)
    del graph.output[:]
    graph.output.extend(outputs)


class _OnnxEditor:
    """Translates the ids in edits to names and positions, and hands them to an editor for each body."""

    def __init__(self, export: OnnxFacts) -> None:
        self.export = export
        self.copy = deepcopy(export.model)
        self.editors: dict[Body, BodyEditor] = {}

    def apply(self, edits: Sequence[Edit]) -> ModelProto:
        for edit in edits:
            self._record(edit)
        # What a new node reads depends on which values are removed, so this comes second.
        uses = ValueUses(self.export, of_kind(edits, ReplaceUses), lambda body: self._editor(body).removed)
        self._add_nodes(edits, uses)
        self._set_inputs(of_kind(edits, SetInput), uses)
        # Bodies are found by position, so nothing moves until all of them are found.
        for editor in self.editors.values():
            editor.apply()
        for new_inputs in of_kind(edits, AddInputs):
            add_inputs(self.export, self.copy, new_inputs)
        self._update_functions(of_kind(edits, RemoveFunctions))
        return self.copy

    def _editor(self, body: Body) -> BodyEditor:
        if body not in self.editors:
            self.editors[body] = BodyEditor(body, body.locate(self.copy))
        return self.editors[body]

    def _place(self, node: int) -> tuple[BodyEditor, int]:
        """Return the editor of a node's body, and the node's position there."""
        scope = self.export.scope_of_node(node)
        return self._editor(scope.body), node - scope.first_node

    def _record(self, edit: Edit) -> None:
        """Note what an edit removes or sets. New nodes, inputs and functions have steps of their own."""
        export = self.export
        match edit:
            case RemoveNodes() | ReplaceNodes() | OutlineNodes():
                self._record_removal(sorted(edit.nodes))
            case RemoveInitializers():
                for value in edit.values:
                    self._editor(export.scope_of_value(value).body).initializers.add(export.name_of(value))
            case RemoveInputs():
                # The inputs of the main graph are the first values, so an id is also a position.
                self._editor(export.main.body).parameters.update(edit.values)
            case AddInputs():
                self._editor(export.main.body).provided.update(map(export.name_of, edit.types))
            case NarrowSignatures():
                self._record_signatures(edit)
            case LiftConstants():
                self._lift_constants(edit.values)
            case InlineBranch():
                editor, index = self._place(edit.node)
                editor.nodes.add(index)
                branch = export.scopes[edit.graph + 1].body
                self._insert(
                    self._inliner.inline(branch, editor.body.outputs[index], editor.proto), edit.node
                )
            case SetOutput():
                editor, index = self._place(edit.node)
                editor.given_up.add(editor.body.outputs[index][edit.port])
            case SetAttribute():
                editor, index = self._place(edit.node)
                set_attribute(editor.proto.node[index], edit.name, edit.value)
            case SetOperator():
                editor, index = self._place(edit.node)
                editor.ops[index] = edit.op
            case SetTypes():
                for value, type in edit.types.items():
                    scope = export.scope_of_value(value)
                    # Each call of a function has shapes of its own, so its body can declare none.
                    if scope.function is None:
                        self._editor(scope.body).types[export.name_of(value)] = type
            case SetOrder():
                for editor, index in map(self._place, edit.nodes):
                    editor.ranks.setdefault(index, len(editor.ranks))
            case SetOutputs():
                names = [export.main.defined[value] for value in edit.values]
                replace_outputs(self.copy.graph, declared_outputs(export.model.graph, names))

    def _record_removal(self, nodes: Sequence[int]) -> None:
        """Note sorted nodes for removal. Those of one scope are a run, so each scope is looked up once."""
        start = 0
        while start < len(nodes):
            scope = self.export.scope_of_node(nodes[start])
            first = scope.first_node
            end = bisect_left(nodes, first + len(scope.body.nodes), start + 1)
            self._editor(scope.body).nodes.update([node - first for node in nodes[start:end]])
            start = end

    @cached_property
    def _inliner(self) -> BranchInliner:
        return BranchInliner(self.export.bodies)

    def _lift_constants(self, values: Sequence[int]) -> None:
        producers = {value: node for node, _, value in self.export.tables["node_output"]}
        for value in values:
            editor, index = self._place(producers[value])
            tensor = constant_tensor(editor.body.nodes[index].attribute[0])
            if tensor is None:
                raise RewriteError(f"the Constant {text(self.export.name_of(value))} holds no dense tensor")
            editor.nodes.add(index)
            editor.store(self.export.name_of(value), tensor)

    def _store_constant(self, edit: StoreConstant, name: str) -> None:
        """Store an initializer, or a Constant node where ONNX allows none and for a model's output."""
        scope, (editor, _) = self.export.scope_of_node(edit.anchor), self._place(edit.anchor)
        is_old = self.copy.ir_version < FIRST_IR_WITH_PLAIN_INITIALIZERS
        if is_old or scope.function is not None or (scope.graph is None and name in editor.body.results):
            self._insert([constant_node(name, tensor_proto(edit.tensor))], edit.anchor, is_before=True)
        else:
            editor.store(name, tensor_proto(edit.tensor))

    def _record_signatures(self, edit: NarrowSignatures) -> None:
        for node, slot in edit.slots:
            editor, index = self._place(node)
            editor.slots[index].add(slot)
        for node, port in edit.ports:
            editor, index = self._place(node)
            editor.ports[index].add(port)
        # The main graph is scope 0 and has no id, so graph 0 is scope 1.
        for graph, position in edit.parameters:
            self._editor(self.export.scopes[graph + 1].body).parameters.add(position)
        for graph, position in edit.results:
            self._editor(self.export.scopes[graph + 1].body).results.add(position)

    def _add_nodes(self, edits: Sequence[Edit], uses: ValueUses) -> None:
        builder = OnnxNodeBuilder(self.export, self.copy, uses)
        for edit in edits:
            match edit:
                case AddNode():
                    node = builder.node(self.export.scope_of_node(edit.anchor), edit.node)
                    self._insert([node], edit.anchor, is_before=edit.is_before)
                case StoreConstant():
                    self._store_constant(edit, uses.output_name(edit.value))
                case SetOutput():
                    editor, index = self._place(edit.node)
                    editor.proto.node[index].output[edit.port] = name = uses.output_name(edit.value)
                    editor.provided.add(name)
                case ReplaceNodes():
                    self._insert(builder.replacement(edit), max(edit.nodes))
                case OutlineNodes():
                    self._insert([builder.call(edit)], max(edit.nodes))
        builder.import_opsets()

    def _insert(self, nodes: Sequence[NodeProto], anchor: int, *, is_before: bool = False) -> None:
        editor, index = self._place(anchor)
        editor.insertions += [Insertion(node, index, is_before) for node in nodes]

    def _set_inputs(self, edits: Sequence[SetInput], uses: ValueUses) -> None:
        for value in uses.replaced:
            self._editor(value.body).replaced.add(value.name)
        for scope, index in uses.readers():
            editor = self._editor(scope.body)
            if index not in editor.nodes:
                names = scope.body.inputs[index]
                editor.proto.node[index].input[:] = [uses.substituted(scope, name) for name in names]
        for edit in edits:
            editor, index = self._place(edit.node)
            inputs = editor.proto.node[index].input
            while len(inputs) <= edit.slot:
                inputs.append("")
            inputs[edit.slot] = uses.input_name(self.export.scope_of_node(edit.node), edit.value)

    def _update_functions(self, edits: Sequence[RemoveFunctions]) -> None:
        if len(self.copy.functions) > len(self.export.model.functions):
            from pyanalyzer.formats.onnx.opsets import raise_ir_version  # this imports onnx, which is slow

            raise_ir_version(self.copy, _FIRST_IR_WITH_FUNCTIONS)
        removed = {name for edit in edits for name in edit.functions}
        remove_named(self.copy.functions, self.export.bodies.functions, removed)
