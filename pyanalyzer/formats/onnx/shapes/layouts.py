"""The layouts, such as NCHW, that operators fix. The rules spread them, as `value_format`."""

from __future__ import annotations

from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.formats.onnx.shapes.operands import shape_at
from pyanalyzer.formats.onnx.windows import WINDOWED

_SPATIAL_AXES_BY_RANK = {3: "W", 4: "HW", 5: "DHW"}
_CHANNELS_FIRST = WINDOWED | {
    "BatchNormalization", "ConvTranspose", "DeformConv", "DepthToSpace", "GlobalAveragePool", "GlobalLpPool",
    "GlobalMaxPool", "GridSample", "GroupNormalization", "InstanceNormalization", "LRN", "MaxUnpool",
    "RoiAlign", "SpaceToDepth", "com.microsoft.FusedConv",
}  # fmt: skip
_CHANNELS_LAST = {"com.microsoft.NhwcConv", "com.microsoft.NhwcFusedConv", "com.microsoft.NhwcMaxPool"}
_CHOSEN_BY_ATTRIBUTE = {
    "com.microsoft.QLinearAveragePool",
    "com.microsoft.QLinearConv",
    "com.microsoft.QLinearGlobalAveragePool",
}
OPERATORS = _CHANNELS_FIRST | _CHANNELS_LAST | _CHOSEN_BY_ATTRIBUTE
"""The operators that fix a layout."""


def fixed_layouts(node: NodeView) -> dict[str, list[str]] | None:
    """Return the layout of the first input and the first output, if their rank has one."""
    spatial = _SPATIAL_AXES_BY_RANK.get(len(shape_at(node, 0) or ()))
    if spatial is None:
        return None
    is_channels_last = node.op in _CHANNELS_LAST or node.attributes.get("channels_last")
    layout = f"N{spatial}C" if is_channels_last else f"NC{spatial}"
    return {"inputs": [layout], "outputs": [layout]}
