"""The formats that operators fix. logic/formats.dl spreads them."""

from __future__ import annotations

from collections.abc import Callable

from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.formats.onnx.shapes.groups import WINDOWED
from pyanalyzer.formats.onnx.shapes.symbolic import shape_at

Formats = dict[str, list[str]] | None
_SPATIAL = {3: "W", 4: "HW", 5: "DHW"}
_CHANNELS_FIRST = """BatchNormalization ConvTranspose DeformConv DepthToSpace GlobalAveragePool GlobalLpPool
    GlobalMaxPool GridSample GroupNormalization InstanceNormalization LRN MaxUnpool RoiAlign SpaceToDepth
    com.microsoft.FusedConv"""
_CHANNELS_LAST = "com.microsoft.NhwcConv com.microsoft.NhwcFusedConv com.microsoft.NhwcMaxPool"
_BY_ATTRIBUTE = (
    "com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool com.microsoft.QLinearConv"
)


def _fixed(node: NodeView) -> Formats:
    spatial = _SPATIAL.get(len(shape_at(node, 0) or ()))
    is_last = node.op in _CHANNELS_LAST.split() or node.attributes.get("channels_last")
    format = spatial and (f"N{spatial}C" if is_last else f"NC{spatial}")
    return {"inputs": [format], "outputs": [format]} if format else None


FORMATS: dict[str, Callable[[NodeView], Formats]] = dict.fromkeys(
    [*WINDOWED, *f"{_CHANNELS_FIRST} {_CHANNELS_LAST} {_BY_ATTRIBUTE}".split()], _fixed
)
