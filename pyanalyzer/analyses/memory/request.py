"""What a user asks of a plan, and how the rules are told."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from numbers import Integral

from pyanalyzer.analyses.memory import reads
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.runtime_arena import RuntimeArena
from pyanalyzer.datalog.syntax import MOST_BYTES, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import suggestion

# The two groups of kernels that a user can name, beside single operators.
ELEMENTWISE = "elementwise"
NORMS = "norms"

# The codes of the given relation `plan_setting`. They are part of the schema, and are never shown to users.
MAKES_NEW_PLAN = "new plan"
COPIES_VIEWS = "no views"
RUNS_EVERY_NODE = "every node runs"
ACCEPTS_UNLISTED_IN_PLACE = "unlisted in place"
ALL_INSIDE = "all inside"
RUNS_NOTHING_IN_PLACE = "nothing in place"

_MOST_ALIGNMENT = 2**32


@dataclass(frozen=True)
class PlanRequest:
    """The options of `plan` and `check`. Making one raises InputError if a number is out of range."""

    in_place: Sequence[str] = (ELEMENTWISE,)
    """The kernels that can run in place: operators, or groups of them."""
    views: bool = True
    """Whether the runtime can reshape a tensor without copying it."""
    all_inside: bool = False
    """Whether the inputs, and what is computed from constants alone, lie in the arena too."""
    share: Sequence[tuple[str, str]] = ()
    """Each output that lies in the memory of an input, and that input. The names may have wildcards."""
    keep_order: bool = False
    runs_dead_nodes: bool = False
    alignment: int | None = None
    capacity: int | None = None
    """The bytes that the arena must fit into. The search stops once that is settled."""
    seconds: float | None = None
    """The time to search for. None is a fixed amount of work, which always gives the same plan."""
    progress: Callable[[int, int], None] | None = None
    """Called with the arena's bytes and their lower bound whenever one of them improves."""

    def __post_init__(self) -> None:
        _require_in_range("alignment", self.alignment, lowest=1, highest=_MOST_ALIGNMENT)
        _require_in_range("capacity", self.capacity, lowest=0, highest=MOST_BYTES)
        if self.seconds is not None and not (isfinite(self.seconds) and self.seconds >= 0):
            raise InputError("the time limit must be 0 seconds or more")


def _require_in_range(what: str, number: int | None, *, lowest: int, highest: int) -> None:
    if number is not None and not (isinstance(number, Integral) and lowest <= number <= highest):
        raise InputError(f"the {what} must be {lowest} or more, up to {highest:,}, and whole")


def without_persistent(request: PlanRequest, runtime: RuntimeArena) -> PlanRequest:
    """Take the memory that a runtime keeps for itself off the capacity, which leaves the room for tensors."""
    if request.capacity is None:
        return request
    return replace(request, capacity=max(request.capacity - runtime.persistent_bytes, 0))


def kernel_rows(reasoner: Reasoner, kernels: Sequence[str]) -> dict[str, Rows]:
    """Make the facts that say that `kernels` can run in place. The elementwise ones need none."""
    declared = set(kernels) - {ELEMENTWISE}
    if operators := declared - {NORMS}:
        known = {op for _, op in reasoner.rows("node_op")}
        known.update(row.op for row in reasoner.read(*reads.NORMALISATIONS)["op_normalises"])
        if unknown := operators - known:
            op = min(unknown)
            hint = suggestion(op, [*known, ELEMENTWISE, NORMS])
            raise InputError(f"{op!r} is not {ELEMENTWISE}, {NORMS} or an operator of the model{hint}")
    return {"declared_in_place": [(kernel,) for kernel in sorted(declared)]}
