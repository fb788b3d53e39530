"""One pass of inference over a model, and how the results of several are merged.

Most models need one. Where runtimes give a value different ranks, no single shape covers both, so the
model is inferred once for each, and only what the passes agree on counts as known.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from pyanalyzer.analyses.shapes.dims import Cause, Causes, Dim, Symbol, Unknown, causes_of, hull, interval
from pyanalyzer.analyses.shapes.nonzero import NonzeroDims
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, common


class Follows(IntEnum):
    """Whose ranks a pass takes. Each includes the departures of those before it."""

    SPECIFICATION = 0
    RUNTIME = 1
    RUNTIME_WITHOUT_TRIPS = 2
    """Loops that may make no trip make none."""


@dataclass
class Pass:
    nonzero: NonzeroDims
    follows: Follows = Follows.SPECIFICATION
    disputes: dict[int, Follows] = field(default_factory=dict)
    """The nodes whose ranks are disputed, each with the first pass that departs from the specification."""

    def departs(self, node: int, since: Follows) -> bool:
        """Record that the rank at `node` is disputed, and say whether this pass takes the runtime's."""
        self.disputes[node] = since
        return self.follows >= since


class Merger:
    """Gives what holds of a value in every pass. `node` is where the passes first differ."""

    def __init__(self, node: int) -> None:
        self.causes: Causes = frozenset([Cause("disputed", node)])
        self._dims: dict[tuple[Dim, ...], Dim] = {}

    def __call__(self, value: int, infos: Sequence[TensorInfo]) -> TensorInfo:
        if len({info.key() for info in infos}) == 1:
            return infos[0]
        merged = common(infos)
        sizes = [info.most_bytes for info in infos]
        limit = None if None in sizes else max(size or 0 for size in sizes)
        if merged.shape is None or merged.containers:
            blame = self.causes.union(*(info.causes for info in infos))
            return replace(merged, blame=blame, byte_limit=limit)
        axes = zip(*(info.shape or () for info in infos), strict=True)
        shape = tuple(self._dim(dims, value, axis) for axis, dims in enumerate(axes))
        return replace(merged, shape=shape, byte_limit=limit)

    def _dim(self, dims: tuple[Dim, ...], value: int, axis: int) -> Dim:
        """Two axes that are equal in each pass get one symbol."""
        if len(set(dims)) == 1 and not isinstance(dims[0], Unknown):
            return dims[0]
        if dims not in self._dims:
            low, high = hull(map(interval, dims))
            self._dims[dims] = Symbol(causes_of(dims) or self.causes, low, high, origin=(value, axis)).dim()
        return self._dims[dims]
