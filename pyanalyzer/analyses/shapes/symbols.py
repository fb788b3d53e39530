"""Turn what a function returned into final knowledge, in which each unknown has a symbol and a cause."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from pyanalyzer.analyses.shapes.dims import Cause, Causes, Polynomial, Symbol, Unknown
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, array_of
from pyanalyzer.core.model import MOST_RANK
from pyanalyzer.datalog.syntax import MOST_BYTES

_MOST_SYMBOLIC_ENTRIES = 8


class Interner:
    """Makes equal knowledge one object, so that results can be cached by the identity of the inputs."""

    def __init__(self) -> None:
        self._infos: dict[Hashable, TensorInfo] = {}

    def intern(self, info: TensorInfo) -> TensorInfo:
        """Return the first TensorInfo that said the same as `info`."""
        # Pending content stands for one computation, such as 2*n as a float, which the key does not spell.
        if info.pending:
            return info
        return self._infos.setdefault(info.key(), info)


@dataclass
class Symbolizer:
    """Gives symbols and causes to the unknowns in the outputs of one node."""

    interner: Interner
    input_causes: Causes = frozenset()
    """Why the node's inputs are not fully known."""
    own_cause: Cause | None = None
    """The cause to give in place of those, if the node itself is at fault."""
    is_shareable: bool = True
    """Whether another node with the same inputs has the same unknowns."""
    _symbols: dict[Unknown, Polynomial] = field(default_factory=dict)

    def finish(self, value: int, info: TensorInfo) -> TensorInfo:
        """Return `info` interned, with a symbol for each Unknown. Raises ValueError if it is impossible."""
        _check_possible(info)
        if info.items is not None:
            items = tuple(self.finish(value, item) for item in info.items)
            return self.interner.intern(replace(info, items=items, type_causes=frozenset()))
        if info.shape is None or info.containers or not info.dtype:
            info = replace(info, type_causes=info.type_causes or self._causes_or(Cause("rank", value)))
        elif info.type_causes:  # a declaration gave the rank, so these now explain the open sizes
            self.input_causes |= info.type_causes
            info = replace(info, type_causes=frozenset())
        if info.shape is not None and not info.containers and info.size is None:
            shape = tuple(self._symbol_for(dim, value, axis) for axis, dim in enumerate(info.shape))
            info = replace(info, shape=shape)
        return self.interner.intern(self._with_symbolic_content(value, info))

    def _causes_or(self, fallback: Cause) -> Causes:
        """Return the node's own cause, or else those of its inputs, or else `fallback`."""
        if self.input_causes and not self.own_cause:
            return self.input_causes
        self.is_shareable = False
        return frozenset([self.own_cause or fallback])

    def _symbol_for(self, dim: Any, value: int, axis: int | None) -> Any:
        """Replace an Unknown by a symbol. `axis` is None for an entry of the value's content."""
        if not isinstance(dim, Unknown):
            return dim
        if dim not in self._symbols:
            if not dim.causes:
                self.is_shareable = False
            symbol = Symbol(
                self._causes_of_unknown(dim, value, axis),
                low=dim.low if axis is None else max(dim.low, 0),
                high=dim.high,
                origin=(value, axis),
                broadcasts=dim.broadcasts,
            )
            self._symbols[dim] = symbol.dim()
        return self._symbols[dim]

    def _causes_of_unknown(self, dim: Unknown, value: int, axis: int | None) -> Causes:
        here = Cause("content" if axis is None else "data", value, axis)
        if not dim.on_data:
            return dim.causes or self._causes_or(here)
        if axis is not None and dim.high == inf:
            # Sizes for the inputs' dims would give it a bound, though never a size.
            return self.input_causes | {here}
        return frozenset([here])

    def _with_symbolic_content(self, value: int, info: TensorInfo) -> TensorInfo:
        """Give a symbol to each unknown entry of a short integer vector, which may become a shape."""
        if info.is_symbolic:
            entries = info.entries() or []
        elif info.content is None and _may_become_shape(info):
            entries = [
                Unknown(*info.range, causes=info.pending, on_data=not info.pending)
                for _ in range(info.size or 0)
            ]
        else:
            return info
        symbols = [self._symbol_for(entry, value, axis=None) for entry in entries]
        content = array_of(symbols, info.dtype, info.shape or ())
        return replace(info, content=content, limits=None, pending=frozenset())


def _may_become_shape(info: TensorInfo) -> bool:
    is_short = info.size is not None and info.size <= _MOST_SYMBOLIC_ENTRIES
    return is_short and len(info.shape or ()) <= 1 and info.dtype in ("int32", "int64")


def _check_possible(info: TensorInfo) -> None:
    if any(isinstance(dim, int) and dim < 0 for dim in info.shape or ()):
        raise ValueError(f"an output would be {info!r}, with a negative size")
    if len(info.shape or ()) > MOST_RANK or max(info.bytes or 0, info.size or 0) > MOST_BYTES:
        raise ValueError(f"a tensor would have over {MOST_RANK} axes or 2^63-1 bytes")
