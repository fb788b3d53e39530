"""Applies edits to a network. Tensors and subgraphs keep their old numbers until the draft is assembled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pyanalyzer.core.edits import (
    AddInputs,
    AddNode,
    Edit,
    NewNode,
    NewValue,
    RemoveFunctions,
    RemoveInitializers,
    RemoveInputs,
    RemoveNodes,
    ReplaceUses,
    SetAttribute,
    SetInput,
    SetOffsets,
    SetOrder,
    SetOutput,
    SetOutputs,
    StoreConstant,
    ValueRef,
    final_substitute,
    of_kind,
)
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tflite import new_operators
from pyanalyzer.formats.tflite.draft import Draft
from pyanalyzer.formats.tflite.facts import TfliteFacts
from pyanalyzer.formats.tflite.network import EMPTY, MAIN_GRAPH, NPU_OPERATOR, Operator, dtype_name
from pyanalyzer.formats.tflite.tables import Table, members
from pyanalyzer.util.names import fresh_name

SUPPORTED_EDITS = (
    AddInputs,
    AddNode,
    RemoveFunctions,
    RemoveInitializers,
    RemoveInputs,
    RemoveNodes,
    ReplaceUses,
    SetAttribute,
    SetInput,
    SetOffsets,
    SetOrder,
    SetOutput,
    SetOutputs,
    StoreConstant,
)
_COMPRESSION_ENTRY = b"COMPRESSION_METADATA"


def edited_draft(facts: TfliteFacts, edits: Sequence[Edit]) -> Draft:
    """Apply all the edits together."""
    return _Editor(facts, edits).apply()


class _Editor:
    def __init__(self, facts: TfliteFacts, edits: Sequence[Edit]) -> None:
        self.facts, self.network, self.edits = facts, facts.network, edits
        self.draft = Draft(facts.network, facts.names[VALUE][: len(facts.network.tensors)])
        self.taken_names = set(facts.names[VALUE])
        self.new_tensors: dict[NewValue, int] = {}
        self.operators = dict(enumerate(self.network.operators))
        """The old operators that stay."""
        self.substitutes: dict[ValueRef, ValueRef] = {
            each.old: each.new for each in of_kind(edits, ReplaceUses)
        }
        self.unproduced: set[int] = set()
        """The old tensors that lose their producer and get no other."""

    def apply(self) -> Draft:
        edits, draft = self.edits, self.draft
        if not all(isinstance(edit, SetOrder | SetOffsets) for edit in edits):
            if any(entry["name"] == _COMPRESSION_ENTRY for entry in self.network.root["metadata"]):
                raise InputError("cannot edit a compressed model, whose metadata lists tensors by number")
            draft.drops_unused = True
        self._remove()
        for constant in of_kind(edits, StoreConstant):
            self._store(constant)
        self._add_inputs()
        self._change_operators()
        self._arrange()
        for outputs in of_kind(edits, SetOutputs):
            draft.outputs[MAIN_GRAPH] = tuple(self._tensor(value, MAIN_GRAPH) for value in outputs.values)
        self._refuse_dangling_reads()
        self._set_plan()
        return draft

    def _remove(self) -> None:
        """Remove operators, inputs and uncalled subgraphs. Tensors go when nothing uses them."""
        draft = self.draft
        for edit in of_kind(self.edits, RemoveNodes):
            for node in edit.nodes:
                if (number := self.facts.nodes[node].operator) in self.operators:
                    self.unproduced.update(self.operators.pop(number).outputs)
        for added in of_kind(self.edits, AddNode):
            self.unproduced.difference_update(added.node.outputs)
        self.unproduced.difference_update(each.value for each in of_kind(self.edits, SetOutput))
        self.unproduced.difference_update(each.value for each in of_kind(self.edits, StoreConstant))
        removed_inputs = {value for edit in of_kind(self.edits, RemoveInputs) for value in edit.values}
        draft.inputs[MAIN_GRAPH] = tuple(
            each for each in draft.inputs[MAIN_GRAPH] if each not in removed_inputs
        )
        names = {name for edit in of_kind(self.edits, RemoveFunctions) for name in edit.functions}
        draft.removed_graphs = {
            graph for graph, name in enumerate(self.facts.names[GRAPH], 1) if name in names
        }

    def _add_inputs(self) -> None:
        """Make tensors inputs. A producer that stays writes to a new tensor, which nothing reads."""
        draft = self.draft
        tensors = [
            self._tensor(value, MAIN_GRAPH) for edit in of_kind(self.edits, AddInputs) for value in edit.types
        ]
        for tensor in tensors:
            draft.inputs[MAIN_GRAPH] += (tensor,)
            self.unproduced.discard(tensor)
            draft.tensors[tensor] = draft.tensors[tensor].replaced(
                buffer=draft.empty_buffer(), is_variable=None, sparsity=None, external_buffer=None
            )
            for number, old in self.operators.items():
                if tensor in old.outputs:
                    spare = self._tensor(NewValue("unused", tensor, like=tensor), MAIN_GRAPH)
                    outputs = _with_item(old.outputs, old.outputs.index(tensor), spare)
                    self.operators[number] = old._replace(outputs=outputs)

    def _number_of(self, node: int) -> int:
        """Return the number of the operator that a node stands for."""
        number = self.facts.nodes[node].operator
        if number is None:
            raise InputError(f"cannot edit {self.facts.names[NODE][node]}, which is no operator of the file")
        return number

    def _tensor(self, value: ValueRef | None, graph: int) -> int:
        """Return the number of a value that is used in `graph`. A new one is added at its first use."""
        if value is None:
            return EMPTY
        if isinstance(value, NewValue):
            if value not in self.new_tensors:
                self._add_tensor(value, self._copied_tensor(value), graph)
            value = self.new_tensors[value]
        elif value >= len(self.network.tensors):
            raise InputError(f"{self.facts.names[VALUE][value]} is scratch memory, and no tensor of the file")
        if self.draft.graph_of[value] != graph:
            raise InputError(f"{self.draft.names[value]} is a tensor of another subgraph")
        return value

    def _copied_tensor(self, value: NewValue) -> Table:
        if value.like is None:
            raise InputError(f"the new tensor {value.label!r} needs one to take its type from")
        like = self.network.tensors[value.like]
        fields = {name: like[name] for name in ("shape", "type", "quantization", "has_rank") if name in like}
        if value.shape is not None:
            fields["shape"] = tuple(value.shape)
        return Table("Tensor", {**fields, "buffer": self.draft.empty_buffer()})

    def _add_tensor(self, value: NewValue, tensor: Table, graph: int) -> None:
        name = value.label
        if value.named_after is not None:
            name = f"{self.facts.names[VALUE][value.named_after]}/{name}"
        self.new_tensors[value] = self.draft.add_tensor(tensor, fresh_name(name, self.taken_names), graph)

    def _store(self, edit: StoreConstant) -> None:
        content, value = edit.tensor.read(), edit.value
        types = [dtype_name(number) for number in range(len(members("TensorType")))]
        if content is None or edit.tensor.dtype not in types:
            raise InputError(f"cannot store this constant of type {edit.tensor.dtype}")
        fields = {
            "type": types.index(edit.tensor.dtype),
            "shape": tuple(edit.tensor.shape),
            "buffer": self.draft.add_buffer(content),
        }
        if not isinstance(value, NewValue):
            self.draft.tensors[value] = self.draft.tensors[value].replaced(shape_signature=None, **fields)
            return
        blank = Table("Tensor", {}) if value.like is None else self._copied_tensor(value)
        self._add_tensor(value, blank.replaced(**fields), self.facts.nodes[edit.anchor].graph)

    def _new_input(self, value: ValueRef | None, graph: int) -> int:
        """Resolve an input that an edit sets. It follows a ReplaceUses only if it has lost its producer."""
        if value is not None and value in self.unproduced:
            value = final_substitute(value, self.substitutes)
        return self._tensor(value, graph)

    def _change_operators(self) -> None:
        operators = self.operators
        for number, old in operators.items():
            if not self.substitutes.keys().isdisjoint(old.inputs):
                values = [
                    None if each == EMPTY else final_substitute(each, self.substitutes) for each in old.inputs
                ]
                operators[number] = old._replace(
                    inputs=tuple(self._tensor(each, old.graph) for each in values)
                )
        for edit in self.edits:
            if not isinstance(edit, SetInput | SetOutput | SetAttribute):
                continue
            number = self._number_of(edit.node)
            if number not in operators:
                continue
            old = operators[number]
            if isinstance(edit, SetInput):
                new = old._replace(
                    inputs=_with_item(old.inputs, edit.slot, self._new_input(edit.value, old.graph))
                )
            elif isinstance(edit, SetOutput):
                new = old._replace(
                    outputs=_with_item(old.outputs, edit.port, self._tensor(edit.value, old.graph))
                )
            else:
                new = old._replace(
                    table=new_operators.with_options(old.op, old.table, {edit.name: edit.value})
                )
            operators[number] = new

    def _new_operator(self, node: NewNode, graph: int) -> Operator:
        inputs = tuple(self._new_input(value, graph) for value in node.inputs)
        outputs = tuple(self._tensor(value, graph) for value in node.outputs)
        if node.like is not None:
            like = self.network.operators[self._number_of(node.like)]
            if like.op != node.op:
                raise InputError(f"a new {node.op} cannot be a copy of a {like.op}")
            table = new_operators.with_options(node.op, like.table, node.attributes)
            return like._replace(table=table, graph=graph, inputs=inputs, outputs=outputs)
        table = new_operators.with_options(node.op, new_operators.blank_operator(node.op), node.attributes)
        data = self.draft.tensors[inputs[new_operators.data_slot(node.op)]]
        code = new_operators.operator_code(node.op, table, dtype_name(data["type"]), len(data["shape"]))
        return Operator(
            table.replaced(opcode_index=self.draft.add_code(code)), node.op, graph, inputs, outputs
        )

    def _arrange(self) -> None:
        """List the operators of each subgraph, with each new one beside its anchor."""
        before: dict[int, list[Operator]] = defaultdict(list)
        after: dict[int, list[Operator]] = defaultdict(list)
        for edit in of_kind(self.edits, AddNode):
            anchor = self._number_of(edit.anchor)
            operator = self._new_operator(edit.node, self.network.operators[anchor].graph)
            (before if edit.is_before else after)[anchor].append(operator)
        listed = [
            self.facts.nodes[node].operator for edit in of_kind(self.edits, SetOrder) for node in edit.nodes
        ]
        for number in dict.fromkeys([*listed, *range(len(self.network.operators))]):
            if number is None:
                continue
            operators = self.draft.operators[self.network.operators[number].graph]
            operators += before.get(number, ())
            if number in self.operators:
                operators.append(self.operators[number])
            operators += after.get(number, ())

    def _refuse_dangling_reads(self) -> None:
        """The runtime would read such a tensor as whatever its memory holds. A dead subgraph may have one."""
        draft = self.draft
        for graph in draft.live_graphs():
            read = {tensor for operator in draft.operators[graph] for tensor in operator.inputs}
            if dangling := read.union(draft.outputs[graph]) & self.unproduced - self.network.variables:
                raise InputError(f"the edit would leave {draft.names[min(dangling)]} without a producer")

    def _set_plan(self) -> None:
        """Store a new plan, or drop the old one. Vela's offsets stay, since its code has them built in."""
        draft, plans = self.draft, of_kind(self.edits, SetOffsets)
        if plans:
            covered = set(self.facts.planned_values)
            offsets = plans[-1].offsets
            draft.offsets = {
                each: offsets[each]
                for each in offsets
                if each in covered and each < len(self.network.tensors)
            }
            draft.in_place_kernels = plans[-1].in_place_kernels
        elif self.facts.plan and any(each.op == NPU_OPERATOR for each in self.operators.values()):
            draft.offsets = self.facts.plan.offsets


def _with_item(items: tuple[int, ...], position: int, item: int) -> tuple[int, ...]:
    filled = items + (EMPTY,) * (position - len(items))
    return (*filled[:position], item, *filled[position + 1 :])
