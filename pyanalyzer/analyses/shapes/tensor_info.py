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
    """An empty `dtype` and a `shape` of None are unknown. For a container, they describe its elements."""

    dtype: str = ""
    shape: tuple[Dim, ...] | None = None
    content: Array | None = None
    """Of dtype object where some entries are symbolic."""
    limits: Interval | None = None
    containers: tuple[str, ...] = ()
    """From the outside in: "sequence", "optional" or "map"."""
    items: tuple[TensorInfo, ...] | None = None
    """The tensors of a sequence."""
    blame: Causes = frozenset()
    """Why the type, the rank or a container's size is unknown."""
    pending: Causes = frozenset()
    """What keeps `content` from being computed, where that is all that does."""
    byte_limit: int | None = None
    """The most bytes, where runtimes give the value different shapes."""

    def key(self) -> Hashable:
        content = self.content
        held = (
            None if content is None else tuple(content.flat) if content.dtype == object else content.tobytes()
        )
        return self.dtype, self.shape, held, self.limits, self.containers, self.items, self.blame

    @cached_property
    def causes(self) -> Causes:
        """Why the shape is not fully known."""
        if self.items is not None:
            return frozenset().union(*(item.causes for item in self.items))
        return self.blame | causes_of(self.shape or ())

    @cached_property
    def content_causes(self) -> Causes:
        return causes_of(self.content.flat) if self.content is not None and self.is_symbolic else self.pending

    @property
    def is_symbolic(self) -> bool:
        return self.content is not None and self.content.dtype == object

    @cached_property
    def size(self) -> int | None:
        """The number of elements."""
        if self.shape is None or self.containers or not all(isinstance(dim, int) for dim in self.shape):
            return None
        return prod(self.shape)  # type: ignore[return-value]

    @cached_property
    def bytes(self) -> int | None:
        return None if self.size is None else byte_size(self.dtype, self.size)

    @property
    def most_elements(self) -> float:
        if self.shape is None or self.containers:
            return inf
        highs = [max(most(dim), 0) for dim in self.shape]
        return prod(highs) if all(highs) else 0

    @cached_property
    def most_bytes(self) -> int | None:
        if self.byte_limit is not None:
            return self.byte_limit
        if self.items is not None:
            sizes = [item.most_bytes for item in self.items]
            return None if None in sizes else sum(filter(None, sizes))
        return None if self.most_elements == inf else byte_size(self.dtype, int(self.most_elements))

    @property
    def range(self) -> Interval:
        """Every element of an integer tensor lies in this."""
        whole = integer_range(self.dtype)
        if whole and self.content is not None and self.content.size:
            if self.is_symbolic:
                return hull(map(interval, self.content.flat))
            return int(self.content.min()), int(self.content.max())
        return self.limits or (whole if whole and whole[1] < 2**16 else (-inf, inf))

    @cached_property
    def value_type(self) -> ValueType:
        """A size that the model's own names cannot spell is None here."""
        return ValueType(
            self.containers, self.dtype, None if self.shape is None else tuple(map(_spelled, self.shape))
        )

    @property
    def type_name(self) -> str:
        return self.value_type.texts()[0]

    def entries(self) -> list[Any] | None:
        """The elements as Python numbers or dims."""
        return None if self.content is None else list(self.content.ravel().tolist())

    def without_content(self) -> TensorInfo:
        return replace(self, content=None, limits=None, pending=frozenset())

    def __repr__(self) -> str:
        dtype, shape = self.value_type.texts()
        return dtype if shape is None else f"{dtype}[{shape}]"


def _spelled(dim: Dim | str) -> int | str | None:
    if isinstance(dim, Polynomial):
        return repr(dim) if all(symbol.name for symbol in dim.symbols) else None
    return None if isinstance(dim, Unknown) else dim


def array_of(entries: Sequence[Any], dtype: str, shape: Sequence[Any]) -> Array:
    is_plain = all(isinstance(entry, int | float) for entry in entries)
    return np.array(entries, dtype if is_plain else object).reshape(shape)


def common(infos: Sequence[TensorInfo]) -> TensorInfo:
    """What holds of each of `infos`."""
    first = infos[0]
    if all(info is first for info in infos):
        return first
    blame = frozenset().union(*(info.blame for info in infos))
    if any((info.dtype, info.containers) != (first.dtype, first.containers) for info in infos):
        return TensorInfo(blame=blame)
    items = first.items if all(info.items == first.items for info in infos) else None
    shapes = [info.shape for info in infos if info.items != ()]  # an empty sequence fits any element
    shape = None
    if shapes and all(each is not None and len(each) == len(shapes[0] or ()) for each in shapes):
        shape = tuple(
            dims[0] if len(set(dims)) == 1 else Unknown(*hull(map(interval, dims)))
            for dims in zip(*shapes, strict=True)
        )
    limits = (
        hull(info.range for info in infos) if integer_range(first.dtype) and not first.containers else None
    )
    return TensorInfo(first.dtype, shape, None, limits, first.containers, items, blame)


def sequence_of(items: Sequence[TensorInfo], dtype: str) -> TensorInfo:
    shape = common(items).shape if items else None
    return TensorInfo(dtype, shape, containers=(SEQUENCE,), items=tuple(items))
