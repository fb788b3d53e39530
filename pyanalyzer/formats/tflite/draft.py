"""A model while it is being edited, and how it becomes tables again, with everything numbered anew."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from pyanalyzer.formats.tflite.network import EMPTY, GRAPH_ROLES, MAIN_GRAPH, Network, Operator, operator_name
from pyanalyzer.formats.tflite.offline_plan import KERNELS_ENTRY, PLAN_ENTRY, plan_entries
from pyanalyzer.formats.tflite.tables import Table

_EMPTY_BUFFER = Table("Buffer", {})


class Draft:
    """The parts of a network as lists that an editor changes. New things are added at their ends."""

    def __init__(self, network: Network, names: Sequence[str]) -> None:
        self.network = network
        self.tensors, self.names, self.graph_of = list(network.tensors), list(names), list(network.graph_of)
        self.inputs, self.outputs = list(network.inputs), list(network.outputs)
        self.operators: list[list[Operator]] = [[] for _ in network.graphs]
        self.codes: list[Table] = list(network.root["operator_codes"])
        self.buffers: list[Table] = list(network.root["buffers"]) or [_EMPTY_BUFFER]
        self.removed_graphs: set[int] = set()
        """Uncalled subgraphs to remove. The others go with the last operator that runs them."""
        self.drops_unused = False
        """Whether the tensors, buffers and operator codes that nothing uses are left out."""
        self.offsets: Mapping[int, int] | None = None
        """The offline plan to write, by tensor."""
        self.in_place_kernels: Sequence[str] = ()

    def live_graphs(self) -> set[int]:
        """Return the subgraphs that stay."""
        network = self.network
        live = network.signature_graphs | (network.uncalled_graphs - self.removed_graphs)
        for graph in reversed(network.callees_first):
            if graph in live:
                live.update(callee for operator in self.operators[graph] for callee in operator.subgraphs)
        return live

    def add_tensor(self, tensor: Table, name: str, graph: int) -> int:
        """Add a tensor under a name that no other has, and return its number."""
        self.tensors.append(tensor.replaced(name=name.encode()))
        self.names.append(name)
        self.graph_of.append(graph)
        return len(self.tensors) - 1

    def add_buffer(self, content: bytes) -> int:
        """Add a buffer, and return its index."""
        self.buffers.append(Table("Buffer", {"data": content}))
        return len(self.buffers) - 1

    def empty_buffer(self) -> int:
        """Return the index of a buffer for a tensor that has no stored content."""
        return self.add_buffer(b"") if self.network.buffer_data(0) else 0

    def add_code(self, code: Table) -> int:
        """Return the index of an operator code with this operator and version, which is added if need be."""
        for index, known in enumerate(self.codes):
            if (operator_name(known), known["version"]) == (operator_name(code), code["version"]):
                return index
        self.codes.append(code)
        return len(self.codes) - 1


class Assembly:
    """Makes the root table of a draft. Tables that are the same as before are shared with the old root.

    With `keeps_buffer_indices`, a buffer that goes is only emptied, as an unknown field may hold an index.
    """

    def __init__(self, draft: Draft, *, keeps_buffer_indices: bool) -> None:
        self.draft, self.network, self.keeps_buffer_indices = draft, draft.network, keeps_buffer_indices
        self.live_graphs = draft.live_graphs()
        self.graphs = sorted(self.live_graphs)
        if self.live_graphs & self.network.uncalled_graphs:
            # Some operator names that one in a way that is not known, so the dead ones are only emptied.
            self.graphs = list(range(max(self.live_graphs) + 1))
        self.graph_index = _positions(self.graphs)
        self.tensors_in = self._kept_tensors()
        self.tensor_index = {EMPTY: EMPTY}
        for tensors in self.tensors_in.values():
            self.tensor_index |= _positions(tensors)
        self.tensors = [tensor for graph in self.graphs for tensor in self.tensors_in[graph]]
        self.metadata = self._metadata()

    @property
    def tensor_names(self) -> list[str]:
        """The name of each tensor of the new root."""
        return [self.draft.names[tensor] for tensor in self.tensors]

    def root(self) -> Table:
        """Return the new root."""
        draft, old = self.draft, self.network.root
        used = self._used_buffers
        changes = {
            "subgraphs": tuple(map(self._graph, self.graphs)),
            "operator_codes": tuple(draft.codes[index] for index in self._code_index),
            "buffers": tuple(
                draft.buffers[each] if each in used else _EMPTY_BUFFER for each in self._buffer_index
            ),
            "metadata": tuple(self._with_new_buffer(entry) for entry in self.metadata),
            "metadata_buffer": tuple(self._buffer_index[index] for index in old["metadata_buffer"]),
            "signature_defs": tuple(map(self._signature, old["signature_defs"])),
        }
        return old.replaced(**{name: value for name, value in changes.items() if value or name in old})

    def _kept_tensors(self) -> dict[int, list[int]]:
        draft, used = self.draft, set[int]()
        for graph in self.live_graphs:
            used.update(draft.inputs[graph], draft.outputs[graph])
            for operator in draft.operators[graph]:
                used.update(operator.inputs, operator.outputs, operator.intermediates)
        old_tensors = range(len(self.network.tensors))
        used.update(*(self.network.quantization_tensors(each) for each in used if each in old_tensors))
        kept: dict[int, list[int]] = {graph: [] for graph in self.graphs}
        for tensor, graph in enumerate(draft.graph_of):
            if graph in self.live_graphs and (tensor in used or not draft.drops_unused):
                kept[graph].append(tensor)
        return kept

    def _metadata(self) -> list[Table]:
        draft = self.draft
        entries = [
            each for each in self.network.root["metadata"] if each["name"] not in (PLAN_ENTRY, KERNELS_ENTRY)
        ]
        if draft.offsets is not None:
            offsets = [draft.offsets.get(tensor) for tensor in self.tensors]
            for name, content in plan_entries(offsets, len(self.graphs), draft.in_place_kernels).items():
                entries.append(Table("Metadata", {"name": name, "buffer": draft.add_buffer(content)}))
        return entries

    @cached_property
    def _used_buffers(self) -> set[int]:
        draft, old = self.draft, self.network.root
        used = {0, *old["metadata_buffer"], *(entry["buffer"] for entry in self.metadata)}
        used.update(draft.tensors[tensor]["buffer"] for tensor in self.tensors)
        if self.keeps_buffer_indices or not draft.drops_unused:
            explained = {each["buffer"] for each in (*old["metadata"], *self.network.tensors)}
            used.update(index for index in range(len(old["buffers"])) if index not in explained)
        return used

    @cached_property
    def _buffer_index(self) -> dict[int, int]:
        if self.keeps_buffer_indices or not self.draft.drops_unused:
            # Only what follows the last buffer that stays can go, as an old plan usually does.
            old_count = max(len(self.network.root["buffers"]), 1)
            last_old = max(index for index in self._used_buffers if index < old_count)
            return _positions(sorted(self._used_buffers.union(range(last_old))))
        return _positions(sorted(self._used_buffers))

    @cached_property
    def _code_index(self) -> dict[int, int]:
        """The runtime's resolver need not know an operator that is gone, so its code goes too."""
        draft = self.draft
        if not draft.drops_unused:
            return _positions(range(len(draft.codes)))
        operators = (operator for graph in self.live_graphs for operator in draft.operators[graph])
        return _positions(sorted({operator.table["opcode_index"] for operator in operators}))

    def _indices(self, tensors: Sequence[int]) -> tuple[int, ...]:
        return tuple(map(self.tensor_index.__getitem__, tensors))

    def _with_new_buffer(self, table: Table) -> Table:
        return table.with_numbers(buffer=self._buffer_index[table["buffer"]])

    def _graph(self, graph: int) -> Table:
        draft, table = self.draft, self.network.graphs[graph]
        if graph not in self.live_graphs:
            return table.replaced(tensors=(), inputs=(), outputs=(), operators=())
        return table.replaced(
            tensors=tuple(map(self._tensor, self.tensors_in[graph])),
            inputs=self._indices(draft.inputs[graph]),
            outputs=self._indices(draft.outputs[graph]),
            operators=tuple(map(self._operator, draft.operators[graph])),
        )

    def _tensor(self, tensor: int) -> Table:
        table = self._with_new_buffer(self.draft.tensors[tensor])
        if tensor >= len(self.network.tensors) or not (named := self.network.quantization_tensors(tensor)):
            return table
        scales, zero_points = self._indices(named)
        details = table["quantization"]["details"].with_numbers(scales=scales, zero_points=zero_points)
        return table.replaced(quantization=table["quantization"].replaced(details=details))

    def _operator(self, operator: Operator) -> Table:
        table = operator.table.with_numbers(
            opcode_index=self._code_index[operator.table["opcode_index"]],
            inputs=self._indices(operator.inputs),
            outputs=self._indices(operator.outputs),
            intermediates=self._indices(operator.intermediates),
        )
        if not operator.subgraphs:
            return table
        _, roles = GRAPH_ROLES[operator.op]
        indices = {
            f"{role}_subgraph_index": self.graph_index[graph]
            for role, graph in zip(roles, operator.subgraphs, strict=True)
        }
        return table.replaced(builtin_options=table["builtin_options"].with_numbers(**indices))

    def _signature(self, signature: Table) -> Table:
        """Renumber a signature. One of the main subgraph also follows changes to its inputs and outputs."""
        network, draft, graph = self.network, self.draft, signature["subgraph_index"]
        sides = {"inputs": (network.inputs, draft.inputs), "outputs": (network.outputs, draft.outputs)}
        changes = {}
        for side, (old, new) in sides.items():
            entries = []
            gone = set(old[graph]) - set(new[graph])
            for entry in signature[side]:
                tensor = network.first_tensor[graph] + entry["tensor_index"]
                if tensor in self.tensor_index and tensor not in gone:
                    entries.append(entry.with_numbers(tensor_index=self.tensor_index[tensor]))
            if graph == MAIN_GRAPH:
                for tensor in new[graph]:
                    if tensor not in old[graph]:
                        fields = {
                            "name": draft.names[tensor].encode(),
                            "tensor_index": self.tensor_index[tensor],
                        }
                        entries.append(Table("TensorMap", fields))
            changes[side] = tuple(entries)
        return signature.replaced(subgraph_index=self.graph_index[graph], **changes)


def _positions(items: Sequence[int]) -> dict[int, int]:
    return {item: position for position, item in enumerate(items)}
