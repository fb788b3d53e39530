"""Translates between a graph and an `OrderProblem`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pyanalyzer.analyses.memory.blocks import Block, InPlace, distinct_blocks
from pyanalyzer.analyses.memory.ordering.problem import (
    Adjacency,
    Lifetime,
    OrderProblem,
    Overwrite,
    completed_order,
)
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.timeline import Timeline
from pyanalyzer.packing.problem import Ints


class GraphSteps:
    """Turns a graph into an `OrderProblem`, and an order of its steps back into a timeline.

    Nodes that run ahead of all that uses the arena, such as constants, are not steps.
    """

    def __init__(
        self,
        timeline: Timeline,
        block_of: Mapping[int, Block],
        options: Sequence[InPlace],
        edges: Iterable[tuple[int, int]],
    ) -> None:
        self._timeline = timeline
        self._earlier: dict[int, list[int]] = {node: [] for node in timeline.main_nodes}
        for before, after in edges:
            if after in self._earlier and before in self._earlier:
                self._earlier[after].append(before)
        self._outermost: dict[int, int] = {}
        """For each node, the node of the main graph that it is or lies in."""
        for node in timeline.nodes:
            owner = timeline.owners.get(node)
            self._outermost[node] = node if owner is None else self._outermost[owner]
        blocks = [block for block in distinct_blocks(block_of) if block.size and block.space == MAIN]
        arena_users = {self._outermost[node] for block in blocks for node in (*block.writers, *block.users)}
        self._step: dict[int, int] = {}
        """The number of each node that is a step."""
        earlier = []
        for node, sources in self._earlier.items():
            source_steps = {self._step[source] for source in sources if source in self._step}
            if source_steps or node in arena_users:
                self._step[node] = len(self._step)
                earlier.append(sorted(source_steps))
        self.problem = self._problem(earlier, blocks, block_of, options)

    def timeline(self, order: Ints) -> Timeline:
        """Return the timeline for an order of the steps. Each other node runs just before it is needed."""
        node_of_step = list(self._step)
        nodes = [node_of_step[step] for step in order.tolist()]
        return self._timeline.reordered(completed_order(nodes, self._earlier))

    def _problem(
        self,
        earlier: Adjacency,
        blocks: Sequence[Block],
        block_of: Mapping[int, Block],
        options: Sequence[InPlace],
    ) -> OrderProblem:
        scratch = self._initial_scratch(block_of, options)
        lifetimes: list[Lifetime] = []
        index_of: dict[Block, int] = {}
        for block in blocks:
            lifetime = self._lifetime(block)
            step = _only_step(lifetime)
            if step is not None and len(scratch[step]) > 1:
                # The block lives and dies inside one owner, so it is the same in every order.
                for moment in range(lifetime.starts[step], lifetime.ends[step] + 1):
                    scratch[step][moment] += block.size
            else:
                index_of[block] = len(lifetimes)
                lifetimes.append(lifetime)
        overwrites, sure_savings = self._savings(block_of, options, index_of)
        for (step, moment), saved in sure_savings.items():
            scratch[step][moment] -= saved
        return OrderProblem(earlier=earlier, scratch=scratch, blocks=lifetimes, overwrites=overwrites)

    def _initial_scratch(self, block_of: Mapping[int, Block], options: Sequence[InPlace]) -> list[list[int]]:
        """Give each moment of each step a credit for the bytes that can lie in the result of an If."""
        timeline = self._timeline
        inner_options = [option for option in options if option.node in timeline.owners]
        hosted = timeline.hosted_bytes(block_of, timeline.coming_last(inner_options, block_of))
        credit = (-hosted).tolist()
        return [credit[timeline.start[node] : timeline.end[node] + 1] for node in self._step]

    def _savings(
        self, block_of: Mapping[int, Block], options: Sequence[InPlace], index_of: Mapping[Block, int]
    ) -> tuple[list[Overwrite], dict[tuple[int, int], int]]:
        """Work out what running in place saves: where that depends on the order, and where it is sure.

        The sure savings are those of scratch memory, by step and moment.
        """
        overwrites = []
        sure: dict[tuple[int, int], int] = defaultdict(int)
        for node, input, output in options:
            read, written = block_of[input], block_of[output]
            saved = min(read.size, written.size)
            if saved and self._is_last_in_its_step(node, read):
                step, moment = self._moment(node, self._timeline.start)
                if read in index_of:
                    overwrites.append(Overwrite(step, moment, saved, index_of[read], index_of.get(written)))
                else:
                    sure[step, moment] = max(sure[step, moment], saved)
        # A node writes over one input only, so a second one counts for what it saves beyond the first.
        for index, overwrite in enumerate(overwrites):
            if already := sure.get((overwrite.step, overwrite.moment)):
                overwrites[index] = overwrite._replace(saved=max(overwrite.saved - already, 0))
        return overwrites, sure

    def _moment(self, node: int, positions: Mapping[int, int]) -> tuple[int, int]:
        """Return the step that is or holds `node`, and how far into that step its position lies."""
        outer = self._outermost[node]
        return self._step[outer], positions[node] - self._timeline.start[outer]

    def _lifetime(self, block: Block) -> Lifetime:
        starts: dict[int, int] = {}
        ends: dict[int, int] = {}
        if not block.is_there_before:
            for node in block.writers:
                step, moment = self._moment(node, self._timeline.start)
                starts[step] = min(moment, starts.get(step, moment))
        if not block.lasts:
            for node in block.users:
                step, moment = self._moment(node, self._timeline.end)
                ends[step] = max(moment, ends.get(step, moment))
        return Lifetime(block.size, starts, ends)

    def _is_last_in_its_step(self, node: int, block: Block) -> bool:
        """Say whether `node` is the last to use `block` among the nodes of its own step."""
        if node not in self._timeline.owners:
            return True
        outer = self._outermost[node]
        return self._timeline.is_last(node, [each for each in block.users if self._outermost[each] == outer])


def _only_step(lifetime: Lifetime) -> int | None:
    """Return the step that both starts and ends a block, if no other step does either."""
    if len(lifetime.starts) == 1 and lifetime.starts.keys() == lifetime.ends.keys():
        return next(iter(lifetime.starts))
    return None
