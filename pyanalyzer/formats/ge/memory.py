"""What a GE model says about memory: aliases, offsets, sizes and workspaces."""

from __future__ import annotations

from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any

from pyanalyzer.dtypes import byte_size
from pyanalyzer.formats.ge.descriptors import field_of, type_of
from pyanalyzer.formats.ge.nodes import Node, is_dynamic, value_of
from pyanalyzer.formats.ge.schema import attributes

if TYPE_CHECKING:
    from pyanalyzer.formats.ge.export import Export

BLOCK_ALIGNMENT = 512
_HBM, _ON_CHIP = 2, (32768, 65536)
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
_MERGES = ("Merge", "StreamMerge")


def export_aliases(export: Export) -> None:
    for node in export.nodes:
        found, id = node.attributes, node.id
        for port in node.ports:
            if (
                (slot := _aliased_slot(node, port)) is not None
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
        if len(node.inputs) > 1 and _joins_inputs(node):
            export.tables["continuous_part"] += [(id, "inputs", value) for value in sources]
        if len(node.ports) > 1 and found.get("_no_padding_continuous_output"):
            export.tables["continuous_part"] += [
                (id, "outputs", node.first_value + port) for port in node.ports
            ]


def _aliased_slot(node: Node, port: int) -> int | None:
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


def _joins_inputs(node: Node) -> bool:
    is_fused = any(
        source and "_output_offset_for_buffer_fusion" in source[0].attributes for source in node.inputs
    )
    return bool(
        node.attributes.get("_no_padding_continuous_input")
        or (node.attributes.get("continuous_input") and is_fused)
    )


def export_plan(export: Export) -> None:
    unpadded = {value for _, _, value in export.tables["continuous_part"]}
    bases = {
        (node, slot): export.nodes[node].first_value + port
        for node, port, slot in export.tables["output_aliases"]
    }
    for node, slot, value in reversed(export.tables["node_input"]):
        if bases.get((node, slot)) in unpadded:
            unpadded.add(value)
    dynamic = {graph: is_dynamic(graph) for graph in (export.root, *export.graphs)}
    for node in export.nodes:
        proto, found = node.proto, node.attributes
        is_apart = node.type in _OWN_MEMORY or found.get("_no_task") or dynamic[node.graph]
        is_apart = is_apart or {"_buffer_pool_id", "_buffer_pool_size"} <= found.keys()
        for port, descriptor in enumerate(proto.output_desc):
            value, offset = node.first_value + port, _at(proto.output_i, port, -1)
            space = _at(
                found.get("_output_memory_type", ()),
                port,
                node.number("_tensor_memory_type", descriptor) or _HBM,
            )
            size = _size(descriptor, padded=value not in unpadded)
            is_elsewhere = is_apart or _is_elsewhere(descriptor, space, offset)
            if is_elsewhere or size <= 0:
                export.add("outside_plan", value)
            elif offset >= 0:
                export.add("placement", value, _space_name(space), offset, size)
            # Before the stage Build, neither sizes nor offsets are filled in.
            if not is_elsewhere and (size > 0 or offset < 0):
                size = size if size > 0 else _size_by_shape(descriptor, padded=value not in unpadded)
                export.add("reservation", value, _space_name(space), size)
        export.tables["idle_node"] += [(node.id,)] * bool(found.get("_no_task"))
        for index, size in enumerate(proto.workspace_bytes):
            offset = _at(proto.workspace, index, -1)
            space = _at(found.get("_workspace_type", ()), index, _HBM)
            if size > 0 and not dynamic[node.graph] and space not in _ON_CHIP:
                value = export.new_value(node, f"workspace{index}")
                export.add("workspace", node.id, value)
                export.add("reservation", value, _space_name(space), size)
                export.tables["placement"] += [(value, _space_name(space), offset, size)] * (offset >= 0)
    for node in export.nodes:
        _export_distances(export, node, "input", list(filter(None, node.inputs)))
        _export_distances(export, node, "output", [(node, port) for port in node.ports])


def _export_distances(export: Export, node: Node, side: str, parts: list[tuple[Node, int]]) -> None:
    is_tight = node.attributes.get(f"_no_padding_continuous_{side}")
    for part, following in pairwise(parts if is_tight or node.attributes.get(f"continuous_{side}") else ()):
        descriptor, is_fused = part[0].proto.output_desc[part[1]], side == "input" and _joins_inputs(node)
        padded = not (is_tight or is_fused)
        distance = max(_size(descriptor, padded=padded), 0) or _size_by_shape(descriptor, padded=padded)
        start, end = (_at(each.proto.output_i, port, -1) for each, port in (part, following))
        if padded:
            distance = -(-distance // BLOCK_ALIGNMENT) * BLOCK_ALIGNMENT
        elif not is_tight and 0 <= start < end:  # buffer fusion chose this distance
            distance = end - start
        export.add("laid_after", value_of(part), value_of(following), distance)


def _at(items: Any, index: int, default: int) -> int:
    return (
        items[index]
        if hasattr(items, "extend") and index < len(items) and isinstance(items[index], int)
        else default
    )


def _space_name(memory_type: int) -> str:
    return "main" if memory_type == _HBM else f"type {memory_type}"


def _size(descriptor: Any, *, padded: bool) -> int:
    size = int(field_of(descriptor, "size"))
    return size if padded else min(_size_by_shape(descriptor, padded=False) or size, size)


def _size_by_shape(descriptor: Any, *, padded: bool) -> int:
    """0 if it is unknown."""
    _, dtype, shape = type_of(descriptor)
    size = 0 if shape is None or None in shape else byte_size(dtype, prod(shape)) or 0  # type: ignore[arg-type]
    return -(-size // 32) * 32 + 32 if padded and size else size


def _is_elsewhere(descriptor: Any, space: int, offset: int) -> bool:
    found = attributes(descriptor)
    is_unused = found.get("_memory_size_calc_type") == 1 or found.get("_is_null_output")
    is_variable = "ref_var_src_var_name" in found or offset >= _FIRST_VARIABLE_ADDRESS
    return bool(is_unused or is_variable or found.get("_tensor_memory_scope") == 2 or space in _ON_CHIP)
