"""The operators and tensors of all subgraphs, with one numbering and with every index checked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from math import prod
from typing import NamedTuple

from pyanalyzer.core.model import check_depth, check_rank
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tflite.tables import Table, member_name, members, text_of
from pyanalyzer.formats.tflite.trailer import outside_range, outside_ranges
from pyanalyzer.util.dtypes import element_bits

EMPTY = -1
"""In place of a tensor, this is an optional input that is left out."""
MAIN_GRAPH = 0
NPU_OPERATOR = "ethos-u"
"""The custom operator into which Arm's Vela compiles a part of a model."""
GRAPH_ROLES = {
    "IF": ("IfOptions", ("then", "else")),
    "WHILE": ("WhileOptions", ("cond", "body")),
    "CALL_ONCE": ("CallOnceOptions", ("init",)),
}
"""The options and the roles of each operator that runs subgraphs. A role has a field ROLE_subgraph_index."""
_MOST_ELEMENTS = 2**48


class Operator(NamedTuple):
    """An operator whose tensors are numbered through all subgraphs."""

    table: Table
    op: str
    graph: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...] = ()
    """Tensors of no size, which hold the quantisation of an LSTM's gates."""
    subgraphs: tuple[int, ...] = ()


class Network:
    """A view of a root table. Making one raises InputError if the tables describe no model that can run.

    Tensors are numbered as an offline plan lists them, one subgraph after the other, and so are operators.
    """

    def __init__(self, root: Table, content: bytes) -> None:
        self.root, self.content = root, content
        self.graphs: Sequence[Table] = root["subgraphs"]
        if not self.graphs:
            raise InputError("it has no subgraph")
        self.first_tensor = [0, *accumulate(len(graph["tensors"]) for graph in self.graphs)]
        self.tensors: list[Table] = [tensor for graph in self.graphs for tensor in graph["tensors"]]
        self.graph_of = [index for index, graph in enumerate(self.graphs) for _ in graph["tensors"]]
        self.inputs = [self.numbered(index, graph["inputs"]) for index, graph in enumerate(self.graphs)]
        self.outputs = [self.numbered(index, graph["outputs"]) for index, graph in enumerate(self.graphs)]
        self._op_names = [operator_name(code) for code in root["operator_codes"]]
        self.operators = [
            self._operator(table, index)
            for index, graph in enumerate(self.graphs)
            for table in graph["operators"]
        ]
        self.operators_in: list[list[int]] = [[] for _ in self.graphs]
        for node, operator in enumerate(self.operators):
            self.operators_in[operator.graph].append(node)
        self._check_tensors()
        self._check_references()
        self._check_order()
        self.callees_first = self._sorted_graphs()
        """The subgraphs, each after all those that it runs."""

    def numbered(self, graph: int, indices: Iterable[int], *, may_be_empty: bool = False) -> tuple[int, ...]:
        """Turn indices among the tensors of one subgraph into numbers among all tensors."""
        first, end = self.first_tensor[graph : graph + 2]
        numbers = []
        for index in indices:
            if index == EMPTY and may_be_empty:
                numbers.append(EMPTY)
            else:
                _require_index(index, end - first, "tensor")
                numbers.append(first + index)
        return tuple(numbers)

    def _operator(self, table: Table, graph: int) -> Operator:
        _require_index(table["opcode_index"], len(self._op_names), "operator code")
        op = self._op_names[table["opcode_index"]]
        subgraphs: tuple[int, ...] = ()
        if op in GRAPH_ROLES:
            kind, roles = GRAPH_ROLES[op]
            options = table["builtin_options"]
            if options is None or options.kind != kind:
                raise InputError(f"an operator {op} does not name its subgraphs")
            subgraphs = tuple(options[f"{role}_subgraph_index"] for role in roles)
            for index in subgraphs:
                _require_index(index, len(self.graphs), "subgraph")
        return Operator(
            table=table,
            op=op,
            graph=graph,
            inputs=self.numbered(graph, table["inputs"], may_be_empty=True),
            outputs=self.numbered(graph, table["outputs"]),
            intermediates=self.numbered(graph, table["intermediates"]),
            subgraphs=subgraphs,
        )

    def _check_tensors(self) -> None:
        buffer_count = max(len(self.root["buffers"]), 1)  # the first stands for no data, and may be missing
        for number, tensor in enumerate(self.tensors):
            _require_index(tensor["buffer"], buffer_count, "buffer")
            check_rank(tensor["shape"])
            if abs(prod(tensor["shape"])) > _MOST_ELEMENTS:
                raise InputError(f"{self.described(number)} has more than 2^48 elements")
            self.quantization_tensors(number)

    def _check_references(self) -> None:
        root = self.root
        for index in (*root["metadata_buffer"], *(entry["buffer"] for entry in root["metadata"])):
            _require_index(index, len(root["buffers"]), "buffer")
        if any(end > len(self.content) for _, end in outside_ranges(root)):
            raise InputError("a buffer lies beyond the end of the file, which may be truncated")
        for signature in root["signature_defs"]:
            _require_index(signature["subgraph_index"], len(self.graphs), "subgraph")
            entries = (*signature["inputs"], *signature["outputs"])
            self.numbered(signature["subgraph_index"], [entry["tensor_index"] for entry in entries])

    def _check_order(self) -> None:
        """Require that each tensor is written once, before it is read. Only a variable may be otherwise."""
        used = {tensor for inputs in self.inputs for tensor in inputs}
        for operator in self.operators:
            used.update(operator.inputs)
            for tensor in operator.outputs:
                if tensor in used and not self.tensors[tensor]["is_variable"]:
                    raise InputError(f"{self.described(tensor)} is written twice, or after it is read")
                used.add(tensor)

    def _sorted_graphs(self) -> list[int]:
        callees: dict[int, list[int]] = {graph: [] for graph in range(len(self.graphs))}
        for operator in self.operators:
            callees[operator.graph] += operator.subgraphs
        if any(MAIN_GRAPH in each for each in callees.values()):
            raise InputError("an operator runs the main subgraph")
        try:
            graphs = list(TopologicalSorter(callees).static_order())
        except CycleError:
            raise InputError("its subgraphs run each other in a circle") from None
        depths: dict[int, int] = {}
        for graph in graphs:
            depths[graph] = max((depths[callee] + 1 for callee in callees[graph]), default=0)
            check_depth(depths[graph], "its subgraphs")
        return graphs

    def described(self, tensor: int) -> str:
        """Name a tensor for a message about the file."""
        name = text_of(self.tensors[tensor]["name"])
        return f"the tensor {name!r}" if name else f"tensor {tensor}"

    def dtype(self, tensor: int) -> str:
        """Return the type of a tensor's elements, such as int8."""
        return dtype_name(self.tensors[tensor]["type"])

    def shape(self, tensor: int) -> tuple[int, ...]:
        """Return the shape that the runtime allocates for. It ignores the open dims of `shape_signature`."""
        shape: tuple[int, ...] = self.tensors[tensor]["shape"]
        return shape

    def buffer_data(self, index: int) -> bytes | memoryview:
        """Return the content of a buffer, wherever in the file it lies."""
        if index >= len(self.root["buffers"]):
            return b""
        buffer = self.root["buffers"][index]
        if found := outside_range(buffer):
            return memoryview(self.content)[found[0] : found[1]]
        data: bytes | memoryview = buffer["data"]
        return data

    def quantization_tensors(self, tensor: int) -> tuple[int, ...]:
        """Return the tensors that hold the scales and zero points of one that is quantised by blocks."""
        quantization = self.tensors[tensor].get("quantization")
        details = None if quantization is None else quantization.get("details")
        if details is None or details.kind not in ("BlockwiseQuantization", "MultiAxisQuantization"):
            return ()
        indices = details["scales"], details["zero_points"]
        return self.numbered(self.graph_of[tensor], indices, may_be_empty=True)

    @cached_property
    def constants(self) -> set[int]:
        """The tensors whose content is stored."""
        return {
            number
            for number, tensor in enumerate(self.tensors)
            if self.buffer_data(tensor["buffer"]) or tensor["external_buffer"]
        }

    @cached_property
    def variables(self) -> set[int]:
        """The tensors that keep their content from one run to the next."""
        return {number for number, tensor in enumerate(self.tensors) if tensor["is_variable"]}

    @cached_property
    def sizes(self) -> list[int | None]:
        """The bytes that the runtime gives each tensor, which is at least one for each element."""
        sizes: list[int | None] = []
        for tensor in self.tensors:
            dtype, shape = dtype_name(tensor["type"]), tensor["shape"]
            bits = 32 if dtype == "resource" else element_bits(dtype)
            if bits is None or min(shape, default=0) < 0:
                sizes.append(None)
            else:
                sizes.append(prod(shape) * max(bits // 8, 1))
        return sizes

    @cached_property
    def owners(self) -> dict[int, int]:
        """For each subgraph that only one operator runs, that operator. It has all its subgraphs, or none."""
        uses = Counter(graph for operator in self.operators for graph in operator.subgraphs)
        uses.update(self.signature_graphs)
        owners = {}
        for node, operator in enumerate(self.operators):
            if all(uses[graph] == 1 for graph in operator.subgraphs):
                owners.update(dict.fromkeys(operator.subgraphs, node))
        return owners

    @cached_property
    def signature_graphs(self) -> set[int]:
        """The subgraphs that a caller can run."""
        return {MAIN_GRAPH, *(signature["subgraph_index"] for signature in self.root["signature_defs"])}

    @cached_property
    def uncalled_graphs(self) -> set[int]:
        """The subgraphs that no signature, IF, WHILE or CALL_ONCE names."""
        called = {graph for operator in self.operators for graph in operator.subgraphs}
        return set(range(len(self.graphs))) - called - self.signature_graphs

    @cached_property
    def npu_operands(self) -> set[int]:
        """The tensors whose offsets Vela has built into its code."""
        compiled = [operator for operator in self.operators if operator.op == NPU_OPERATOR]
        return {tensor for each in compiled for tensor in (*each.inputs, *each.outputs)} - {EMPTY}

    def is_custom(self, operator: Operator) -> bool:
        """Say whether an operator is none of the schema's."""
        code = self.root["operator_codes"][operator.table["opcode_index"]]
        return _builtin_name(code) in (None, "CUSTOM")


def dtype_name(number: int) -> str:
    """Name a TensorType as the facts do."""
    name = member_name("TensorType", number)
    return name.lower().replace("_", "") if name else f"unknown_{number}"


def operator_name(code: Table) -> str:
    """Name an operator code. A custom one has its own name, unless that could be taken for a built-in one."""
    name = _builtin_name(code)
    if name is None:
        return f"BUILTIN_{_builtin_number(code)}"
    if name != "CUSTOM":
        return name
    custom = text_of(code["custom_code"])
    if not custom or custom in members("BuiltinOperator") or custom.startswith("SUBGRAPH_"):
        return f"CUSTOM.{custom}"
    return custom


def _builtin_name(code: Table) -> str | None:
    return member_name("BuiltinOperator", _builtin_number(code))


def _builtin_number(code: Table) -> int:
    """Old files fill only the first of the two fields, which ends at 127."""
    return int(max(code["deprecated_builtin_code"], code["builtin_code"]))


def _require_index(index: int, count: int, what: str) -> None:
    if not 0 <= index < count:
        raise InputError(f"it refers to {what} {index}, and has only {count}")
