"""What a user asks of `fit`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isfinite

from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.errors import InputError

EXTRA_ARITHMETIC = 0.1


@dataclass(frozen=True)
class FitRequest:
    """The options of `fit`. Making one raises InputError if a number is out of range."""

    capacity: int | None = None
    extra_arithmetic: float = EXTRA_ARITHMETIC
    """The share by which the arithmetic may grow."""
    unroll: bool = False
    plan: PlanRequest = field(default_factory=PlanRequest)
    """What the runtime can do, for the plans that judge each model."""
    progress: Callable[[int], None] | None = None
    """Called with the estimated bytes whenever the search lowers them."""

    def __post_init__(self) -> None:
        if not (isfinite(self.extra_arithmetic) and self.extra_arithmetic >= 0):
            raise InputError("the extra arithmetic must be 0 or more")

    def has_room_for(self, size: int) -> bool:
        """Say whether a capacity was given, and `size` bytes fit into it."""
        return self.capacity is not None and size <= self.capacity
