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
from pyanalyzer.formats.torch.operators import Operator, operator_of
from pyanalyzer.formats.torch.program import (
    Ref,
    Storage,
    TensorLayout,
    TorchBody,
    TorchCall,
    TorchProgram,
    leaves,
)
from pyanalyzer.util.dtypes import byte_size
from pyanalyzer.util.messages import joined_list

_BRANCH = "higher_order.cond"
_WRAPPERS = ("higher_order.wrap_with_set_grad_enabled", "higher_order.wrap_with_autocast")
_LOOPS = ("higher_order.while_loop", "higher_order.map_impl", "higher_order.scan")
_UNKNOWN = Operator()
Reads = Mapping[int, Sequence[tuple[int, int]]]
"""By position of argument: each slot with its value."""


class TorchFacts:
    def __init__(self, program: TorchProgram) -> None:
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.calls: list[TorchCall] = []
        self.bodies: list[TorchBody] = []
        self.values: list[tuple[TorchBody, str]] = []
        self.prefixes: dict[TorchBody, str] = {program.main: ""}
        self.node_names: list[str] = []
        self.operators: dict[str, Operator | None] = {}
        self.views: list[tuple[int, int]] = []
        signature, ids = program.signature, self._body(program.main, None, 0)
        for relation, names in (
            ("model_input", signature.inputs),
            ("model_output", signature.outputs),
            ("initializer", signature.weights),
            ("pinned_value", dict.fromkeys(signature.pinned)),
            ("updated_value", signature.updated),
        ):
            self.tables[relation] += [(ids[name],) for name in names if name in ids]
        self.weights_in: dict[Storage, list[int]] = defaultdict(list)
        for name, storage in signature.storages.items():
            self.weights_in[storage].append(ids[name])
        for values in self.weights_in.values():
            self.tables["possible_view"] += pairwise(values)

    def add(self, relation: str, *row: Any) -> None:
        self.tables[relation].append(row)

    def layout(self, value: int) -> TensorLayout | None:
        body, name = self.values[value]
        return body.layout(name)

    def _define(self, body: TorchBody, name: str, ids: dict[str, int]) -> int:
        if name in ids:
            raise InputError(f"the value {name} is defined twice")
        ids[name] = len(self.values)
        self.values.append((body, name))
        return ids[name]

    def _body(self, body: TorchBody, graph: int | None, depth: int) -> dict[str, int]:
        check_depth(depth)
        ids = _Scope()
        for position, name in enumerate([*body.parameters, *body.weights]):
            if name is None:
                continue
            value = self._define(body, name, ids)
            if position >= len(body.parameters):
                self.add("initializer", value)
            elif graph is not None:
                self.add("graph_parameter", graph, position, value)
            if graph is not None:
                self.add("value_scope", value, graph)
        for call in body.calls:
            if graph is not None:
                self.add("node_scope", len(self.calls), graph)
            self._call(call, body, ids, depth)
        self._joined_tuples(body, ids)
        results = [(graph, position, ids[name]) for position, name in enumerate(body.results) if name]
        self.tables["graph_result"] += results * (graph is not None)
        return ids

    def _joined_tuples(self, body: TorchBody, ids: Mapping[str, int]) -> None:
        """With no metadata, a sum that is indexed may be a tuple that holds what its operands hold."""
        indexed: set[str] = set()
        for call in reversed(body.calls):
            is_sum = call.op in ("operator.add", "operator.mul") and not indexed.isdisjoint(call.outputs)
            if call.op == "operator.getitem" or (is_sum and not body.layout(call.name)):
                operands = [each for each in leaves(list(call.positional)) if isinstance(each, Ref)]
                indexed.update(operands)
                self.tables["possible_view"] += [(ids[call.name], ids[each]) for each in operands if is_sum]

    def _call(self, call: TorchCall, body: TorchBody, ids: dict[str, int], depth: int) -> None:
        node = len(self.calls)
        self.calls.append(call)
        self.node_names.append(self.prefixes[body] + call.name)
        if call.op not in self.operators:
            self.operators[call.op] = operator_of(call.op)
        operator = self.operators[call.op] or _UNKNOWN
        arguments, slot = operator.bound(call.positional, call.named), 0
        reads: dict[int, list[tuple[int, int]]] = {}
        for position, (_, argument) in enumerate(arguments):
            items = list(leaves(argument)) if isinstance(argument, list) else [argument]
            if found := [(at, ids[each]) for at, each in enumerate(items, slot) if isinstance(each, Ref)]:
                reads[position] = found
                self.tables["node_input"] += [(node, *each) for each in found]
            slot += len(items) if found else 1
        outputs = {port: self._define(body, name, ids) for port, name in enumerate(call.outputs) if name}
        self.add("node_op", node, call.op)
        self.tables["node_output"] += [(node, *each) for each in outputs.items()]
        if operator is not _UNKNOWN:
            self._effects(node, operator, arguments, reads, outputs)
        elif bodies := [x for _, argument in arguments for x in leaves(argument) if isinstance(x, TorchBody)]:
            self._owner(node, bodies, reads, depth)
        else:
            self.add("opaque_node", node)

    def _effects(
        self,
        node: int,
        operator: Operator,
        arguments: Sequence[tuple[str, Any]],
        reads: Reads,
        outputs: Mapping[int, int],
    ) -> None:
        written = operator.written(arguments)
        self.tables["node_writes"] += [(node, slot) for at in written for slot, _ in reads.get(at, ())]
        if operator.function == "aten.set_data":  # it has no result through which the two would be linked
            self.tables["possible_view"] += pairwise(value for found in reads.values() for _, value in found)
        if operator.draws(arguments):
            self.add("draws_random", node)
        if not any(operator.aliases):
            return
        for port, view in outputs.items():
            is_packed = len(outputs) == 1 < len(operator.aliases)
            results = (
                operator.aliases if is_packed else [operator.aliases[min(port, len(operator.aliases) - 1)]]
            )
            bases = [each for positions in results for at in positions for each in reads.get(at, ())]
            for slot, base in bases:
                new, old = self.layout(view), self.layout(base)
                if (
                    operator.may_copy
                    and new
                    and old
                    and new.dtype != old.dtype
                    and ".to." in self.calls[node].op
                ):
                    continue
                # An `out` of another size gets new memory.
                is_resized = bool(written) and not (new and old and new.elements == old.elements)
                if operator.may_copy or is_resized or len(bases) > 1:
                    self.add("possible_view", view, base)
                else:
                    self.add("output_aliases", node, port, slot)
                    self.views.append((view, base))

    def _owner(self, node: int, bodies: Sequence[TorchBody], reads: Reads, depth: int) -> None:
        call = self.calls[node]
        last = max((i for i, each in enumerate(call.positional) if isinstance(each, TorchBody)), default=-1)
        operands = list(leaves(list(call.positional[last + 1 :])))
        passed = {slot - last - 1: value for at, found in reads.items() if at > last for slot, value in found}
        is_plain = (
            (call.op == _BRANCH or call.op in _WRAPPERS)
            and not call.named
            and all(
                len(x.parameters) == len(operands) and len(x.results) == len(call.outputs) for x in bodies
            )
        )
        if not (is_known := call.op in (_BRANCH, *_WRAPPERS, *_LOOPS)):
            self.add("opaque_node", node)
        for body in bodies:
            graph = len(self.bodies)
            self.bodies.append(body)
            self.prefixes[body] = f"{self.node_names[node]}/{body.name}/"
            self.add("subgraph", node, body.name, graph)
            if is_known:  # a wrapper is an owner with one branch
                self.add("branch_graph" if is_plain else "loop_graph", graph)
            ids = self._body(body, graph, depth + 1)
            parameters = {i: ids[name] for i, name in enumerate(body.parameters) if name}
            if is_plain:
                self.tables["parameter_slot"] += [(graph, i, last + 1 + i) for i in range(len(operands))]
                self.tables["result_port"] += [(graph, i, i) for i, name in enumerate(call.outputs) if name]
            elif len(passed) == len(parameters):
                self.tables["possible_view"] += zip(parameters.values(), passed.values(), strict=True)
            else:
                self.tables["possible_view"] += product(parameters.values(), passed.values())

    # Each of these is a relation that few questions need.

    def op_pure(self) -> Iterator[Row]:
        return ((op,) for op, operator in self._known if operator.is_pure)

    def op_has_effect(self) -> Iterator[Row]:
        return ((op,) for op, operator in self._known if operator.has_effect)

    def op_may_alias(self) -> Iterator[Row]:
        return ((op,) for op, operator in self._known if operator.may_return_inputs)

    def op_may_hide_alias(self) -> Iterator[Row]:
        return ((op, operator.function) for op, operator in self._known if operator.may_hide_alias)

    def op_in_place(self) -> Iterator[Row]:
        return (
            (op, i)
            for op, x in self._known
            if x.is_elementwise and not x.is_random
            for i in range(len(x.names))
        )

    def op_default(self) -> Iterator[Row]:
        for op, operator in self._known:
            yield from ((op, name, _text(x)) for name, x in operator.defaults.items() if x is not None)

    def node_attribute(self) -> Iterator[Row]:
        for node, call in enumerate(self.calls):
            for name, argument in (self.operators[call.op] or _UNKNOWN).bound(call.positional, call.named):
                items = list(leaves(argument))
                if argument == [] or not all(x is None or isinstance(x, Ref | TorchBody) for x in items):
                    yield node, name, _text(argument)

    def stored_bytes(self) -> Iterator[Row]:
        for (value,) in self.tables["initializer"]:
            if (layout := self.layout(value)) and not (elements := layout.elements)[1]:
                yield value, byte_size(layout.dtype, elements[0]) or 0

    def stored_piece(self) -> list[Row]:
        """Torch keeps and saves a storage whole, for as long as any weight is a view of it."""
        ranges = []
        for storage, values in self.weights_in.items():
            # A file of fake tensors has empty entries, so only the shapes tell their sizes.
            layouts = filter(None, map(self.layout, values))
            size = storage.bytes or max((byte_size(x.dtype, x.span) or 0 for x in layouts), default=0)
            ranges += [StoredRange(value, storage, 0, size) for value in values]
        return stored_pieces(ranges)

    def reservation(self) -> Iterator[Row]:
        """Strides that are asked for may leave gaps between the elements."""
        for node, _, value in self.tables["node_output"]:
            if "empty_strided" in self.calls[node].op and (layout := self.layout(value)) and layout.span:
                yield value, "main", byte_size(layout.dtype, layout.span) or 0

    def strided_value(self) -> Iterator[Row]:
        layouts, bases = list(map(self.layout, range(len(self.values)))), dict(self.views)
        for value, new in enumerate(layouts):
            old = layouts[bases.get(value, value)]
            is_whole = new and old and (new.dtype, new.elements) == (old.dtype, old.elements)
            if not (new and is_whole and new.is_contiguous):
                yield (value,)

    @cached_property
    def _known(self) -> list[tuple[str, Operator]]:
        return [(op, operator) for op, operator in self.operators.items() if operator]


ON_REQUEST = (
    *("op_pure", "op_has_effect", "op_may_alias", "op_may_hide_alias", "op_in_place", "op_default"),
    *("node_attribute", "stored_bytes", "stored_piece", "strided_value", "reservation"),
)


class _Scope(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise InputError(f"{name} is read before any node gives it")


def _text(argument: Any) -> str:
    if isinstance(argument, list | tuple):
        return joined_list(argument, _text)
    return "?" if isinstance(argument, Ref | TorchBody) else str(argument)
