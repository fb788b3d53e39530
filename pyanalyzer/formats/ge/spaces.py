"""The memories of a GE model: which one holds a port or a workspace, and how large the model says each is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pyanalyzer.datalog.strata import reachable
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge.fact_tables import FactTables
from pyanalyzer.formats.ge.nodes import Node, Nodes, is_dynamic, value_of
from pyanalyzer.formats.ge.schema import attributes, is_list_of

# The names of spaces in the facts.
MAIN = "main"
SESSION = "session"
ZERO_COPY = "zero copy"

# GE's memory types.
HBM = 2
_P2P = 0x11
_HOST = 0x81
_HOST_SVM = 0x90
_UB = 1 << 15
_L1 = 1 << 16
_L2 = 1 << 17
ON_CHIP = (_UB, _L1)
_SESSION_SCOPE = 1


def space_of(memory_type: int) -> str:
    """Name the space of a memory type. GE addresses the default type 0, and L2, as HBM."""
    return MAIN if memory_type <= HBM or memory_type == _L2 else f"type {memory_type}"


FIRST_OFFSETS = {space_of(_HOST): 64 << 30, space_of(_HOST_SVM): 128 << 30}
"""The memories whose offsets do not start at 0."""
_SIZE_ATTRIBUTES = {
    SESSION: "session_scope_memory_size",
    space_of(_P2P): "p2p_memory_size",
    space_of(_HOST): "host_memory_size",
    space_of(_HOST_SVM): "host_svm_size",
}


def stated_type(node: Node, port: int) -> int:
    """Return the memory type of a port as GE's own checker reads it: the node's list beats the descriptor."""
    of_descriptor = node.number("_tensor_memory_type", node.proto.output_desc[port])
    return node.entry("_output_memory_type", port, default=HBM if of_descriptor is None else of_descriptor)


def workspace_space(node: Node, index: int) -> str | None:
    """Return the space that holds a workspace, or None if it is on the chip."""
    if node.entry("tvm_workspace_type", index, HBM) in ON_CHIP:
        return None
    if node.entry("_workspace_type", index, HBM) == _P2P:
        return space_of(_P2P)
    return SESSION if node.entry("_workspace_memory_no_reuse_scope", index, 0) == _SESSION_SCOPE else MAIN


def special_spaces(facts: FactTables) -> dict[int, str]:
    """Find the space of each value that is not in HBM.

    GE gives all the aliases of one tensor the highest type that a writer or a reader of it asks for.
    """
    asked = [
        (memory_type, value)
        for node in facts.nodes
        for memory_type, value in _asked_types(node)
        if space_of(memory_type) != MAIN and memory_type not in ON_CHIP
    ]
    links = memory_links(facts) if asked else {}
    spaces: dict[int, str] = {}
    for memory_type, value in sorted(asked, reverse=True):
        if value not in spaces:
            spaces.update(dict.fromkeys(reachable(links, [value]), space_of(memory_type)))
    return spaces


def _asked_types(node: Node) -> Iterator[tuple[int, int]]:
    """Yield each memory type that a node asks for, with the value that it asks it for."""
    for port, descriptor in enumerate(node.proto.output_desc):
        yield node.entry("_output_memory_type", port, HBM), node.first_value + port
        yield node.number("_tensor_memory_type", descriptor) or HBM, node.first_value + port
    for memory_type, source in zip(node.listed("_input_memory_type", int), node.inputs, strict=False):
        if source:
            yield memory_type, value_of(source)


def memory_links(facts: FactTables) -> dict[int, list[int]]:
    """List, for each value, those that GE puts into one block with it."""
    links = defaultdict(list)
    for value, other in _linked_pairs(facts):
        if other is not None:
            links[value].append(other)
            links[other].append(value)
    return links


def _linked_pairs(facts: FactTables) -> Iterator[tuple[int, int | None]]:
    """Yield the pairs of values that share a block. The second is None where an edge is missing."""
    tables = facts.tables
    inputs = {(node, slot): value for node, slot, value in tables["node_input"]}
    outputs = {(node, port): value for node, port, value in tables["node_output"]}
    parameters = {(graph, position): value for graph, position, value in tables["graph_parameter"]}
    results = {(graph, position): value for graph, position, value in tables["graph_result"]}
    owners = {graph: node for node, _, graph in tables["subgraph"]}
    yield from tables["value_aliases"]
    for value, following, _ in tables["laid_after"]:
        yield value, following
    for node, value in tables["merged_value"]:
        yield value, outputs.get((node, 0))
    for node, port, slot in tables["output_aliases"]:
        yield inputs[node, slot], outputs[node, port]
    for graph, position, slot in tables["parameter_slot"]:
        yield parameters[graph, position], inputs.get((owners[graph], slot))
    for graph, position, port in tables["result_port"]:
        yield results[graph, position], outputs[owners[graph], port]
    for graph, position, parameter in tables["result_carried"]:
        yield results[graph, position], parameters[graph, parameter]


def _is_marked_zero_copy(nodes: Nodes, value: int) -> bool:
    node = nodes.producer(value)
    return bool(attributes(node.proto.output_desc[value - node.first_value]).get("_is_zero_copy_block"))


class _Region(NamedTuple):
    """One row of a model's `sub_memory_info`. The last region is the zero-copy one."""

    memory_type: int
    base: int
    size: int
    needs_fixed_address: int | None = None
    """None if the row has only three numbers."""


def _read_regions(rows: object) -> list[_Region]:
    if is_list_of(rows, list) and all(
        is_list_of(row, int) and len(row) >= 3 and min(row) >= 0 for row in rows
    ):
        return [_Region(*row[:4]) for row in rows]
    raise InputError("the model's sub_memory_info is not made of rows of type, base and size")


class Totals:
    """The sizes that a model states for its memories. A dump that was made before GE knew them has zeros."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._attributes = attributes(model)
        self._main_size = self._size("memory_size")
        """The size of the main memory, which ends with the zero-copy region."""
        self._zero_copy_size = self._size("zero_copy_memory_size")
        self._regions = _read_regions(self._attributes.get("sub_memory_info", []))
        self._are_stated = bool(self._main_size or self._regions)

    def zero_copy_values(self, facts: FactTables, offsets: Mapping[int, int]) -> set[int]:
        """Find the inputs and outputs that belong in the zero-copy region, with their aliases.

        One that GE left outside stays there, since some task may be unable to take a new address for it.
        """
        if is_dynamic(facts.root) or (self._are_stated and not self._zero_copy_size):
            return set()
        candidates = [value for (value,) in (*facts.tables["model_input"], *facts.tables["model_output"])]
        left_outside = []
        if self._are_stated:
            start = self._main_size - self._zero_copy_size
            left_outside = [value for value, offset in offsets.items() if offset < start]
        else:
            candidates = [value for value in candidates if _is_marked_zero_copy(facts, value)]
        if not candidates:
            return set()
        links = memory_links(facts)
        return reachable(links, candidates) - reachable(links, left_outside)

    def add_facts(self, facts: FactTables) -> None:
        """Add the stated size of each space, and the regions of the main memory."""
        # In a model of unknown shape, each static graph is built as a model of its own.
        if is_dynamic(facts.root):
            return
        for space, name in _SIZE_ATTRIBUTES.items():
            if size := self._size(name):
                facts.add("space_size", space, size)
        if not self._are_stated:
            return
        facts.add("stated_total", self._main_size, self._zero_copy_size)
        start = max(self._main_size - self._zero_copy_size, 0)
        regions = self._regions or [
            _Region(HBM, base=0, size=start),
            _Region(HBM, base=start, size=self._zero_copy_size),
        ]
        for position, region in enumerate(regions, 1):
            space = ZERO_COPY if position == len(regions) else MAIN
            facts.add("arena_region", position, space, region.base, region.size)

    def write(self, sizes: Mapping[str, int]) -> None:
        """State the sizes of a new plan, where the model stated those of the old one."""
        for space, name in _SIZE_ATTRIBUTES.items():
            if self._size(name) or (self._are_stated and space in sizes):
                self._writable(name).i = sizes.get(space, 0)
        if not self._are_stated:
            return
        feature_size = sizes.get(MAIN, 0)
        zero_copy_size = sizes.get(ZERO_COPY, 0)
        self._writable("memory_size").i = feature_size + zero_copy_size
        if self._zero_copy_size:
            self._writable("zero_copy_memory_size").i = zero_copy_size
        if self._regions:
            self._write_regions(feature_size, zero_copy_size)

    def _write_regions(self, feature_size: int, zero_copy_size: int) -> None:
        """Replace the regions by one for the feature maps and one for zero-copy."""
        feature_row = [HBM, 0, feature_size]
        zero_copy_row = [HBM, feature_size, zero_copy_size]
        if any(region.needs_fixed_address is not None for region in self._regions):
            # The merged region needs a fixed address if any of its parts did.
            feature_row.append(int(any(region.needs_fixed_address for region in self._regions[:-1])))
            zero_copy_row.append(0)
        rows = self._writable("sub_memory_info").list_list_int.list_list_i
        del rows[:]
        rows.add(list_i=feature_row)
        rows.add(list_i=zero_copy_row)

    def _size(self, name: str) -> int:
        size = self._attributes.get(name, 0)
        if not isinstance(size, int) or size < 0:
            raise InputError(f"the model has {name} = {size!r}, which is no size")
        return size

    def _writable(self, name: str) -> Any:
        """Return the message that holds an attribute of the model, and add it if it is absent."""
        entries = [entry for entry in self._model.attr if entry.key == name]
        entry = entries[-1] if entries else self._model.attr.add(key=name)
        return entry.value
