"""What is known about one value."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, prod
from typing import Any

import numpy as np

from pyanalyzer.analyses.shapes.dims import (
    Causes,
    Dim,
    Interval,
    Polynomial,
    Unknown,
    causes_of,
    hull,
    interval,
    most,
)
from pyanalyzer.core.edits import ValueType
from pyanalyzer.util.dtypes import byte_size, integer_range

Array = np.ndarray[Any, Any]
SEQUENCE = "sequence"


@dataclass(frozen=True, eq=False)
class TensorInfo:
    """The type of a value, and as much of its content as is known.

    An empty `dtype` and a `shape` of None are unknown. For a container, they describe its elements.
    """

    dtype: str = ""
    shape: tuple[Dim, ...] | None = None
    content: Array | None = None
    """The elements. The array has the dtype object if some are symbolic."""
    limits: Interval | None = None
    """The lowest and the highest element, where the content is not known."""
    containers: tuple[str, ...] = ()
    """What holds the tensors, from the outside in: "sequence", "optional" or "map"."""
    items: tuple[TensorInfo, ...] | None = None
    """The tensors of a sequence."""
    type_causes: Causes = frozenset()
    """Why the type, the rank or a container's size is unknown."""
    pending: Causes = frozenset()
    """What keeps `content` from being computed, where that is all that does."""
    byte_limit: int | None = None
    """The most bytes, where runtimes give the value different shapes."""

    def key(self) -> Hashable:
        """Return something hashable that is equal for two infos that say the same."""
        content: Hashable = None
        if self.content is not None:
            content = tuple(self.content.flat) if self.is_symbolic else self.content.tobytes()
        return self.dtype, self.shape, content, self.limits, self.containers, self.items, self.type_causes

    @cached_property
    def causes(self) -> Causes:
        """Why the shape is not fully known."""
        if self.items is not None:
            return frozenset().union(*(item.causes for item in self.items))
        return self.type_causes | causes_of(self.shape or ())

    @cached_property
    def content_causes(self) -> Causes:
        """Why the content is not fully known, where sizes for the symbols would settle it."""
        if self.content is not None and self.is_symbolic:
            return causes_of(self.content.flat)
        return self.pending

    @property
    def is_symbolic(self) -> bool:
        """Whether some entries of `content` are symbolic dims."""
        return self.content is not None and self.content.dtype == object

    @cached_property
    def size(self) -> int | None:
        """The number of elements, if that is a plain number."""
        if self.shape is None or self.containers or not all(isinstance(dim, int) for dim in self.shape):
            return None
        return prod(self.shape)  # type: ignore[return-value]

    @cached_property
    def bytes(self) -> int | None:
        """The number of bytes, if that is a plain number."""
        return None if self.size is None else byte_size(self.dtype, self.size)

    @property
    def most_elements(self) -> float:
        """An upper bound on the number of elements, which may be infinite."""
        if self.shape is None or self.containers:
            return inf
        highs = [max(most(dim), 0) for dim in self.shape]
        return prod(highs) if all(highs) else 0

    @cached_property
    def most_bytes(self) -> int | None:
        """An upper bound on the number of bytes, if there is one."""
        if self.byte_limit is not None:
            return self.byte_limit
        if self.items is not None:
            sizes = [item.most_bytes for item in self.items]
            return None if None in sizes else sum(filter(None, sizes))
        return None if self.most_elements == inf else byte_size(self.dtype, int(self.most_elements))

    @property
    def range(self) -> Interval:
        """The interval in which every element of an integer tensor lies."""
        dtype_range = integer_range(self.dtype)
        if dtype_range and self.content is not None and self.content.size:
            if self.is_symbolic:
                return hull(map(interval, self.content.flat))
            return int(self.content.min()), int(self.content.max())
        if self.limits:
            return self.limits
        # The ends of a wide type would pass for a bound, though no tensor of that size could exist.
        if dtype_range and dtype_range[1] < 2**16:
            return dtype_range
        return -inf, inf

    @cached_property
    def value_type(self) -> ValueType:
        """The type as a model would declare it. A size that its own names cannot spell is None."""
        shape = None if self.shape is None else tuple(map(_spell_dim, self.shape))
        return ValueType(self.containers, self.dtype, shape)

    @property
    def type_name(self) -> str:
        """The dtype inside its containers, as in sequence<float32>."""
        name, _ = self.value_type.texts()
        return name

    def entries(self) -> list[Any] | None:
        """List the elements as Python numbers or dims, or return None if they are not known."""
        return None if self.content is None else list(self.content.ravel().tolist())

    def without_content(self) -> TensorInfo:
        """Return the type alone, with nothing about the elements."""
        return replace(self, content=None, limits=None, pending=frozenset())

    def __repr__(self) -> str:
        dtype, shape = self.value_type.texts()
        return dtype if shape is None else f"{dtype}[{shape}]"


def _spell_dim(dim: Dim | str) -> int | str | None:
    if isinstance(dim, Polynomial):
        return repr(dim) if all(symbol.name for symbol in dim.symbols) else None
    return None if isinstance(dim, Unknown) else dim


def array_of(entries: Sequence[Any], dtype: str, shape: Sequence[Any]) -> Array:
    """Build the content of a tensor. It has the dtype object if an entry is symbolic."""
    is_plain = all(isinstance(entry, int | float) for entry in entries)
    return np.array(entries, dtype if is_plain else object).reshape(shape)


def common(infos: Sequence[TensorInfo]) -> TensorInfo:
    """Return what holds of each of `infos`."""
    first = infos[0]
    if all(info is first for info in infos):
        return first
    type_causes = frozenset().union(*(info.type_causes for info in infos))
    if any((info.dtype, info.containers) != (first.dtype, first.containers) for info in infos):
        return TensorInfo(type_causes=type_causes)
    items = first.items if all(info.items == first.items for info in infos) else None
    shape = _common_shape([info.shape for info in infos if info.items != ()])  # an empty sequence fits any
    limits = None
    if integer_range(first.dtype) and not first.containers:
        limits = hull(info.range for info in infos)
    return TensorInfo(
        first.dtype, shape, limits=limits, containers=first.containers, items=items, type_causes=type_causes
    )


def _common_shape(shapes: Sequence[tuple[Dim, ...] | None]) -> tuple[Dim, ...] | None:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len(set(map(len, known))) != 1:
        return None
    return tuple(
        dims[0] if len(set(dims)) == 1 else Unknown(*hull(map(interval, dims)))
        for dims in zip(*known, strict=True)
    )


def with_unknown_sizes(info: TensorInfo) -> TensorInfo:
    """Return `info` with its rank, but none of its sizes."""
    return replace(info, shape=info.shape and tuple(Unknown() for _ in info.shape))


def with_range(info: TensorInfo, limits: Interval | None) -> TensorInfo:
    """Return `info` with a range, unless its dtype may not hold all of that, so that numbers would wrap."""
    dtype_range = integer_range(info.dtype)
    if limits is None or dtype_range is None or info.content is not None or info.containers:
        return info
    (low, high), (dtype_low, dtype_high) = limits, dtype_range
    # In a wide type, an open end stands for numbers that are not known, and not for ones that wrap.
    is_wide = dtype_high >= 2**31 - 1
    low_fits = low >= dtype_low or (is_wide and dtype_low < 0 and low == -inf)
    high_fits = high <= dtype_high or (is_wide and high == inf)
    if low_fits and high_fits and low <= high:
        return replace(info, limits=(low, high))
    return info


def sequence_of(items: Sequence[TensorInfo], dtype: str) -> TensorInfo:
    """Describe a sequence whose tensors are known one by one."""
    shape = common(items).shape if items else None
    return TensorInfo(dtype, shape, containers=(SEQUENCE,), items=tuple(items))
