"""One run in one order: at which steps each block is in use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from operator import itemgetter

import numpy as np

from pyanalyzer.analyses.memory.blocks import Block, InPlace
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.packing.problem import Ints


class Timeline:
    """`nodes` holds each owner just before what it holds, and `owners` the owner of each inner node."""

    def __init__(self, nodes: Sequence[int], owners: Mapping[int, int]) -> None:
        self.nodes, self.owners = nodes, owners
        self.start = dict(zip(nodes, range(len(nodes)), strict=True))
        self.end = dict(self.start)
        """The last step of a node, or of what it holds."""
        for node in reversed(nodes if owners else ()):
            if node in owners:
                self.end[owners[node]] = max(self.end[owners[node]], self.end[node])

    @classmethod
    def of(cls, reasoner: Reasoner, runs: Container[int] | None = None) -> Timeline:
        """Of the nodes that run, by default all, in the order of their places."""
        rows = reasoner.rows
        owner = {graph: node for node, _, graph in rows("subgraph")}
        nodes = [x for x, _ in sorted(rows("node_place"), key=itemgetter(1)) if runs is None or x in runs]
        held = (
            (x, graph) for x, graph in rows("node_scope") if graph in owner and (runs is None or x in runs)
        )
        return cls(nodes, {node: owner[graph] for node, graph in held})

    @property
    def main_nodes(self) -> list[int]:
        return [node for node in self.nodes if node not in self.owners]

    def reordered(self, main_nodes: Iterable[int]) -> Timeline:
        nodes, start, end = self.nodes, self.start, self.end
        return Timeline(
            [each for node in main_nodes for each in nodes[start[node] : end[node] + 1]], self.owners
        )

    def ends_of(self, reasoner: Reasoner) -> dict[int, int]:
        """For each origin, the step after the last that needs it."""
        ends = {value: end for value, _, end in reasoner.rows("buffer_life")}
        for value, node in reasoner.derive("needed_by")["needed_by"]:
            ends[value] = max(ends.get(value, 0), self.end[node] + 1)
        return ends

    def lifetimes(self, blocks: Sequence[Block]) -> tuple[Ints, Ints]:
        """The first step of each block, and the one after its last."""
        start, end, steps = self.start.__getitem__, self.end.__getitem__, len(self.nodes)
        lower = [0 if each.is_there_before else min(map(start, each.writers), default=0) for each in blocks]
        upper = [steps if each.lasts else max(map(end, each.users), default=steps - 1) + 1 for each in blocks]
        return np.array(lower, np.int64), np.array(upper, np.int64)

    def coming_last(self, options: Sequence[InPlace], block_of: Mapping[int, Block]) -> list[InPlace]:
        """The options whose node is the last to use its input.

        This foresees `may_run_in_place`, since a search cannot ask the rules about each order that it tries.
        The planner asks them about the order that it picks, and a test holds the two equal.
        """
        return [
            (node, input, output)
            for node, input, output in options
            if self.is_last(node, block_of[input].users)
        ]

    def is_last(self, node: int, users: Sequence[int]) -> bool:
        """Whether all the other `users` have finished when `node` starts."""
        start, end = self.start[node], self.end
        # The latest users tend to be listed last, so a refusal is found soon.
        return all(end[each] < start or each == node for each in reversed(users))

    def least_peak(self, block_of: Mapping[int, Block], legal: Sequence[InPlace]) -> int:
        """The peak of the main memory in this order, with the best choice among the `legal` options."""
        blocks = [block for block in dict.fromkeys(block_of.values()) if block.space == MAIN]
        sizes = np.array([block.size for block in blocks], np.int64)
        live = live_bytes(*self.lifetimes(blocks), sizes, len(self.nodes))
        saved = np.zeros_like(live)
        for node, input, output in legal:
            step = self.start[node]
            saved[step] = max(saved[step], min(block_of[input].size, block_of[output].size))
        return int((live - saved - self.hosted_bytes(block_of, legal)).max(initial=0))

    def hosted_bytes(self, block_of: Mapping[int, Block], legal: Sequence[InPlace]) -> Ints:
        """At each step, the most bytes that the `legal` options can put into blocks that are in use anyway.

        An If's result is in use from the first branch on. What a later branch turns into that result in place
        can lie there from its own start.
        """
        sources = defaultdict(list)
        for node, input, output in legal:
            sources[block_of[output]].append((self.start[node], block_of[input]))
        hosted = np.zeros(len(self.nodes), np.int64)
        for host in (block for block in sources if len(block.writers) > 1):
            first = self._first_step(host)
            guests, waiting = np.zeros_like(hosted), [each for each in sources[host] if each[0] > first]
            seen = set(waiting)
            for until, guest in waiting:
                steps = guests[max(self._first_step(guest), first) : until]
                np.maximum(steps, min(guest.size, host.size), out=steps)
                waiting += [each for each in sources.get(guest, ()) if each not in seen]
                seen.update(sources.get(guest, ()))
            hosted += guests
        return hosted

    def _first_step(self, block: Block) -> int:
        return min(map(self.start.__getitem__, block.writers), default=0)


def live_bytes(lower: Ints, upper: Ints, size: Ints, steps: int) -> Ints:
    """At each step."""
    changes = np.zeros(steps + 1, np.int64)
    np.add.at(changes, lower, size)
    np.subtract.at(changes, upper, size)
    return changes.cumsum()[:steps]
