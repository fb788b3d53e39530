"""Finds and describes the clashes of a plan: tensors that are written over one that is still needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.checking.address_map import AddressMap, Interval, ValuePair
from pyanalyzer.analyses.memory.messages import MemoryWording
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.syntax import Rows

_MOST_EXTRA_PAIRS = 100_000
_MOST_UNBOUNDED_SUSPECTS = 200
_PAIRS_PER_RUN = 150_000
"""More pairs are spread over several runs of the engine, since its limits are on each run."""
_WHOLE_RUN = -inf, inf


class Placement(NamedTuple):
    """The bytes that a plan gives to a value."""

    offset: int
    size: int

    @property
    def end(self) -> int:
        """The offset just after its last byte."""
        return self.offset + self.size


def find_clashes(reasoner: Reasoner, address_map: AddressMap) -> tuple[list[ValuePair], bool]:
    """List the pairs that clash, and say whether the list is complete.

    Comparing neighbours shows whether there is any clash. Where one is in the way of the next, more clashes
    may lie beyond them, so both become suspects and are compared with all that share their bytes. The limits
    on that work apply only once a clash is known, so they never let an unsafe plan pass.
    """
    found = reasoner.derive(*reads.CLASHES)
    clashes = set(found["plan_clash"])
    if not found["in_the_way"]:
        return sorted(clashes), True
    intervals = clash_intervals(reasoner)
    compared = set(reasoner.rows("memory_neighbour"))
    followed: set[int] = set()
    pairs_left = _MOST_EXTRA_PAIRS
    while suspects := {value for pair in found["in_the_way"] for value in pair} - followed:
        followed |= suspects
        if clashes and (pairs_left <= 0 or len(followed - intervals.keys()) > _MOST_UNBOUNDED_SUSPECTS):
            return sorted(clashes), False
        overlapping = address_map.overlapping({value: intervals.get(value, _WHOLE_RUN) for value in suspects})
        new_pairs = (pair for pair in overlapping if pair not in compared)
        pairs = set(islice(new_pairs, pairs_left if clashes else None))
        if not pairs:
            break
        compared |= pairs
        pairs_left -= len(pairs)
        found = _compare(reasoner, sorted(pairs))
        clashes.update(found["plan_clash"])
    return sorted(clashes), pairs_left > 0 or not clashes


def _compare(reasoner: Reasoner, pairs: Sequence[ValuePair]) -> dict[str, Rows]:
    """Derive which of these pairs are in each other's way, and which clash."""
    found: dict[str, Rows] = dict.fromkeys(reads.CLASHES, ())
    for start in range(0, len(pairs), _PAIRS_PER_RUN):
        batch = reasoner.assuming(memory_neighbour=pairs[start : start + _PAIRS_PER_RUN])
        for relation, rows in batch.derive(*reads.CLASHES).items():
            found[relation] = [*found[relation], *rows]
    return found


def clash_intervals(reasoner: Reasoner) -> dict[int, Interval]:
    """Give, where it is known, the range of places in which a write could clobber each value.

    This mirrors the rule `in_the_way` for nodes that run one at a time, to spare the rules most pairs.
    """
    from pyanalyzer.analyses.memory.timeline import Timeline  # it imports numpy

    found = reasoner.read(*reads.CLASH_INTERVALS)
    if found["runs_in_parallel"]:
        return {}
    ends = Timeline.of(reasoner).ends_of(reasoner)
    unbounded = {row.origin for row in (*found["lasts"], *found["goes_round"])}
    return {
        row.value: (row.place, ends.get(row.value, inf))
        for row in found["occupant"]
        if row.value not in unbounded
    }


def describe_clashes(
    reasoner: Reasoner,
    wording: MemoryWording,
    clashes: Sequence[ValuePair],
    placements: Mapping[int, Placement],
) -> list[dict[str, Any]]:
    """Give each clash as data: the two tensors, the bytes that they share, and why they may not."""
    if not clashes:
        return []
    found = reasoner.assuming(memory_neighbour=clashes).read(*reads.CLASH_REASONS)
    # The rows are reversed so that, of several reasons for a pair, the first in the model stays.
    reasons = {(row.earlier, row.later): row for row in sorted(found["clash_reason"], reverse=True)}
    lasting = {row.origin: row.what for row in sorted(found["lasts"])}
    at_start = {row.origin for row in found["there_before"]}
    could_be_in_place = set(found["unlisted_in_place"])

    def cause(earlier: int, later: int) -> dict[str, Any]:
        if earlier in lasting:
            return {"why": f"{wording.value(earlier)} is {lasting[earlier]}"}
        if later in at_start:
            return {"why": "both hold data when the run starts"}
        if reasoner.model.buffers:
            return {"why": f"both are live at {reasoner.model.buffers.lower[later]}"}
        if (earlier, later) not in reasons:
            # A profile or a user's rule can find a clash that the built-in rules have no reason for.
            return {"why": "the rules in use find that the two clash"}
        row = reasons[earlier, later]
        why, details = wording.conflict(new=later, old=earlier, reader=row.reader, writer=row.writer)
        if (earlier, later) in could_be_in_place:
            why += "; if its kernel can, list it as in place, or pass --in-place elementwise"
        return {"why": why, **details}

    return [
        {
            "earlier": wording.value(earlier),
            "later": wording.value(later),
            "start": max(placements[earlier].offset, placements[later].offset),
            "end": min(placements[earlier].end, placements[later].end),
            **cause(earlier, later),
        }
        for earlier, later in clashes
    ]
