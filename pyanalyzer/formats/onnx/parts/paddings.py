"""Give the copy of a node the padding of one stripe."""

from __future__ import annotations

from onnx import helper

from pyanalyzer.core.parts import RunNode
from pyanalyzer.formats.onnx.bodies import text
from pyanalyzer.formats.onnx.parts.node_list import ModelAdditions
from pyanalyzer.formats.onnx.protos import NodeProto
from pyanalyzer.formats.onnx.windows import WINDOWED, axis_windows, weight_slot
from pyanalyzer.formats.protobuf import remove_items

_FIRST_SPATIAL_AXIS = 2


def set_paddings(node: NodeProto, step: RunNode, additions: ModelAdditions) -> None:
    """Edit `node`, which is a copy for `step`. Only an operator with a window has padding of its own."""
    if node.op_type == "Pad":
        _set_pads_of_pad(node, step, additions)
    elif node.op_type in WINDOWED:
        _set_pads_of_window(node, step)


def _set_pads_of_pad(node: NodeProto, step: RunNode, additions: ModelAdditions) -> None:
    attribute = next((each for each in node.attribute if each.name == "pads"), None)
    operand = None if attribute else step.inputs[1]
    pads = list(attribute.ints if attribute else (operand and operand.entries) or ())
    for axis, before, after in step.paddings:
        pads[axis], pads[axis + len(pads) // 2] = before, after
    if attribute:
        attribute.ints[:] = pads
    else:
        node.input[1] = additions.integers(pads)


def _set_pads_of_window(node: NodeProto, step: RunNode) -> None:
    attributes = {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        attributes[attribute.name] = text(value) if isinstance(value, bytes) else value
    slot = weight_slot(node.op_type)
    weights = step.reads[slot].shape if slot < len(step.reads) else None
    windows = axis_windows(node.op_type, attributes, weights, step.traits.input_shape)
    assert windows, "a node with no windows has no parts along its spatial axes"
    before, after = [each.pad_before for each in windows], [each.pad_after for each in windows]
    for padding in step.paddings:
        axis = padding.axis - _FIRST_SPATIAL_AXIS
        # With ceil_mode, the last window may reach past the padding, which must not count as more of it.
        before[axis], after[axis] = padding.before, min(padding.after, after[axis])
    replaced = {index for index, each in enumerate(node.attribute) if each.name in ("auto_pad", "pads")}
    remove_items(node.attribute, replaced)
    node.attribute.append(helper.make_attribute("pads", [*before, *after]))
