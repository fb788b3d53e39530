"""What a GE model says about memory: aliases, offsets, sizes and workspaces."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyanalyzer.formats.ge import spaces
from pyanalyzer.formats.ge.continuous import export_blocks
from pyanalyzer.formats.ge.descriptors import field_of, size_of
from pyanalyzer.formats.ge.nodes import Node, is_dynamic, value_of
from pyanalyzer.formats.ge.schema import attributes

if TYPE_CHECKING:
    from pyanalyzer.formats.ge.facts import GeFacts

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


def export_aliases(export: GeFacts) -> None:
    for node in export.nodes:
        found, id = node.attributes, node.id
        for port in node.ports:
            if (
                (slot := aliased_slot(node, port)) is not None
                and slot < len(node.inputs)
                and node.inputs[slot]
            ):
                export.add("output_aliases", id, port, slot)
                if found.get("reference"):
                    export.add("node_writes", id, slot)
            source = node.graph.nodes.get(
                str(attributes(node.proto.output_desc[port]).get("ref_var_src_var_name"))
            )
            if source and source.type == "RefData" and source.id < id and source.ports:
                export.add("value_aliases", node.first_value + port, source.first_value)
        inner = [each for each in node.controls if "_parent_node_index" in each.attributes and each.ports]
        if node.type == "RefData" and node.graph.owner and inner and node.ports:
            export.add("value_aliases", node.first_value, inner[0].first_value)
        sources = [value_of(source) for source in node.inputs if source]
        if node.type in _MERGES:
            later = node.graph.nodes.get(str(found.get("_next_iteration_node")))
            sources += [later.first_value] if later and later.ports and not all(node.inputs) else []
            export.tables["merged_value"] += [(id, value) for value in sources]


def aliased_slot(node: Node, port: int) -> int | None:
    """The slot whose memory a port refers to, if any."""
    found, descriptor = node.attributes, node.proto.output_desc[port]
    if node.type == "NetOutput" or (node.type == "Reshape" and not port):
        return port
    if found.get("reference"):
        names = [_indices(node, side) for side in ("output", "input")]
        if slots := [
            names[1][name] for name, index in names[0].items() if index == port and name in names[1]
        ]:
            return slots[0]
    if field_of(descriptor, "reuse_input"):
        return max(int(field_of(descriptor, "reuse_input_index")), 0)
    is_continuous = found.get("_no_padding_continuous_input") or found.get("_no_padding_continuous_output")
    return 0 if found.get("_output_reuse_input") and is_continuous else None


def _indices(node: Node, side: str) -> dict[str, int]:
    keys, values = node.listed(f"_{side}_name_key", str), node.listed(f"_{side}_name_value", int)
    return {name: index for name, index in zip(keys, values, strict=False) if name}


def export_plan(export: GeFacts, model: Any) -> None:
    """The offsets that the model has, and the memory that a new plan must give."""
    spans = export_blocks(export)
    special, unpadded = spaces.special_spaces(export), _unpadded_values(export)
    dynamic = {graph: is_dynamic(graph) for graph in (export.root, *export.graphs)}
    block_ends = {node for node, _, _ in export.tables["continuous_part"]}
    needs: dict[int, tuple[str, int]] = {}
    offsets: dict[int, int] = {}
    for node in export.nodes:
        if node.attributes.get("_no_task"):
            export.add("idle_node", node.id)
        is_apart = dynamic[node.graph] or _has_own_memory(node, node.id in block_ends)
        for port, descriptor in enumerate(node.proto.output_desc):
            value = node.first_value + port
            space, stated_type = special.get(value, spaces.MAIN), spaces.stated_type(node, port)
            offset = offset_at(node.proto.output_i, port)
            if offset >= spaces.FIRST_OFFSETS.get(space, 0):
                offset -= spaces.FIRST_OFFSETS.get(space, 0)
            size = max(size_of(descriptor, padded=value not in unpadded), spans.get(value, 0))
            if is_apart or _is_elsewhere(descriptor, stated_type, offset) or (offset >= 0 and not size):
                export.add("outside_plan", value)
                continue
            needs[value] = space, size
            if field_of(descriptor, "size") <= 0:  # as before the stage Build
                export.add("unsized_value", value)
            if stated_type != spaces.HBM:
                export.add("stated_memory_type", value, stated_type)
            if offset >= 0:
                offsets[value] = offset
                export.add("placement", value, space, offset, size)
        if not dynamic[node.graph]:
            _export_workspaces(export, node)
            _export_reads(export, node)
            _export_obstacles(export, node)
    totals = spaces.Totals(model)
    totals.export(export)
    zero_copy = totals.zero_copy_values(export, offsets)
    if zero_copy:
        export.add("space_within", spaces.ZERO_COPY, spaces.MAIN)
    for value, (space, size) in needs.items():
        is_zero_copy = space == spaces.MAIN and value in zero_copy
        export.add("reservation", value, spaces.ZERO_COPY if is_zero_copy else space, size)


def offset_at(offsets: Any, index: int) -> int:
    """An entry of `output_i`, `input_i` or `workspace`; negative if there is none."""
    return int(offsets[index]) if index < len(offsets) else -1


def input_positions(node: Node) -> dict[int, int]:
    """Where each slot stands in `input_i`. Unconnected slots count only if it is long enough for all."""
    has_all = len(node.proto.input_i) >= len(node.inputs)
    slots = [slot for slot, source in enumerate(node.inputs) if source or has_all]
    return {slot: position for position, slot in enumerate(slots)}


def _unpadded_values(export: GeFacts) -> set[int]:
    """The parts of blocks with no padding, and what they are aliases of."""
    unpadded = {value for _, _, value in export.tables["continuous_part"]}
    bases = {
        (node, slot): export.nodes[node].first_value + port
        for node, port, slot in export.tables["output_aliases"]
    }
    for node, slot, value in reversed(export.tables["node_input"]):
        if bases.get((node, slot)) in unpadded:
            unpadded.add(value)
    return unpadded


def _has_own_memory(node: Node, has_block: bool) -> bool:
    found = node.attributes
    # A concat or a split with no task writes nothing, but its offsets must fit those of its parts.
    is_idle = bool(found.get("_no_task")) and not (has_block and found.get("_output_reuse_input"))
    return is_idle or node.type in _OWN_MEMORY or {"_buffer_pool_id", "_buffer_pool_size"} <= found.keys()


def _is_elsewhere(descriptor: Any, memory_type: int, offset: int) -> bool:
    found = attributes(descriptor)
    is_unused = found.get("_memory_size_calc_type") == 1 or found.get("_is_null_output")
    is_variable = "ref_var_src_var_name" in found or offset >= _FIRST_VARIABLE_ADDRESS
    is_on_chip = memory_type in spaces.ON_CHIP
    return bool(is_unused or is_variable or is_on_chip or found.get("_tensor_memory_scope") == 2)


def _export_workspaces(export: GeFacts, node: Node) -> None:
    for index, size in enumerate(node.proto.workspace_bytes):
        space = spaces.workspace_space(node, index)
        if size <= 0 or space is None:
            continue
        value = export.new_value(node, f"workspace{index}")
        export.add("workspace", node.id, value)
        export.add("reservation", value, space, size)
        if (offset := offset_at(node.proto.workspace, index)) >= 0:
            export.add("placement", value, space, offset, size)
        if space == spaces.SESSION or not node.entry("workspace_reuse_flag", index, 1):
            export.add("never_reused", value)


def _export_reads(export: GeFacts, node: Node) -> None:
    if not node.proto.input_i:
        return
    for slot, position in input_positions(node).items():
        source = node.inputs[slot]
        if source and node.entry("_input_memory_type", slot, spaces.HBM) not in spaces.ON_CHIP:
            read, written = (
                offset_at(node.proto.input_i, position),
                offset_at(source[0].proto.output_i, source[1]),
            )
            if min(read, written) >= 0 and read != written:
                export.add("shifted_read", node.id, value_of(source), read, written)


def _export_obstacles(export: GeFacts, node: Node) -> None:
    """Attributes that tie memory to offsets in ways that a new plan would not keep."""
    if node.attributes.get("_custom_input_output_offset") and node.attributes.get("_output_reuse_input"):
        export.add("unplannable_node", node.id, "has an output at a custom offset within its input")
    if any(entry.key == "_tensor_desc_mem_offset" for each in node.proto.output_desc for entry in each.attr):
        export.add("unplannable_node", node.id, "keeps the descriptor of an output in the arena")
