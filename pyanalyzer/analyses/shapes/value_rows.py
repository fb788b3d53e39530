"""The relations that describe one value at a time. Each function gives the rows without the value."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from pyanalyzer.analyses.shapes.dims import Dim, most
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.datalog.syntax import MOST_BYTES, Row

_MOST_ELEMENTS = 16


def axes_of(info: TensorInfo) -> list[tuple[int, Dim]]:
    """List each axis of a tensor with its size. A container has none."""
    return [] if info.containers else list(enumerate(info.shape or ()))


def _dtype(info: TensorInfo) -> list[Row]:
    return [(info.type_name,)] if info.dtype else []


def _shape(info: TensorInfo) -> list[Row]:
    if info.shape is None or info.containers:
        return []
    _, shape = info.value_type.texts()
    return [(shape,)]


def _rank(info: TensorInfo) -> list[Row]:
    if info.shape is None or info.containers:
        return []
    return [(len(info.shape),)]


def _fixed_dims(info: TensorInfo) -> list[Row]:
    return [(axis, dim) for axis, dim in axes_of(info) if isinstance(dim, int)]


def _dim_bounds(info: TensorInfo) -> list[Row]:
    highs = [(axis, most(dim)) for axis, dim in axes_of(info) if not isinstance(dim, int)]
    return [(axis, int(high)) for axis, high in highs if high <= MOST_BYTES]


def _bytes(info: TensorInfo) -> list[Row]:
    return [] if info.bytes is None else [(info.bytes,)]


def _most_bytes(info: TensorInfo) -> list[Row]:
    if info.most_bytes is None or info.most_bytes > MOST_BYTES:
        return []
    return [(info.most_bytes,)]


def _range(info: TensorInfo) -> list[Row]:
    low, high = info.range
    if info.containers or info.dtype == "bool" or not -MOST_BYTES <= low <= high <= MOST_BYTES:
        return []
    return [(int(low), int(high))]


def _content(info: TensorInfo) -> list[Row]:
    if info.content is None or info.is_symbolic or info.content.size > _MOST_ELEMENTS:
        return []
    content = info.content.astype(int) if info.dtype == "bool" else info.content
    return [(",".join(map(str, content.flat)),)]


VALUE_ROWS: Mapping[str, Callable[[TensorInfo], list[Row]]] = {
    "value_dtype": _dtype,
    "value_shape": _shape,
    "value_rank": _rank,
    "value_dim": _fixed_dims,
    "value_dim_bound": _dim_bounds,
    "value_bytes": _bytes,
    "value_most_bytes": _most_bytes,
    "value_range": _range,
    "value_content": _content,
}
