"""The account that `fit` gives of what it did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.plan import MemoryPlan
    from pyanalyzer.core.settings import Settings


class SlicedRegion(NamedTuple):
    """A region that gives `result` in `parts` parts along `axis`, which has at most `length` elements."""

    result: str
    axis: int
    length: int
    parts: int
    form: str
    first_node: str
    nodes: int
    depth: int
    """0, or one more than the depth of the last region before it that it lies in."""


class Footprint(NamedTuple):
    """What one model needs."""

    plan: MemoryPlan
    constant_bytes: int
    """The constants that are computed at run time, outside the arena."""
    operations: int
    """Those of the nodes whose arithmetic is known."""
    nodes: int

    @property
    def persistent_bytes(self) -> int:
        """An estimate of what the runtime keeps for the nodes, where its format gives one."""
        return self.plan.runtime.estimated_persistent_bytes if self.plan.runtime else 0

    @property
    def lasting_bytes(self) -> int:
        """All that is needed beside the arena."""
        return self.constant_bytes + self.persistent_bytes

    @property
    def bytes(self) -> int:
        """The arena and the lasting bytes."""
        return self.plan.arena_bytes + self.lasting_bytes

    @property
    def data(self) -> dict[str, int]:
        """The figures, in a form that JSON can hold."""
        return {
            "bytes": self.bytes,
            "arena_bytes": self.plan.arena_bytes,
            "constant_bytes": self.constant_bytes,
            "persistent_bytes": self.persistent_bytes,
            "operations": self.operations,
            "nodes": self.nodes,
        }


class PeakTensor(NamedTuple):
    """A tensor that is live at the new peak. Its `role` is one of the constants below."""

    name: str
    bytes: int
    role: str


OUTPUT, INPUT, SKIP, OPERAND, PART = "output", "input", "skip", "operand", "part"
"""A skip waits for a later node. An operand is read or written whole by the node at the peak, or its loop."""


@dataclass(frozen=True, repr=False)
class Fitting:
    """The regions that were sliced, the needs of the model before and after, and what holds the new peak."""

    before: Footprint
    after: Footprint
    regions: Sequence[SlicedRegion]
    new_operators: Sequence[str]
    """The operators that the result has, and the original had not."""
    peak_node: str | None
    peak_tensors: Sequence[PeakTensor]
    advice: Sequence[str]
    """What would lower the peak further."""
    capacity: int | None
    is_interrupted: bool
    settings: Settings
    """Those of the original. The result has its sizes written in, so its own settings lack them."""

    def __repr__(self) -> str:
        return f"<pyanalyzer fitting: from {self.before.bytes:,} to {self.after.bytes:,} bytes>"

    @property
    def fits(self) -> bool | None:
        """True if the result fits the capacity, False if no plan of it can, and None if that is open."""
        if self.capacity is None or self.after.bytes <= self.capacity:
            return True
        if (
            self.is_interrupted
            or self.after.plan.lower_bound_bytes + self.after.lasting_bytes <= self.capacity
        ):
            return None
        return False

    @property
    def data(self) -> dict[str, Any]:
        """The report as `fit --json` prints it."""
        return {
            "before": self.before.data,
            "after": self.after.data,
            "regions": [region._asdict() for region in self.regions],
            "new_operators": list(self.new_operators),
            "peak": {"node": self.peak_node, "tensors": [tensor._asdict() for tensor in self.peak_tensors]},
            "advice": list(self.advice),
            "capacity": self.capacity,
            "fits": self.fits,
            "interrupted": self.is_interrupted,
        }
