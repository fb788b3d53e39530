"""Groups values into blocks. A block is a set of values that must lie together, and gets one offset."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError


class InPlace(NamedTuple):
    """An option to run in place: `node` writes `output` over `input`."""

    node: int
    input: int
    output: int


@dataclass(eq=False, slots=True)
class Block:
    """A value with its views and the other parts of its continuous memory, and the nodes that use them."""

    members: dict[int, int]
    """Each value, and the byte at which it starts in the block."""
    size: int = 0
    space: str = MAIN
    writers: list[int] = field(default_factory=list)
    """The block is in use from the start of the first of these nodes."""
    users: list[int] = field(default_factory=list)
    """The block is in use until the last of these nodes has finished."""
    is_there_before: bool = False
    """Whether it holds data before the run starts."""
    lasts: bool = False
    """Whether its data must outlast the run."""


def blocks_of(reasoner: Reasoner, sizes: Mapping[int, int], alignment: int) -> dict[int, Block]:
    """Return the block of each value in `sizes`. A block's size is a multiple of `alignment`."""
    found = reasoner.derive(*reads.BLOCKS)
    links = [(base, view, 0) for base, view in found["planned_view"]]
    links += reasoner.rows("laid_after")
    block_of: dict[int, Block] = {}
    for members in _linked_groups(reasoner, links, sizes):
        end = max([start + sizes[value] for value, start in members.items()])
        block = Block(members, size=end + -end % alignment)
        block_of.update(dict.fromkeys(members, block))
    for value, node in found["used_from"]:
        block_of[value].writers.append(node)
    for value, node in found["used_until"]:
        block_of[value].users.append(node)
    for value, _ in found["there_before"]:
        if value in block_of:
            block_of[value].is_there_before = True
    for value, _ in found["lasts"]:
        if value in block_of:
            block_of[value].lasts = True
    for value, space, _ in sorted(reasoner.rows("reservation")):
        if space != MAIN and value in block_of:
            block_of[value].space = space
    return block_of


def distinct_blocks(block_of: Mapping[int, Block]) -> list[Block]:
    """List each block once, in an order that is the same in every run."""
    return list(dict.fromkeys(block_of.values()))


def _linked_groups(reasoner: Reasoner, links: Rows, values: Mapping[int, int]) -> Iterator[dict[int, int]]:
    """Yield each connected group of `values`, with the start of each member.

    A link is two values and the distance, in bytes, from the start of the first to that of the second.
    """
    linked = defaultdict(list)
    for value, other, distance in links:
        if value in values and other in values:
            linked[value].append((other, distance))
            linked[other].append((value, -distance))
    seen: set[int] = set()
    for first in values:
        if first not in linked:
            yield {first: 0}
        elif first not in seen:
            starts, queue = {first: 0}, [first]
            for value in queue:
                for other, distance in linked[value]:
                    if other not in starts:
                        starts[other] = starts[value] + distance
                        queue.append(other)
                    elif starts[other] != starts[value] + distance:
                        name = reasoner.model.names(VALUE)[other]
                        raise InputError(f"no plan can be made, since {name} must lie in two places at once")
            seen.update(starts)
            lowest = min(starts.values())
            yield {value: start - lowest for value, start in starts.items()}


def merge_in_place(block_of: Mapping[int, Block], in_place: Iterable[InPlace]) -> list[Block]:
    """List the blocks that remain once each output that is written in place has joined its input."""
    parent: dict[Block, Block] = {}

    def root(block: Block) -> Block:
        """Find the root in a union-find forest, and shorten the path to it."""
        while block in parent:
            above = parent[block]
            parent[block] = parent.get(above, above)
            block = above
        return block

    for _, input, output in in_place:
        parent[root(block_of[output])] = root(block_of[input])
    groups = defaultdict(list)
    for block in distinct_blocks(block_of):
        groups[root(block)].append(block)
    return [_union(group) if len(group) > 1 else group[0] for group in groups.values()]


def _union(blocks: list[Block]) -> Block:
    union = Block({}, size=max(block.size for block in blocks), space=blocks[0].space)
    for block in blocks:
        union.members.update(block.members)
        union.writers += block.writers
        union.users += block.users
        union.is_there_before |= block.is_there_before
        union.lasts |= block.lasts
    return union
