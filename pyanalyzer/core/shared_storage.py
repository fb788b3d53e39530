"""Describe weights that share storage as rows of `stored_piece`."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pyanalyzer.datalog.syntax import Row


class StoredRange(NamedTuple):
    """The bytes from `start` to before `end` of a file or a block of memory, which hold `value`."""

    value: int
    storage: Hashable
    start: int
    end: int


def stored_pieces(ranges: Iterable[StoredRange]) -> list[Row]:
    """Cut overlapping ranges into pieces at each other's ends, and return rows of value, piece and bytes.

    Values that share bytes then share pieces. A range that overlaps no other gets no row.
    """
    rows: list[Row] = []
    first_piece = 0
    for group in _overlapping(ranges):
        if len(group) == 1:
            continue
        cuts = sorted({each.start for each in group} | {each.end for each in group})
        for each in group:
            for index in range(bisect_left(cuts, each.start), bisect_left(cuts, each.end)):
                rows.append((each.value, first_piece + index, cuts[index + 1] - cuts[index]))
        first_piece += len(cuts) - 1
    return rows


def _overlapping(ranges: Iterable[StoredRange]) -> Iterator[Sequence[StoredRange]]:
    """Group the ranges that overlap, directly or through others."""
    by_storage: dict[Hashable, list[StoredRange]] = defaultdict(list)
    for each in ranges:
        by_storage[each.storage].append(each)
    for members in by_storage.values():
        first, *others = sorted(members, key=lambda each: each.start)
        group, end = [first], first.end
        for each in others:
            if each.start >= end:
                yield group
                group = []
            group.append(each)
            end = max(end, each.end)
        yield group
