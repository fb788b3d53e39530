"""One run in one order: at which steps each block is in use."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from operator import itemgetter

import numpy as np

from pyanalyzer.memory.blocks import Block, InPlace
from pyanalyzer.packing.problem import Ints
from pyanalyzer.reasoner import Reasoner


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
        """The options whose node is the last to use its input."""
        end = self.end.__getitem__
        last = {block: max(map(end, block.users)) for block in {block_of[input] for _, input, _ in options}}
        # An owner ends at the same step as its last node, and yet after it.
        return [
            (node, input, output)
            for node, input, output in options
            if last[block_of[input]] == end(node)
            and (
                node not in self.owners
                or all(end(each) < end(node) or each == node for each in block_of[input].users)
            )
        ]


def live_bytes(lower: Ints, upper: Ints, size: Ints, steps: int) -> Ints:
    """At each step."""
    changes = np.zeros(steps + 1, np.int64)
    np.add.at(changes, lower, size)
    np.subtract.at(changes, upper, size)
    return changes.cumsum()[:steps]
