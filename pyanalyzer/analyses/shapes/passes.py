"""One pass of inference over a model, and how the results of several passes are merged.

Most models need one pass. Where the specification and a runtime give a value different ranks, no single
shape covers both. The model is then inferred once for each, and only what the passes agree on is known.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from pyanalyzer.analyses.shapes.dims import Cause, Causes, Dim, Symbol, Unknown, causes_of, hull, interval
from pyanalyzer.analyses.shapes.nonzero import NonzeroDims
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, common


class Semantics(IntEnum):
    """Whose ranks a pass takes. Each member includes the departures of those before it."""

    SPECIFICATION = 0
    RUNTIME = 1
    RUNTIME_WITHOUT_TRIPS = 2
    """As RUNTIME, and a loop that may make no trip makes none."""


@dataclass
class InferencePass:
    """What a shape function can ask of, or tell to, the pass that runs it."""

    nonzero: NonzeroDims
    semantics: Semantics = Semantics.SPECIFICATION
    disputes: dict[int, Semantics] = field(default_factory=dict)
    """The nodes whose ranks are disputed, each with the first semantics that differ there."""

    def takes_runtime_rank(self, node: int, since: Semantics) -> bool:
        """Record that the rank at `node` is disputed, and say whether this pass takes the runtime's."""
        self.disputes[node] = since
        return self.semantics >= since

    def require_nonzero(self, node: int, symbols: Iterable[Symbol]) -> None:
        """Record that `node` fails if one of `symbols` is 0."""
        # After a disputed rank, another pass may find that the node has other sizes.
        if not self.disputes:
            self.nonzero.require(node, symbols)


class PassMerger:
    """Finds what holds of a value in every pass."""

    def __init__(self, first_disputed_node: int) -> None:
        self._causes: Causes = frozenset([Cause("disputed", first_disputed_node)])
        self._symbols: dict[tuple[Dim, ...], Dim] = {}

    def merge(self, value: int, infos: Sequence[TensorInfo]) -> TensorInfo:
        """Return what all of `infos`, one per pass, say of `value`."""
        if len({info.key() for info in infos}) == 1:
            return infos[0]
        merged = common(infos)
        sizes = [info.most_bytes for info in infos]
        byte_limit = None if None in sizes else max(size or 0 for size in sizes)
        if merged.shape is None or merged.containers:
            causes = self._causes.union(*(info.causes for info in infos))
            return replace(merged, type_causes=causes, byte_limit=byte_limit)
        dims_by_axis = zip(*(info.shape or () for info in infos), strict=True)
        shape = tuple(self._merge_dims(dims, value, axis) for axis, dims in enumerate(dims_by_axis))
        return replace(merged, shape=shape, byte_limit=byte_limit)

    def _merge_dims(self, dims: tuple[Dim, ...], value: int, axis: int) -> Dim:
        """Return one dim that covers `dims`. Two axes that are equal in each pass get the same symbol."""
        if len(set(dims)) == 1 and not isinstance(dims[0], Unknown):
            return dims[0]
        if dims not in self._symbols:
            low, high = hull(map(interval, dims))
            symbol = Symbol(causes_of(dims) or self._causes, low, high, origin=(value, axis))
            self._symbols[dims] = symbol.dim()
        return self._symbols[dims]
