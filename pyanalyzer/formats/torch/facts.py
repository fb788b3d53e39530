"""Transcribe a torch program as facts. A slot is an argument of the schema, or one element of a list."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, product
from typing import Any

from pyanalyzer.core.model import check_depth
from pyanalyzer.core.shared_storage import StoredRange, stored_pieces
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.operators import Arguments, Operator, operator_of
from pyanalyzer.formats.torch.program import (
    Ref,
    Signature,
    Storage,
    TensorLayout,
    TorchBody,
    TorchCall,
    TorchProgram,
    leaves,
)
from pyanalyzer.formats.torch.provenance import module_of, source_of
from pyanalyzer.formats.torch.stored import StoredProgram
from pyanalyzer.util.dtypes import byte_size
from pyanalyzer.util.messages import joined_list

# Each of these runs one of its graphs once. A wrapper is like a cond with one branch.
_BRANCHES = (
    "higher_order.cond",
    "higher_order.wrap_with_set_grad_enabled",
    "higher_order.wrap_with_autocast",
)
_LOOPS = ("higher_order.while_loop", "higher_order.map_impl", "higher_order.scan")
_UNKNOWN_OPERATOR = Operator()

ON_REQUEST = (
    "model_opset",
    "model_ir_version",
    "op_pure",
    "op_has_effect",
    "op_may_alias",
    "op_may_hide_alias",
    "op_in_place",
    "op_default",
    "node_attribute",
    "node_module",
    "node_source",
    "stored_bytes",
    "stored_piece",
    "strided_value",
    "reservation",
)
"""The relations that few questions need. The method of TorchFacts with the same name gives the rows."""

_Reads = Mapping[int, Sequence[tuple[int, int]]]
"""The slots and values that a call reads, by the position of the argument that holds them."""


class _ValueIds(dict[str, int]):
    """The id of each value that a body has defined so far."""

    def __missing__(self, name: str) -> int:
        raise InputError(f"{name} is read before any node gives it")


class TorchFacts:
    """The facts of one program, and what each id in them stands for."""

    def __init__(self, program: TorchProgram) -> None:
        self._program = program
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.calls: list[TorchCall] = []
        """The call of each node id."""
        self.node_names: list[str] = []
        self.bodies: list[TorchBody] = []
        """The body of each graph id. The main graph has no id."""
        self.values: list[tuple[TorchBody, str]] = []
        """The body and the local name of each value id."""
        self.prefixes: dict[TorchBody, str] = {program.main: ""}
        """What goes before a local name of each body to make it unique."""
        self._operators: dict[str, Operator | None] = {}
        self._view_bases: dict[int, int] = {}
        self._weights_by_storage: dict[Storage, list[int]] = defaultdict(list)
        ids = self._add_body(program.main, graph=None, depth=0)
        self._add_signature(program.signature, ids)

    def layout(self, value: int) -> TensorLayout | None:
        """Return the type, sizes and strides of a value, if the program's metadata has them."""
        body, name = self.values[value]
        return body.layout(name)

    def _add(self, relation: str, *row: Any) -> None:
        self.tables[relation].append(row)

    def _add_signature(self, signature: Signature, ids: _ValueIds) -> None:
        names_by_relation = {
            "model_input": signature.inputs,
            "model_output": signature.outputs,
            "initializer": signature.weights,
            "pinned_value": list(dict.fromkeys(signature.pinned)),
            "updated_value": signature.updated,
        }
        for relation, names in names_by_relation.items():
            self.tables[relation] += [(ids[name],) for name in names if name in ids]
        for name, storage in signature.storages.items():
            self._weights_by_storage[storage].append(ids[name])
        for tied_weights in self._weights_by_storage.values():
            self.tables["possible_view"] += pairwise(tied_weights)

    def _define(self, body: TorchBody, name: str, ids: _ValueIds) -> int:
        """Give a value the next id."""
        if name in ids:
            raise InputError(f"the value {name} is defined twice")
        ids[name] = len(self.values)
        self.values.append((body, name))
        return ids[name]

    def _add_body(self, body: TorchBody, graph: int | None, depth: int) -> _ValueIds:
        """Add the facts of a body and of those inside it. Returns the ids of its values."""
        check_depth(depth)
        ids = _ValueIds()
        for position, name in enumerate([*body.parameters, *body.weights]):
            if name is None:
                continue
            value = self._define(body, name, ids)
            if position >= len(body.parameters):
                self._add("initializer", value)
            elif graph is not None:
                self._add("graph_parameter", graph, position, value)
            if graph is not None:
                self._add("value_scope", value, graph)
        for call in body.calls:
            if graph is not None:
                self._add("node_scope", len(self.calls), graph)
            self._add_call(call, body, ids, depth)
        self._add_joined_tuples(body, ids)
        # Looking the results up also refuses a main graph that returns an undefined value.
        results = [(graph, position, ids[name]) for position, name in enumerate(body.results) if name]
        if graph is not None:
            self.tables["graph_result"] += results
        return ids

    def _add_joined_tuples(self, body: TorchBody, ids: _ValueIds) -> None:
        """Mark an indexed sum or product as a possible view of its operands.

        With no metadata, `(a + b)[0]` may join two tuples, and then gives a tensor that one of them holds.
        """
        indexed: set[str] = set()
        for call in reversed(body.calls):
            may_join = call.op in ("operator.add", "operator.mul") and not indexed.isdisjoint(call.outputs)
            if call.op == "operator.getitem" or (may_join and not body.layout(call.name)):
                operands = [each for each in leaves(list(call.positional)) if isinstance(each, Ref)]
                indexed.update(operands)
                if may_join:
                    self.tables["possible_view"] += [(ids[call.name], ids[name]) for name in operands]

    def _add_call(self, call: TorchCall, body: TorchBody, ids: _ValueIds, depth: int) -> None:
        node = len(self.calls)
        self.calls.append(call)
        self.node_names.append(self.prefixes[body] + call.name)
        if call.op not in self._operators:
            self._operators[call.op] = operator_of(call.op)
        operator = self._operators[call.op]
        arguments = (operator or _UNKNOWN_OPERATOR).bind(call.positional, call.named)
        reads = self._add_inputs(node, arguments, ids)
        outputs = {port: self._define(body, name, ids) for port, name in enumerate(call.outputs) if name}
        self._add("node_op", node, call.op)
        self.tables["node_output"] += [(node, port, value) for port, value in outputs.items()]
        if operator:
            self._add_effects(node, operator, arguments, reads, outputs)
            return
        bodies = [
            item for _, argument in arguments for item in leaves(argument) if isinstance(item, TorchBody)
        ]
        if bodies:
            self._add_subgraphs(node, bodies, reads, depth)
        else:
            self._add("opaque_node", node)

    def _add_inputs(self, node: int, arguments: Arguments, ids: _ValueIds) -> _Reads:
        """Number the slots of a call. A list that holds a value takes a slot for each of its items."""
        reads = {}
        first_slot = 0
        for position, (_, argument) in enumerate(arguments):
            items = list(leaves(argument)) if isinstance(argument, list) else [argument]
            slots = [
                (slot, ids[item]) for slot, item in enumerate(items, first_slot) if isinstance(item, Ref)
            ]
            if slots:
                reads[position] = slots
                self.tables["node_input"] += [(node, slot, value) for slot, value in slots]
                first_slot += len(items)
            else:
                first_slot += 1
        return reads

    def _add_effects(
        self, node: int, operator: Operator, arguments: Arguments, reads: _Reads, outputs: Mapping[int, int]
    ) -> None:
        """Add what a call of a known operator writes, draws and aliases."""
        written = operator.written_arguments(arguments)
        for position in written:
            self.tables["node_writes"] += [(node, slot) for slot, _ in reads.get(position, ())]
        if operator.function == "aten.set_data":  # it has no result through which the two would be linked
            self.tables["possible_view"] += pairwise(value for slots in reads.values() for _, value in slots)
        if operator.draws_random(arguments):
            self._add("draws_random", node)
        if not any(operator.aliases):
            return
        for port, view in outputs.items():
            positions = operator.aliased_arguments(port, port_count=len(outputs))
            bases = [read for position in positions for read in reads.get(position, ())]
            for slot, base in bases:
                view_layout, base_layout = self.layout(view), self.layout(base)
                if operator.may_copy and _converts_dtype(self.calls[node], view_layout, base_layout):
                    continue
                # An `out` of another size gets new memory.
                may_be_resized = bool(written) and not _have_equal_counts(view_layout, base_layout)
                if operator.may_copy or may_be_resized or len(bases) > 1:
                    self._add("possible_view", view, base)
                else:
                    self._add("output_aliases", node, port, slot)
                    self._view_bases[view] = base

    def _add_subgraphs(self, node: int, bodies: Sequence[TorchBody], reads: _Reads, depth: int) -> None:
        """Add the graphs of a higher-order call, and how its operands and outputs line up with them."""
        call = self.calls[node]
        graph_positions = [i for i, argument in enumerate(call.positional) if isinstance(argument, TorchBody)]
        first_operand = max(graph_positions, default=-1) + 1
        operand_count = len(list(leaves(list(call.positional[first_operand:]))))
        operand_values = [
            value for position, slots in reads.items() if position >= first_operand for _, value in slots
        ]
        all_fit = all(
            len(body.parameters) == operand_count and len(body.results) == len(call.outputs)
            for body in bodies
        )
        is_branch = call.op in _BRANCHES and not call.named and all_fit
        is_known = call.op in _BRANCHES or call.op in _LOOPS
        if not is_known:
            self._add("opaque_node", node)
        for body in bodies:
            graph = len(self.bodies)
            self.bodies.append(body)
            self.prefixes[body] = f"{self.node_names[node]}/{body.name}/"
            self._add("subgraph", node, body.name, graph)
            if is_known:
                self._add("branch_graph" if is_branch else "loop_graph", graph)
            ids = self._add_body(body, graph, depth + 1)
            parameters = [ids[name] for name in body.parameters if name]
            if is_branch:
                self.tables["parameter_slot"] += [(graph, i, first_operand + i) for i in range(operand_count)]
                self.tables["result_port"] += [(graph, i, i) for i, name in enumerate(call.outputs) if name]
            elif len(operand_values) == len(parameters):
                self.tables["possible_view"] += zip(parameters, operand_values, strict=True)
            else:
                self.tables["possible_view"] += product(parameters, operand_values)

    def model_opset(self) -> Iterator[Row]:
        """List the versions of the operator sets that a file states. A program in memory states none."""
        if isinstance(self._program, StoredProgram):
            for domain, version in self._program.archive.document.get("opset_version", {}).items():
                yield domain, int(version)

    def model_ir_version(self) -> Iterator[Row]:
        """Give the major version of a file's schema. A program in memory has none."""
        if isinstance(self._program, StoredProgram):
            yield (int(self._program.archive.document["schema_version"]["major"]),)

    def op_pure(self) -> Iterator[Row]:
        """List the operators that do nothing but give their results and write what their schemas say."""
        return ((op,) for op, operator in self._known_operators if operator.is_pure)

    def op_has_effect(self) -> Iterator[Row]:
        """List the operators that matter even if nothing reads their results."""
        return ((op,) for op, operator in self._known_operators if operator.has_effect)

    def op_may_alias(self) -> Iterator[Row]:
        """List the operators that may return an input itself."""
        return ((op,) for op, operator in self._known_operators if operator.may_return_inputs)

    def op_may_hide_alias(self) -> Iterator[Row]:
        """List the operators whose schemas cannot be trusted when they call a result new."""
        return ((op, operator.function) for op, operator in self._known_operators if operator.may_hide_alias)

    def op_in_place(self) -> Iterator[Row]:
        """List the slots over which each elementwise operator can write its result."""
        for op, operator in self._known_operators:
            if operator.is_elementwise and not operator.is_random:
                for slot in range(len(operator.names)):
                    yield op, slot

    def op_default(self) -> Iterator[Row]:
        """List the default of each argument that has one."""
        for op, operator in self._known_operators:
            for name, default in operator.defaults.items():
                if default is not None:
                    yield op, name, _attribute_text(default)

    def node_attribute(self) -> Iterator[Row]:
        """List the arguments that hold a literal, or are an empty list."""
        for node, call in enumerate(self.calls):
            operator = self._operators[call.op] or _UNKNOWN_OPERATOR
            for name, argument in operator.bind(call.positional, call.named):
                if argument == [] or any(map(_is_literal, leaves(argument))):
                    yield node, name, _attribute_text(argument)

    def node_module(self) -> Iterator[Row]:
        """List the innermost module of each call that a submodule made."""
        for node, call in enumerate(self.calls):
            if module := module_of(call):
                yield node, module

    def node_source(self) -> Iterator[Row]:
        """List the line of code behind each call that has a stack trace."""
        for node, call in enumerate(self.calls):
            if source := source_of(call):
                yield node, *source

    def stored_bytes(self) -> Iterator[Row]:
        """List the size of each weight whose shape is fixed."""
        for (value,) in self.tables["initializer"]:
            layout = self.layout(value)
            if layout and not (count := layout.element_count).formulas:
                yield value, byte_size(layout.dtype, count.factor) or 0

    def stored_piece(self) -> list[Row]:
        """List the storages that weights share. torch keeps one whole while any weight is a view of it."""
        ranges = []
        for storage, weights in self._weights_by_storage.items():
            size = storage.bytes
            if not size:  # a file of fake tensors has empty entries, so only the shapes tell their sizes
                layouts = filter(None, map(self.layout, weights))
                size = max((byte_size(layout.dtype, layout.span) or 0 for layout in layouts), default=0)
            ranges += [StoredRange(value, storage, 0, size) for value in weights]
        return stored_pieces(ranges)

    def reservation(self) -> Iterator[Row]:
        """List the bytes of each tensor that is made with given strides, which may leave gaps."""
        for node, _, value in self.tables["node_output"]:
            if "empty_strided" in self.calls[node].op and (layout := self.layout(value)) and layout.span:
                yield value, "main", byte_size(layout.dtype, layout.span) or 0

    def strided_value(self) -> Iterator[Row]:
        """List the values that are not known to fill their memory in row-major order."""
        layouts = [self.layout(value) for value in range(len(self.values))]
        for value, layout in enumerate(layouts):
            base = layouts[self._view_bases.get(value, value)]
            is_whole = layout and base and layout.dtype == base.dtype and _have_equal_counts(layout, base)
            if not (layout and is_whole and layout.is_contiguous):
                yield (value,)

    @cached_property
    def _known_operators(self) -> list[tuple[str, Operator]]:
        return [(op, operator) for op, operator in self._operators.items() if operator]


def _converts_dtype(call: TorchCall, result: TensorLayout | None, operand: TensorLayout | None) -> bool:
    """Say whether the call is a `to` that changes the type, and so surely copies."""
    return ".to." in call.op and result is not None and operand is not None and result.dtype != operand.dtype


def _have_equal_counts(one: TensorLayout | None, other: TensorLayout | None) -> bool:
    return one is not None and other is not None and one.element_count == other.element_count


def _is_literal(item: Any) -> bool:
    return item is not None and not isinstance(item, Ref | TorchBody)


def _attribute_text(argument: Any) -> str:
    if isinstance(argument, list | tuple):
        return joined_list(argument, _attribute_text)
    return "?" if isinstance(argument, Ref | TorchBody) else str(argument)
