"""Works out the lifetimes of blocks on several streams, from the vector clocks that the rules keep."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.blocks import Block, InPlace, distinct_blocks
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.timeline import Timeline
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.structure import sibling_edges
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.packing.concurrent import ClockLifetimes, Conflicts, Ticks

_CLOCK_ROWS = 100_000
"""The rules keep a row per node and chain, so a large graph gets fewer chains, to stay near this many."""
_FEWEST_CHAINS, _MOST_CHAINS = 4, 32


def with_chains(reasoner: Reasoner, timeline: Timeline, arena_users: set[int]) -> Reasoner:
    """If no node is on a stream, let the longest paths through `arena_users` serve as streams.

    A path adds no order that the edges do not force. It only lets the rules' clocks see more of that order.
    """
    if reasoner.rows("on_stream"):
        return reasoner
    scope: dict[int, int] = dict(reasoner.rows("node_scope"))
    chains_by_graph = defaultdict(list)
    for chain in _disjoint_paths(reasoner, timeline, arena_users):
        chains_by_graph[scope.get(chain[0])].append(chain)
    affordable = _CLOCK_ROWS // max(len(timeline.nodes), 1)
    limit = min(max(affordable, _FEWEST_CHAINS), _MOST_CHAINS)
    on_stream = []
    for chains in chains_by_graph.values():
        longest = sorted(chains, key=len, reverse=True)[:limit]
        for stream, chain in enumerate(longest):
            on_stream += [(node, stream) for node in chain]
    return reasoner.assuming(on_stream=on_stream)


def _disjoint_paths(reasoner: Reasoner, timeline: Timeline, nodes: set[int]) -> Iterator[list[int]]:
    """Cover `nodes` with paths, greedily: each goes on to the unused node that leads the farthest."""
    # A Merge need not wait for an input, so no path goes on through it.
    merges = {node for node, _ in reasoner.rows("merged_value")}
    successors = defaultdict(list)
    for before, after in sibling_edges(reasoner.model):
        if before in nodes and after in nodes and after not in merges:
            successors[before].append(after)
    height: dict[int, int] = {}  # for each node that is on no path yet, the longest path that starts there
    for node in reversed(timeline.nodes):
        if node in nodes:
            height[node] = 1 + max(map(height.__getitem__, successors[node]), default=0)
    for first in sorted(height, key=height.__getitem__, reverse=True):
        if first not in height:
            continue
        path, candidates = [], [first]
        while candidates:
            node = max(candidates, key=height.__getitem__)
            path.append(node)
            del height[node]
            candidates = [each for each in successors[node] if each in height]
        yield path


class VectorClocks:
    """Says when each block starts and ends, as ticks of clocks.

    Each chain of a graph is a clock, which ticks with the places of its nodes. An owner whose graphs take
    turns is a clock too, which ticks with the ids of those graphs. Comparing ticks mirrors the rule
    `finishes_before`, and may only err towards an overlap.
    """

    def __init__(self, reasoner: Reasoner, timeline: Timeline) -> None:
        found = reasoner.derive(*reads.CLOCKS)
        self._owners = timeline.owners
        self._scope: dict[int, int] = dict(reasoner.rows("node_scope"))
        self._taking_turns = {graph for (graph,) in found["takes_turns"]}
        self._chained = {node for node, _ in found["on_chain"]}
        self._clock_ids: dict[Hashable, int] = defaultdict(count().__next__)
        self._starts = self._ticks_by_node(found["starts_after"])
        self._ends = self._ticks_by_node(found["ends_by"])
        self._ticks_before = cache(self._find_ticks_before)

    def _ticks_by_node(self, rows: Rows) -> dict[int, dict[int, int]]:
        ticks: dict[int, dict[int, int]] = defaultdict(dict)
        for node, chain, place in rows:
            clock = self._clock_ids[self._scope.get(node), chain]
            ticks[node][clock] = place
        return ticks

    def lifetimes(self, blocks: Sequence[Block]) -> ClockLifetimes:
        """Return lifetimes that cover every use of these blocks, in any run."""
        return ClockLifetimes(
            starts=[self._block_start(block) for block in blocks],
            ends=[list(self._block_ends(block)) for block in blocks],
        )

    def conflicts(self, block_of: Mapping[int, Block], legal: Sequence[InPlace]) -> Conflicts:
        """Return the overlaps in the main space that some run is sure to have, for a lower bound.

        `lifetimes` errs on the long side where a user is on no chain, or in another graph than the rest. That
        is safe for a plan but not for a bound, so here such users, and such blocks, are left out.
        """
        certain: dict[Block, Block] = {}
        for block in distinct_blocks(block_of):
            users = [] if block.lasts else [node for node in block.users if node in self._chained]
            graphs = {self._scope.get(node) for node in (*block.writers, *users)}
            if block.space == MAIN and (users or block.lasts) and len(graphs) <= 1:
                certain[block] = replace(block, users=users)
        index_of = {block: index for index, block in enumerate(certain)}
        exempt = []
        for option in legal:
            read, written = block_of[option.input], block_of[option.output]
            if read in index_of and written in index_of:
                exempt.append((index_of[read], index_of[written]))
        return Conflicts(
            size=np.array([block.size for block in certain], np.int64),
            lifetimes=self.lifetimes(list(certain.values())),
            exempt=exempt,
        )

    def _find_ticks_before(self, node: int) -> Ticks:
        """Return the ticks that have passed when `node` starts, in its own graph and those around it."""
        if node not in self._owners:
            return self._starts[node]
        owner, graph = self._owners[node], self._scope[node]
        turn = {self._clock_ids[owner]: graph - 1} if graph in self._taking_turns else {}
        return {**self._ticks_before(owner), **turn, **self._starts[node]}

    def _block_start(self, block: Block) -> Ticks:
        """Return the ticks that have passed when any writer of the block starts."""
        if block.is_there_before or not block.writers:
            return {}
        first, *others = map(self._ticks_before, block.writers)
        earliest = dict(first)
        for ticks in others:
            earliest = {clock: min(tick, ticks.get(clock, -1)) for clock, tick in earliest.items()}
        return earliest

    def _block_ends(self, block: Block) -> Iterator[Ticks]:
        """Yield sets of ticks, after any one of which the block is free.

        There is one for each graph, and each owner, that holds all the block's users.
        """
        if block.lasts:
            return
        nestings = [self._nesting(node) for node in set(block.users)]
        for nodes in zip(*nestings, strict=False):  # the users' enclosing nodes, one depth at a time
            graphs = {self._scope.get(node) for node in nodes}
            if nodes[0] in self._owners and self._taking_turns.issuperset(graphs):
                owner_clock = self._clock_ids[self._owners[nodes[0]]]
                yield {owner_clock: max(self._scope[node] for node in nodes)}
            if len(graphs) == 1 and all(self._ends[node] for node in nodes):
                # Sorting leaves the latest tick of each clock in the dict.
                yield dict(sorted(tick for node in nodes for tick in self._ends[node].items()))
            if len(set(nodes)) > 1:
                return

    def _nesting(self, node: int) -> list[int]:
        """List the owners around `node`, from the main graph inwards, and then the node itself."""
        if node not in self._owners:
            return [node]
        return [*self._nesting(self._owners[node]), node]
