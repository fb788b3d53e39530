"""What a list of steps costs apart from the arena: arithmetic, time, and memory that is never freed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pyanalyzer.core.parts import PartSupport, Repeat, RunNode, Step, Storage, TakePart


class Expense(NamedTuple):
    """The costs of some steps, or the difference between two such."""

    operations: float = 0
    time: float = 0
    """A rough estimate, in units of one multiply-add."""
    lasting_bytes: int = 0
    """Constants that are computed at run time, and what the runtime keeps for each node."""

    def plus(self, other: Expense, times: int = 1) -> Expense:
        """Add `other` so many times."""
        return Expense(
            self.operations + times * other.operations,
            self.time + times * other.time,
            self.lasting_bytes + times * other.lasting_bytes,
        )


def expense_of(steps: Iterable[Step], support: PartSupport) -> Expense:
    """Add up the costs of some steps."""
    operations = time = 0.0
    lasting_bytes = 0
    for step in steps:
        lasting_bytes += support.lasting_bytes(step)
        written = sum(piece.bytes for piece in step.writes)
        inner = _inner_expense(step, support)
        if inner:
            operations += inner.operations
            time += inner.time
            lasting_bytes += inner.lasting_bytes
        if isinstance(step, RunNode) and step.traits.is_view:
            time += support.node_time
            continue
        own_operations = _operations(step, written)
        operations += own_operations
        if step.writes and step.writes[0].storage is Storage.PRECOMPUTED:
            lasting_bytes += written
            continue
        time += own_operations + support.node_time + _traffic_time(step, written, support)
    return Expense(operations, time, lasting_bytes)


def _traffic_time(step: Step, written: int, support: PartSupport) -> float:
    """Estimate the time that a step takes to read and write."""
    if isinstance(step, TakePart | Repeat):
        return 2 * written * support.byte_time
    if not isinstance(step, RunNode):
        return written * support.copy_time
    time = written * support.byte_time
    if step.traits.operations:  # a node that only moves data reads no more than it writes
        for piece in step.reads:
            is_weight = piece.storage is Storage.WEIGHTS
            time += piece.bytes * (support.weight_time if is_weight else support.byte_time)
    return time


def _operations(step: Step, written: int) -> float:
    if isinstance(step, RunNode) and step.traits.output_bytes:
        return step.traits.operations * written / step.traits.output_bytes
    if isinstance(step, TakePart) and _needs_positions(step):
        return 2 * step.writes[0].shape[step.axis] + 1
    return 0


def _needs_positions(step: TakePart) -> bool:
    """Say whether the positions of a part are worked out at run time, which takes a little arithmetic."""
    (whole,), (part,) = step.reads, step.writes
    return any(whole.open_lengths) or whole.shape[step.axis] % part.shape[step.axis] != 0


def _inner_expense(step: Step, support: PartSupport) -> Expense | None:
    if isinstance(step, Repeat):
        once = expense_of(step.body.steps, support)
        total = Expense().plus(once, times=step.parts)
        return total if step.is_unrolled else total._replace(lasting_bytes=once.lasting_bytes)
    if isinstance(step, RunNode) and step.bodies:
        return expense_of((each for body in step.bodies for each in body.steps), support)
    return None
