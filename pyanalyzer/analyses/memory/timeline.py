"""Lays the nodes out in one order, and works out at which steps each block is in use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.blocks import Block, InPlace, distinct_blocks
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.packing.problem import Ints


class Timeline:
    """One run of the model, in which each node takes one step.

    An owner, which is a node with subgraphs, comes just before the nodes inside it. `owners` gives the owner
    of each inner node.
    """

    def __init__(self, nodes: Sequence[int], owners: Mapping[int, int]) -> None:
        self.nodes, self.owners = nodes, owners
        self.start = {node: step for step, node in enumerate(nodes)}
        """The step of each node."""
        self.end = dict(self.start)
        """The last step of each node, or of the nodes inside it."""
        if owners:
            for node in reversed(nodes):
                if node in owners:
                    owner = owners[node]
                    self.end[owner] = max(self.end[owner], self.end[node])

    @classmethod
    def of(cls, reasoner: Reasoner, runs: Container[int] | None = None) -> Timeline:
        """Make the timeline of the nodes in `runs`, by default all, in the order of their places."""
        place_of: dict[int, int] = dict(reasoner.rows("node_place"))
        nodes = sorted(place_of, key=place_of.__getitem__)
        owner_of = {graph: node for node, _, graph in reasoner.rows("subgraph")}
        owners = {node: owner_of[graph] for node, graph in reasoner.rows("node_scope") if graph in owner_of}
        if runs is not None:
            nodes = [node for node in nodes if node in runs]
            owners = {node: owner for node, owner in owners.items() if node in runs}
        return cls(nodes, owners)

    @property
    def step_count(self) -> int:
        """The number of steps. A model with no nodes has one, during which its inputs are there."""
        return max(len(self.nodes), 1)

    @property
    def main_nodes(self) -> list[int]:
        """The nodes of the main graph, in order."""
        return [node for node in self.nodes if node not in self.owners]

    def reordered(self, main_nodes: Iterable[int]) -> Timeline:
        """Return a timeline with the main graph in this order. Inner nodes move with their owners."""
        nodes: list[int] = []
        for node in main_nodes:
            nodes += self.nodes[self.start[node] : self.end[node] + 1]
        return Timeline(nodes, self.owners)

    def ends_of(self, reasoner: Reasoner) -> dict[int, int]:
        """Give, for each value that has memory of its own, the step after the last one that needs it."""
        ends = {value: end for value, _, end in reasoner.rows("buffer_life")}
        for value, node in reasoner.derive(*reads.LAST_USES)["needed_by"]:
            ends[value] = max(ends.get(value, 0), self.end[node] + 1)
        return ends

    def lifetimes(self, blocks: Sequence[Block]) -> tuple[Ints, Ints]:
        """Return the first step of each block, and the step after its last."""
        start, end, steps = self.start.__getitem__, self.end.__getitem__, self.step_count
        lower = [0 if each.is_there_before else min(map(start, each.writers), default=0) for each in blocks]
        upper = [steps if each.lasts else max(map(end, each.users), default=steps - 1) + 1 for each in blocks]
        return np.array(lower, np.int64), np.array(upper, np.int64)

    def coming_last(self, options: Sequence[InPlace], block_of: Mapping[int, Block]) -> list[InPlace]:
        """List the options whose node is the last to use its input.

        This mirrors the rule `in_place_waits`, since a search cannot ask the rules about each order that it
        tries. The planner asks them about the order that it picks, and a test holds the two equal.
        """
        return [option for option in options if self.is_last(option.node, block_of[option.input].users)]

    def is_last(self, node: int, users: Sequence[int]) -> bool:
        """Say whether all the other `users` have finished when `node` starts."""
        start, end = self.start[node], self.end
        # The latest users tend to be listed last, so a refusal is found soon.
        return all(end[each] < start or each == node for each in reversed(users))

    def least_peak(self, block_of: Mapping[int, Block], legal: Sequence[InPlace]) -> int:
        """Return the peak of the main space in this order, with the best choice of `legal` options."""
        blocks = [block for block in distinct_blocks(block_of) if block.space == MAIN]
        sizes = np.array([block.size for block in blocks], np.int64)
        live = live_bytes(*self.lifetimes(blocks), sizes, self.step_count)
        saved = np.zeros_like(live)
        for node, input, output in legal:
            step = self.start[node]
            saved[step] = max(saved[step], min(block_of[input].size, block_of[output].size))
        return int((live - saved - self.hosted_bytes(block_of, legal)).max(initial=0))

    def hosted_bytes(self, block_of: Mapping[int, Block], legal: Sequence[InPlace]) -> Ints:
        """Give, for each step, the most bytes that `legal` options can put into blocks in use anyway.

        An If's result is in use from the first branch on. A block that a later branch turns into that result
        in place can lie there, as a guest, from its own start.
        """
        # For each block, the blocks that are turned into it in place, each with the step that does so.
        sources = defaultdict(list)
        for node, input, output in legal:
            sources[block_of[output]].append((self.start[node], block_of[input]))
        hosted = np.zeros(self.step_count, np.int64)
        for host, direct_sources in sources.items():
            if len(host.writers) <= 1:
                continue
            host_start = self._first_step(host)
            guest_bytes = np.zeros_like(hosted)
            queue = [(step, guest) for step, guest in direct_sources if step > host_start]
            seen = set(queue)
            for step, guest in queue:
                during = guest_bytes[max(self._first_step(guest), host_start) : step]
                np.maximum(during, min(guest.size, host.size), out=during)
                queue += [source for source in sources.get(guest, ()) if source not in seen]
                seen.update(sources.get(guest, ()))
            hosted += guest_bytes
        return hosted

    def _first_step(self, block: Block) -> int:
        return min(map(self.start.__getitem__, block.writers), default=0)


def live_bytes(lower: Ints, upper: Ints, size: Ints, steps: int) -> Ints:
    """Add up, for each step, the sizes of the buffers that are live from `lower` to before `upper`."""
    changes = np.zeros(steps + 1, np.int64)
    np.add.at(changes, lower, size)
    np.subtract.at(changes, upper, size)
    return changes.cumsum()[:steps]
