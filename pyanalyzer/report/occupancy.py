"""Which tensors hold how many bytes at each step. Bytes that several tensors share count once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pyanalyzer.analyses.memory.plan import Placed


class Holding(NamedTuple):
    """The tensor called `name` accounts for `bytes` bytes, from step `lower` to before step `upper`."""

    name: str
    bytes: int
    lower: int
    upper: int


def holdings(groups: Iterable[Sequence[Placed]]) -> Iterator[Holding]:
    """Divide the bytes in use at each step among the tensors.

    The tensors of a group may share memory, as do an input and the output that is written over it.
    """
    for group in groups:
        starting = defaultdict(list)
        for tensor in group:
            starting[tensor.lower].append(tensor)
        live: list[Placed] = []
        for step, next_step in pairwise(sorted({*starting, *(tensor.upper for tensor in group)})):
            live = [tensor for tensor in (*live, *starting[step]) if step < tensor.upper]
            for name, size in _shares(live):
                yield Holding(name, size, step, next_step)


def _shares(tensors: Sequence[Placed]) -> Iterator[tuple[str, int]]:
    """Yield the bytes that each tensor adds. Of two at the same addresses, the one written later counts."""
    covered = 0
    for tensor in sorted(tensors, key=lambda each: (each.offset, -each.bytes, -each.lower)):
        start, end = max(tensor.offset, covered), tensor.offset + tensor.bytes
        if start < end:
            yield tensor.name, end - start
            covered = end
