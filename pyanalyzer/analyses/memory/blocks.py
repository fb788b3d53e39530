"""Blocks: the values that the rules say lie together, with the nodes that use them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError

RELATIONS = ("arena_value", "planned_view", "used_from", "used_until", "there_before", "lasts")
InPlace = tuple[int, int, int]
"""A node, its input, and the output that it writes over that."""


@dataclass(eq=False, slots=True)
class Block:
    members: dict[int, int]
    """Each value, and where it starts in the block."""
    size: int = 0
    space: str = MAIN
    writers: list[int] = field(default_factory=list)
    users: list[int] = field(default_factory=list)
    is_there_before: bool = False
    lasts: bool = False


def blocks_of(reasoner: Reasoner, sizes: Mapping[int, int], alignment: int) -> dict[int, Block]:
    """The block of each value in `sizes`."""
    found = reasoner.derive(*RELATIONS)
    links = [*((*pair, 0) for pair in found["planned_view"]), *reasoner.rows("laid_after")]
    block_of: dict[int, Block] = {}
    for members in _linked(reasoner, links, sizes):
        end = max([start + sizes[value] for value, start in members.items()])
        block_of.update(dict.fromkeys(members, Block(members, -(-end // alignment) * alignment)))
    for value, node in found["used_from"]:
        block_of[value].writers.append(node)
    for value, node in found["used_until"]:
        block_of[value].users.append(node)
    for block in _among(block_of, found["there_before"]):
        block.is_there_before = True
    for block in _among(block_of, found["lasts"]):
        block.lasts = True
    for value, space, _ in sorted(reasoner.rows("reservation")):
        if space != MAIN and value in block_of:
            block_of[value].space = space
    return block_of


def _among(block_of: Mapping[int, Block], rows: Rows) -> list[Block]:
    return [block_of[value] for value, _ in rows if value in block_of]


def _linked(reasoner: Reasoner, links: Rows, values: Mapping[int, int]) -> Iterator[dict[int, int]]:
    """Each connected set of `values`, with the start of each."""
    steps = defaultdict(list)
    for value, other, distance in links:
        if value in values and other in values:
            steps[value].append((other, distance))
            steps[other].append((value, -distance))
    seen: set[int] = set()
    for first in values:
        if first not in steps:
            yield {first: 0}
        elif first not in seen:
            starts, waiting = {first: 0}, [first]
            for value in waiting:
                for other, distance in steps[value]:
                    waiting += [other] * (other not in starts)
                    if starts.setdefault(other, starts[value] + distance) != starts[value] + distance:
                        name = reasoner.model.names(VALUE)[other]
                        raise InputError(f"no plan can be made, since {name} must lie in two places at once")
            seen.update(starts)
            lowest = min(starts.values())
            yield {value: start - lowest for value, start in starts.items()} if lowest else starts


def merged(block_of: Mapping[int, Block], in_place: Iterable[InPlace]) -> list[Block]:
    """The blocks, where each output that is written in place has joined its input."""
    parent: dict[Block, Block] = {}

    def root(block: Block) -> Block:
        while block in parent:
            above = parent[block]
            parent[block], block = parent.get(above, above), above
        return block

    for _, input, output in in_place:
        parent[root(block_of[output])] = root(block_of[input])
    families = defaultdict(list)
    for block in dict.fromkeys(block_of.values()):
        families[root(block)].append(block)
    return [_union(family) if len(family) > 1 else family[0] for family in families.values()]


def _union(blocks: list[Block]) -> Block:
    whole = Block({}, max(block.size for block in blocks), blocks[0].space)
    for block in blocks:
        whole.members.update(block.members)
        whole.writers += block.writers
        whole.users += block.users
        whole.lasts |= block.lasts
    return whole
