"""The memories of a GE model: which one holds a port or a workspace, and how large the model says each is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pyanalyzer.datalog.strata import reachable
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge.nodes import Node, Nodes, is_dynamic, value_of
from pyanalyzer.formats.ge.schema import attributes, is_list_of

if TYPE_CHECKING:
    from pyanalyzer.formats.ge.facts import GeFacts

MAIN, SESSION, ZERO_COPY = "main", "session", "zero copy"
HBM, _P2P, _HOST, _HOST_SVM = 2, 0x11, 0x81, 0x90
_UB, _L1, _L2 = 1 << 15, 1 << 16, 1 << 17
ON_CHIP = (_UB, _L1)
_SESSION_SCOPE = 1


def space_of(memory_type: int) -> str:
    """The name of a memory type. GE addresses the default type 0, and L2, as HBM."""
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
    """The memory type of a port as GE's own checker reads it."""
    own = node.number("_tensor_memory_type", node.proto.output_desc[port])
    return node.entry("_output_memory_type", port, HBM if own is None else own)


def workspace_space(node: Node, index: int) -> str | None:
    """The memory that holds a workspace, or None if it is on the chip."""
    if node.entry("tvm_workspace_type", index, HBM) in ON_CHIP:
        return None
    if node.entry("_workspace_type", index, HBM) == _P2P:
        return space_of(_P2P)
    return SESSION if node.entry("_workspace_memory_no_reuse_scope", index, 0) == _SESSION_SCOPE else MAIN


def special_spaces(export: GeFacts) -> dict[int, str]:
    """The memory of each value that is not in HBM.

    GE gives all the names of one tensor the highest type that a writer or a reader of it asks for.
    """
    asked = [
        (memory_type, value)
        for node in export.nodes
        for memory_type, value in _asked_types(node)
        if space_of(memory_type) != MAIN and memory_type not in ON_CHIP
    ]
    links = memory_links(export) if asked else {}
    spaces: dict[int, str] = {}
    for memory_type, value in sorted(asked, reverse=True):
        if value not in spaces:
            spaces.update(dict.fromkeys(reachable(links, [value]), space_of(memory_type)))
    return spaces


def _asked_types(node: Node) -> Iterator[tuple[int, int]]:
    for port, descriptor in enumerate(node.proto.output_desc):
        yield node.entry("_output_memory_type", port, HBM), node.first_value + port
        yield node.number("_tensor_memory_type", descriptor) or HBM, node.first_value + port
    for memory_type, source in zip(node.listed("_input_memory_type", int), node.inputs, strict=False):
        if source:
            yield memory_type, value_of(source)


def memory_links(export: GeFacts) -> dict[int, list[int]]:
    """For each value, those that GE puts into one block with it."""
    tables = export.tables
    inputs, outputs, parameters, results = (
        {(owner, position): value for owner, position, value in tables[name]}
        for name in ("node_input", "node_output", "graph_parameter", "graph_result")
    )
    owners = {graph: node for node, _, graph in tables["subgraph"]}
    pairs = [
        *tables["value_aliases"],
        *((value, following) for value, following, _ in tables["laid_after"]),
        *((value, outputs.get((node, 0))) for node, value in tables["merged_value"]),
        *((inputs[node, slot], outputs[node, port]) for node, port, slot in tables["output_aliases"]),
        *((parameters[g, at], inputs.get((owners[g], slot))) for g, at, slot in tables["parameter_slot"]),
        *((results[g, at], outputs[owners[g], port]) for g, at, port in tables["result_port"]),
        *((results[g, at], parameters[g, carried]) for g, at, carried in tables["result_carried"]),
    ]
    links = defaultdict(list)
    for value, other in pairs:
        if other is not None:
            links[value].append(other)
            links[other].append(value)
    return links


def _is_marked_zero_copy(nodes: Nodes, value: int) -> bool:
    node = nodes.producer(value)
    return bool(attributes(node.proto.output_desc[value - node.first_value]).get("_is_zero_copy_block"))


class Totals:
    """The sizes that a model states for its memories. A dump that was made before GE knew them has zeros."""

    def __init__(self, model: Any) -> None:
        self._model, self._found = model, attributes(model)
        self.whole, self.zero_copy = self._size("memory_size"), self._size("zero_copy_memory_size")
        self.rows: list[list[int]] = self._found.get("sub_memory_info", [])
        if not is_list_of(self.rows, list) or not all(
            is_list_of(row, int) and len(row) >= 3 and min(row) >= 0 for row in self.rows
        ):
            raise InputError("the model's sub_memory_info is not made of rows of type, base and size")
        self.are_stated = bool(self.whole or self.rows)

    def _size(self, name: str) -> int:
        size = self._found.get(name, 0)
        if not isinstance(size, int) or size < 0:
            raise InputError(f"the model has {name} = {size!r}, which is no size")
        return size

    def zero_copy_values(self, export: GeFacts, offsets: Mapping[int, int]) -> set[int]:
        """The inputs and outputs that belong in the zero-copy region, with their aliases.

        One that GE left outside stays there, since some task may be unable to take a new address for it.
        """
        if is_dynamic(export.root):
            return set()
        ends = [value for (value,) in (*export.tables["model_input"], *export.tables["model_output"])]
        if self.are_stated:
            ends = ends if self.zero_copy else []
            outside = [value for value, offset in offsets.items() if offset < self.whole - self.zero_copy]
        else:
            ends, outside = [value for value in ends if _is_marked_zero_copy(export, value)], []
        links = memory_links(export) if ends else {}
        return reachable(links, ends) - reachable(links, outside)

    def export(self, export: GeFacts) -> None:
        # In a model of unknown shape, each static graph is built as a model of its own.
        if is_dynamic(export.root):
            return
        for space, name in _SIZE_ATTRIBUTES.items():
            if self._size(name):
                export.add("space_size", space, self._size(name))
        if not self.are_stated:
            return
        export.add("stated_total", self.whole, self.zero_copy)
        start = max(self.whole - self.zero_copy, 0)
        regions = [row[1:3] for row in self.rows] or [[0, start], [start, self.zero_copy]]
        for position, (base, size) in enumerate(regions, 1):
            export.add("arena_region", position, ZERO_COPY if position == len(regions) else MAIN, base, size)

    def write(self, sizes: Mapping[str, int]) -> None:
        """State the sizes of a new plan, where the model stated those of the old one."""
        for space, name in _SIZE_ATTRIBUTES.items():
            if self._size(name) or (self.are_stated and space in sizes):
                self._attribute(name).i = sizes.get(space, 0)
        if not self.are_stated:
            return
        feature, zero_copy = sizes.get(MAIN, 0), sizes.get(ZERO_COPY, 0)
        self._attribute("memory_size").i = feature + zero_copy
        if self.zero_copy:
            self._attribute("zero_copy_memory_size").i = zero_copy
        if self.rows:
            rows = [[HBM, 0, feature], [HBM, feature, zero_copy]]
            # A fourth number asks for a fixed address. The merged region needs one if any of its parts did.
            if any(row[3:] for row in self.rows):
                rows[0].append(int(any(any(row[3:4]) for row in self.rows[:-1])))
                rows[1].append(0)
            listed = self._attribute("sub_memory_info").list_list_int.list_list_i
            del listed[:]
            for row in rows:
                listed.add(list_i=row)

    def _attribute(self, name: str) -> Any:
        entries = [entry for entry in self._model.attr if entry.key == name]
        return (entries[-1] if entries else self._model.attr.add(key=name)).value
