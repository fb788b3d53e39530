"""Lifetimes on several streams: the clocks that the rules keep, gathered per block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from pyanalyzer.analyses.memory.blocks import Block, InPlace
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.timeline import Timeline
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.structure import sibling_edges
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.packing.concurrent import Conflicts, Lifetimes, Ticks

RELATIONS = ("starts_after", "ends_by", "on_chain", "may_run_in_place", "takes_turns")
_CLOCK_ROWS = 100_000


def with_chains(reasoner: Reasoner, timeline: Timeline, busy: set[int]) -> Reasoner:
    """Where no node is on a stream, the longest paths through the `busy` nodes serve as streams.

    They add no order, and let the rules see more of it than their one path would.
    """
    if reasoner.rows("on_stream"):
        return reasoner
    later, height = defaultdict(list), dict[int, int]()
    # A Merge need not wait for an input, so no path goes on through it.
    merges = {node for node, _ in reasoner.rows("merged_value")}
    for before, after in sibling_edges(reasoner.model):
        if before in busy and after in busy and after not in merges:
            later[before].append(after)
    for node in (node for node in reversed(timeline.nodes) if node in busy):
        height[node] = 1 + max(map(height.__getitem__, later[node]), default=0)
    scope: dict[int, int] = dict(reasoner.rows("node_scope"))
    chains = defaultdict(list)
    for first in sorted(height, key=height.__getitem__, reverse=True):
        chain, free = [], [first] * (first in height)
        while free:
            chain.append(max(free, key=height.__getitem__))
            del height[chain[-1]]
            free = [node for node in later[chain[-1]] if node in height]
        chains[scope.get(first)].append(chain)
    most = min(max(_CLOCK_ROWS // max(len(timeline.nodes), 1), 4), 32)
    return reasoner.assuming(
        on_stream=[
            (node, stream)
            for each in chains.values()
            for stream, chain in enumerate(sorted(each, key=len, reverse=True)[:most])
            for node in chain
        ]
    )


class Clocks:
    """A clock is a chain within one graph, or an owner whose graphs take turns."""

    def __init__(self, reasoner: Reasoner, timeline: Timeline) -> None:
        found = reasoner.derive(*RELATIONS)
        self.owners = timeline.owners
        self.scope: dict[int, int] = dict(reasoner.rows("node_scope"))
        self.turns = {graph for (graph,) in found["takes_turns"]}
        self.chained = {node for node, _ in found["on_chain"]}
        self.ids: dict[Hashable, int] = defaultdict(count().__next__)
        self.starts, self.ends = self._by_node(found["starts_after"]), self._by_node(found["ends_by"])
        self.known = cache(self._known)

    def _by_node(self, rows: Rows) -> dict[int, dict[int, int]]:
        ticks: dict[int, dict[int, int]] = defaultdict(dict)
        for node, chain, place in rows:
            ticks[node][self.ids[self.scope.get(node), chain]] = place
        return ticks

    def lifetimes(self, blocks: Sequence[Block]) -> Lifetimes:
        return Lifetimes(list(map(self._start, blocks)), [list(self._ends(block)) for block in blocks])

    def conflicts(self, block_of: Mapping[int, Block], legal: Sequence[InPlace]) -> Conflicts:
        """The overlaps in the main memory that some run is sure to have, for a lower bound.

        `lifetimes` errs on the long side where a user is on no chain, or in another graph than the rest. That
        is safe for a plan but not for a bound, so here such users, and such blocks, are left out.
        """
        certain: dict[Block, Block] = {}
        for block in dict.fromkeys(block_of.values()):
            users = [] if block.lasts else [node for node in block.users if node in self.chained]
            graphs = {self.scope.get(node) for node in (*block.writers, *users)}
            if block.space == MAIN and (users or block.lasts) and len(graphs) <= 1:
                certain[block] = replace(block, users=users)
        index = {block: at for at, block in enumerate(certain)}
        pairs = [(block_of[input], block_of[output]) for _, input, output in legal]
        return Conflicts(
            np.array([block.size for block in certain], np.int64),
            self.lifetimes(list(certain.values())),
            [(index[one], index[other]) for one, other in pairs if one in index and other in index],
        )

    def _known(self, node: int) -> Ticks:
        if node not in self.owners:
            return self.starts[node]
        owner, graph = self.owners[node], self.scope[node]
        turn = {self.ids[owner]: graph - 1} if graph in self.turns else {}
        return {**self.known(owner), **turn, **self.starts[node]}

    def _start(self, block: Block) -> Ticks:
        first, *others = (
            [{}] if block.is_there_before or not block.writers else map(self.known, block.writers)
        )
        return {
            clock: min([tick, *(each.get(clock, -1) for each in others)]) for clock, tick in first.items()
        }

    def _ends(self, block: Block) -> Iterator[Ticks]:
        """One way to have ended per graph, or owner, that holds all the block's users."""
        paths = [self._path(node) for node in set(block.users)]
        for level in zip(*paths, strict=False) if not block.lasts else ():
            graphs = {self.scope.get(node) for node in level}
            if level[0] in self.owners and self.turns.issuperset(graphs):
                yield {self.ids[self.owners[level[0]]]: max(self.scope[node] for node in level)}
            if len(graphs) == 1 and all(self.ends[node] for node in level):
                yield dict(sorted(each for node in level for each in self.ends[node].items()))
            if len(set(level)) > 1:
                return

    def _path(self, node: int) -> list[int]:
        """From the main graph inwards."""
        return [*self._path(self.owners[node]), node] if node in self.owners else [node]
