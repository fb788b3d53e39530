"""What a user asks of a plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Integral
from typing import TYPE_CHECKING

from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.syntax import MOST_BYTES, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import suggestion

if TYPE_CHECKING:
    from pyanalyzer.packing.problem import Buffers, Packing

ELEMENTWISE, NORMS = "elementwise", "norms"
_MOST_ALIGNMENT = 2**32


@dataclass(frozen=True)
class PlanRequest:
    in_place: Sequence[str] = (ELEMENTWISE,)
    """The kernels that can run in place: operators, or groups of them."""
    views: bool = True
    keep_order: bool = False
    runs_dead_nodes: bool = False
    alignment: int | None = None
    capacity: int | None = None
    seconds: float | None = None
    progress: Callable[[int, int], None] | None = None
    """Is told the arena and its lower bound whenever one of them improves."""

    def __post_init__(self) -> None:
        for what, number, lowest, highest in (
            ("alignment", self.alignment, 1, _MOST_ALIGNMENT),
            ("capacity", self.capacity, 0, MOST_BYTES),
        ):
            if number is not None and not (isinstance(number, Integral) and lowest <= number <= highest):
                raise InputError(f"the {what} must be {lowest} or more, up to {highest:,}, and whole")
        if self.seconds is not None and not (isfinite(self.seconds) and self.seconds >= 0):
            raise InputError("the time limit must be 0 seconds or more")

    def pack(self, buffers: Buffers) -> Packing:
        from pyanalyzer.packing.search import pack

        tell = self.progress
        progress = None if tell is None else lambda best: tell(best.arena, best.lower_bound)
        return pack(buffers, capacity=self.capacity, seconds=self.seconds, progress=progress)


def kernel_rows(reasoner: Reasoner, kernels: Sequence[str]) -> dict[str, Rows]:
    """The declaration that `kernels` can run in place. The elementwise ones need none."""
    declared = set(kernels) - {ELEMENTWISE}
    if declared - {NORMS}:
        known = {op for _, op in reasoner.rows("node_op")}
        known.update(op for (op,) in reasoner.derive("op_normalises")["op_normalises"])
        for op in sorted(declared - known - {NORMS}):
            hint = suggestion(op, [*known, ELEMENTWISE, NORMS])
            raise InputError(f"{op!r} is not {ELEMENTWISE}, {NORMS} or an operator of the model{hint}")
    return {"declared_in_place": list(zip(sorted(declared)))}
