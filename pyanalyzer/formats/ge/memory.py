"""Transcribe what a GE model says about memory: aliases, offsets, sizes and workspaces."""

from __future__ import annotations

from typing import Any

from pyanalyzer.formats.ge import spaces
from pyanalyzer.formats.ge.continuous import add_continuous_blocks
from pyanalyzer.formats.ge.descriptors import field_of, size_of
from pyanalyzer.formats.ge.fact_tables import FactTables
from pyanalyzer.formats.ge.nodes import Node, is_dynamic, value_of
from pyanalyzer.formats.ge.schema import attributes

_FIRST_VARIABLE_ADDRESS = 30 << 30
_OWN_MEMORY = (
    "Variable",
    "VariableV2",
    "RefData",
    "Const",
    "Constant",
    "ConstPlaceHolder",
    "FileConstant",
    "MemSet",
)
_MERGES = ("Merge", "RefMerge", "StreamMerge")
_SIZE_ALWAYS_EMPTY = 1
"""The `_memory_size_calc_type` of an output that gets no memory."""
_TENSOR_SCOPE_OUTSIDE_PLAN = 2
"""The `_tensor_memory_scope` of an output that GE's planner skips."""


def add_aliases(facts: FactTables) -> None:
    """Add which outputs are the memory of other values, and which inputs are written."""
    for node in facts.nodes:
        for port in node.ports:
            _add_port_aliases(facts, node, port)
        if node.type == "RefData" and node.graph.owner and node.ports:
            # An inner RefData is tied to its parameter by a control edge from that parameter's Data.
            data = [each for each in node.controls if "_parent_node_index" in each.attributes and each.ports]
            if data:
                facts.add("value_aliases", node.first_value, data[0].first_value)
        if node.type in _MERGES:
            facts.tables["merged_value"] += [(node.id, value) for value in _merged_values(node)]


def _add_port_aliases(facts: FactTables, node: Node, port: int) -> None:
    slot = aliased_slot(node, port)
    if slot is not None and slot < len(node.inputs) and node.inputs[slot]:
        facts.add("output_aliases", node.id, port, slot)
        if node.attributes.get("reference"):
            facts.add("node_writes", node.id, slot)
    variable_name = attributes(node.proto.output_desc[port]).get("ref_var_src_var_name")
    variable = node.graph.nodes.get(str(variable_name))
    if variable and variable.type == "RefData" and variable.id < node.id and variable.ports:
        facts.add("value_aliases", node.first_value + port, variable.first_value)


def _merged_values(merge: Node) -> list[int]:
    """List the values that a merge may pass on. GE cuts a loop's back edge, and names it in an attribute."""
    values = [value_of(source) for source in merge.inputs if source]
    next_iteration = merge.graph.nodes.get(str(merge.attributes.get("_next_iteration_node")))
    if next_iteration and next_iteration.ports and not all(merge.inputs):
        values.append(next_iteration.first_value)
    return values


def aliased_slot(node: Node, port: int) -> int | None:
    """Return the slot whose memory a port refers to, if any."""
    if node.type == "NetOutput" or (node.type == "Reshape" and port == 0):
        return port
    stated = node.attributes
    if stated.get("reference"):  # an output is then the input that has the same name
        ports = _indices_by_name(node, "output")
        slots = _indices_by_name(node, "input")
        for name, index in ports.items():
            if index == port and name in slots:
                return slots[name]
    descriptor = node.proto.output_desc[port]
    if field_of(descriptor, "reuse_input"):
        return max(int(field_of(descriptor, "reuse_input_index")), 0)
    is_continuous = stated.get("_no_padding_continuous_input") or stated.get("_no_padding_continuous_output")
    return 0 if stated.get("_output_reuse_input") and is_continuous else None


def _indices_by_name(node: Node, side: str) -> dict[str, int]:
    names = node.listed(f"_{side}_name_key", str)
    indices = node.listed(f"_{side}_name_value", int)
    return {name: index for name, index in zip(names, indices, strict=False) if name}


def add_plan(facts: FactTables, model: Any) -> None:
    """Add the offsets that the model has, and the memory that a new plan must give."""
    spans = add_continuous_blocks(facts)
    special_spaces = spaces.special_spaces(facts)
    unpadded = _unpadded_values(facts)
    dynamic_graphs = {graph for graph in (facts.root, *facts.graphs) if is_dynamic(graph)}
    nodes_with_blocks = {node for node, _, _ in facts.tables["continuous_part"]}
    reservations: dict[int, tuple[str, int]] = {}
    offsets: dict[int, int] = {}
    for node in facts.nodes:
        if node.attributes.get("_no_task"):
            facts.add("idle_node", node.id)
        is_static = node.graph not in dynamic_graphs
        is_planned = is_static and not _has_own_memory(node, has_block=node.id in nodes_with_blocks)
        for port, descriptor in enumerate(node.proto.output_desc):
            value = node.first_value + port
            space = special_spaces.get(value, spaces.MAIN)
            memory_type = spaces.stated_type(node, port)
            offset = _offset_within(space, offset_at(node.proto.output_i, port))
            size = max(size_of(descriptor, padded=value not in unpadded), spans.get(value, 0))
            if (
                not is_planned
                or _is_outside_arena(descriptor, memory_type, offset)
                or (offset >= 0 and not size)
            ):
                facts.add("outside_plan", value)
                continue
            reservations[value] = space, size
            if field_of(descriptor, "size") <= 0:  # as before the stage Build
                facts.add("unsized_value", value)
            if memory_type != spaces.HBM:
                facts.add("stated_memory_type", value, memory_type)
            if offset >= 0:
                offsets[value] = offset
                facts.add("placement", value, space, offset, size)
        if is_static:
            _add_workspaces(facts, node)
            _add_shifted_reads(facts, node)
            _add_planning_obstacles(facts, node)
    totals = spaces.Totals(model)
    totals.add_facts(facts)
    _add_reservations(facts, reservations, zero_copy=totals.zero_copy_values(facts, offsets))


def _offset_within(space: str, address: int) -> int:
    """Turn the number that GE writes for a port into a distance from the start of its memory."""
    first = spaces.FIRST_OFFSETS.get(space, 0)
    return address - first if address >= first else address


def _add_reservations(
    facts: FactTables, reservations: dict[int, tuple[str, int]], zero_copy: set[int]
) -> None:
    if zero_copy:
        facts.add("space_within", spaces.ZERO_COPY, spaces.MAIN)
    for value, (space, size) in reservations.items():
        is_zero_copy = space == spaces.MAIN and value in zero_copy
        facts.add("reservation", value, spaces.ZERO_COPY if is_zero_copy else space, size)


def offset_at(offsets: Any, index: int) -> int:
    """Return an entry of `output_i`, `input_i` or `workspace`; it is negative if there is none."""
    return int(offsets[index]) if index < len(offsets) else -1


def input_positions(node: Node) -> dict[int, int]:
    """Find each slot's position in `input_i`. Unconnected slots count only if it has room for all."""
    has_all = len(node.proto.input_i) >= len(node.inputs)
    slots = [slot for slot, source in enumerate(node.inputs) if source or has_all]
    return {slot: position for position, slot in enumerate(slots)}


def _unpadded_values(facts: FactTables) -> set[int]:
    """Find the parts of blocks that have no padding, and the values that they are aliases of."""
    unpadded = {value for _, _, value in facts.tables["continuous_part"]}
    alias_of_slot = {
        (node, slot): facts.nodes[node].first_value + port
        for node, port, slot in facts.tables["output_aliases"]
    }
    for node, slot, value in reversed(facts.tables["node_input"]):
        if alias_of_slot.get((node, slot)) in unpadded:
            unpadded.add(value)
    return unpadded


def _has_own_memory(node: Node, has_block: bool) -> bool:
    """Say whether the outputs of a node need no place in the arena."""
    stated = node.attributes
    # A concat or a split with no task writes nothing, but its offsets must fit those of its parts.
    is_idle = bool(stated.get("_no_task")) and not (has_block and stated.get("_output_reuse_input"))
    is_in_pool = "_buffer_pool_id" in stated and "_buffer_pool_size" in stated
    return is_idle or is_in_pool or node.type in _OWN_MEMORY


def _is_outside_arena(descriptor: Any, memory_type: int, offset: int) -> bool:
    """Say whether one output is unused, a variable, on the chip, or otherwise skipped by GE's planner."""
    stated = attributes(descriptor)
    is_unused = stated.get("_memory_size_calc_type") == _SIZE_ALWAYS_EMPTY or stated.get("_is_null_output")
    is_variable = "ref_var_src_var_name" in stated or offset >= _FIRST_VARIABLE_ADDRESS
    is_skipped = stated.get("_tensor_memory_scope") == _TENSOR_SCOPE_OUTSIDE_PLAN
    return bool(is_unused or is_variable or is_skipped or memory_type in spaces.ON_CHIP)


def _add_workspaces(facts: FactTables, node: Node) -> None:
    for index, size in enumerate(node.proto.workspace_bytes):
        space = spaces.workspace_space(node, index)
        if size <= 0 or space is None:
            continue
        value = facts.new_value(node, f"workspace{index}")
        facts.add("workspace", node.id, value)
        facts.add("reservation", value, space, size)
        if (offset := offset_at(node.proto.workspace, index)) >= 0:
            facts.add("placement", value, space, offset, size)
        if space == spaces.SESSION or not node.entry("workspace_reuse_flag", index, default=1):
            facts.add("never_reused", value)


def _add_shifted_reads(facts: FactTables, node: Node) -> None:
    """Add each input that the node reads at another offset than its producer writes."""
    if not node.proto.input_i:
        return
    for slot, position in input_positions(node).items():
        source = node.inputs[slot]
        if not source or node.entry("_input_memory_type", slot, default=spaces.HBM) in spaces.ON_CHIP:
            continue
        producer, port = source
        read_at = offset_at(node.proto.input_i, position)
        written_at = offset_at(producer.proto.output_i, port)
        if read_at >= 0 and written_at >= 0 and read_at != written_at:
            facts.add("shifted_read", node.id, value_of(source), read_at, written_at)


def _add_planning_obstacles(facts: FactTables, node: Node) -> None:
    """Add the attributes that tie memory to offsets in ways that a new plan would not keep."""
    if node.attributes.get("_custom_input_output_offset") and node.attributes.get("_output_reuse_input"):
        facts.add("unplannable_node", node.id, "has an output at a custom offset within its input")
    if any(entry.key == "_tensor_desc_mem_offset" for each in node.proto.output_desc for entry in each.attr):
        facts.add("unplannable_node", node.id, "keeps the descriptor of an output in the arena")
