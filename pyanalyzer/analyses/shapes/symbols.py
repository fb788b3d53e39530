"""Turn what a function returned into final knowledge: each unknown gets a symbol and a cause."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from pyanalyzer.analyses.shapes.dims import Cause, Causes, Symbol, Unknown
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, array_of
from pyanalyzer.core.model import MOST_RANK
from pyanalyzer.datalog.syntax import MOST_BYTES
from pyanalyzer.util.dtypes import integer_range

_MOST_SYMBOLIC_ENTRIES = 8


class Interner(dict[Hashable, TensorInfo]):
    """Equal knowledge is one object, so that results can be remembered by the identity of the inputs."""

    def __call__(self, info: TensorInfo) -> TensorInfo:
        # Pending content stands for one computation, such as 2*n as a float, which the key does not spell.
        return info if info.pending else self.setdefault(info.key(), info)


@dataclass
class Settling:
    """For the outputs of one node. `inherited` is why its inputs are not fully known."""

    intern: Interner
    inherited: Causes
    own: Cause | None = None
    """The cause to give in place of inherited ones, if the node itself is at fault."""
    is_shareable: bool = True
    """Whether another node with the same inputs has the same unknowns."""
    symbols: dict[Unknown, Any] = field(default_factory=dict)

    def __call__(self, value: int, info: TensorInfo) -> TensorInfo:
        _check(info)
        if info.items is not None:
            return self.intern(
                replace(info, items=tuple(self(value, item) for item in info.items), blame=frozenset())
            )
        if info.shape is None or info.containers or not info.dtype:
            info = replace(info, blame=info.blame or self.causes(Cause("rank", value)))
        elif info.blame:
            self.inherited, info = self.inherited | info.blame, replace(info, blame=frozenset())
        if info.shape is not None and not info.containers and info.size is None:
            shape = tuple(self.dim(dim, value, axis) for axis, dim in enumerate(info.shape))
            info = replace(info, shape=shape)
        return self.intern(self.with_symbolic_content(value, info))

    def causes(self, fallback: Cause) -> Causes:
        if self.own or not self.inherited:
            self.is_shareable = False
            return frozenset([self.own or fallback])
        return self.inherited

    def dim(self, dim: Any, value: int, axis: int | None) -> Any:
        if not isinstance(dim, Unknown):
            return dim
        if dim not in self.symbols:
            here = Cause("content" if axis is None else "data", value, axis)
            self.is_shareable &= bool(dim.causes)
            if dim.on_data:  # binding the inputs' dims gives it a bound, though never a size
                causes = frozenset([here]) | (
                    self.inherited if axis is not None and dim.high == float("inf") else frozenset()
                )
            else:
                causes = dim.causes or self.causes(here)
            low = dim.low if axis is None else max(dim.low, 0)
            self.symbols[dim] = Symbol(
                causes, low, dim.high, origin=(value, axis), broadcasts=dim.broadcasts
            ).dim()
        return self.symbols[dim]

    def with_symbolic_content(self, value: int, info: TensorInfo) -> TensorInfo:
        """A short integer vector may become a shape, so each entry that is not known gets a symbol."""
        entries: Iterable[Any] | None = info.entries() if info.is_symbolic else None
        is_short = (
            info.size is not None and info.size <= _MOST_SYMBOLIC_ENTRIES and len(info.shape or ()) <= 1
        )
        if info.content is None and is_short and info.dtype in ("int32", "int64"):
            entries = [Unknown(*info.range, info.pending, not info.pending) for _ in range(info.size or 0)]
        if entries is None:
            return info
        content = array_of([self.dim(entry, value, None) for entry in entries], info.dtype, info.shape or ())
        return replace(info, content=content, limits=None, pending=frozenset())


def _check(info: TensorInfo) -> None:
    if any(isinstance(dim, int) and dim < 0 for dim in info.shape or ()):
        raise ValueError(f"an output would be {info!r}, with a negative size")
    if len(info.shape or ()) > MOST_RANK or max(info.bytes or 0, info.size or 0) > MOST_BYTES:
        raise ValueError(f"a tensor would have over {MOST_RANK} axes or 2^63-1 bytes")


def clipped(info: TensorInfo, limits: Any) -> TensorInfo:
    """`info` with a range, unless the type may not hold all of it: its numbers would then wrap."""
    whole = integer_range(info.dtype)
    if limits is None or whole is None or info.content is not None or info.containers:
        return info
    low, high = limits
    # An open end of a 64-bit range stands for numbers that are not known, not for ones that wrap.
    is_open = whole[1] >= 2**31 - 1
    fits = (low >= whole[0] or (is_open and whole[0] and low == -float("inf"))) and (
        high <= whole[1] or (is_open and high == float("inf"))
    )
    return replace(info, limits=(low, high)) if fits and low <= high else info
