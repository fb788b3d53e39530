"""Plans a model some of whose outputs lie in the memory of inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.blocks import Block, InPlace, merge_in_place
from pyanalyzer.analyses.memory.ordering.problem import completed_order
from pyanalyzer.analyses.memory.plan import SharedOutput
from pyanalyzer.analyses.memory.planning.planner import MemoryPlanner
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.memory.schedule import ORDER, OrderProvider
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.datalog.explain.explanation import explain
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError

_NO_NODE = -1


class SharingPlanner(MemoryPlanner):
    """Gives each shared pair one block, and keeps the readers of an old content before the new one's writer.

    Making one raises InputError, with the proof as a note, if the rules refuse a pair.
    """

    def __init__(self, reasoner: Reasoner, request: PlanRequest, schedule: Schedule) -> None:
        super().__init__(reasoner, request, schedule)
        self._sharing = self.reasoner.read(*reads.SHARING)
        if refused := self._sharing["share_refused"]:
            row = min(refused)
            raise self._refusal(self.reasoner, "share_refused", row, f"the output {row.why}")
        self.given_timeline = self.timeline
        """The nodes in the model's order. `timeline` has an order that the shared pairs allow."""
        if self._sharing["shared_after"]:
            self._put_readers_first()
        self._join_blocks()

    @property
    def is_storable(self) -> bool:
        """Whether the model's own file can hold the plan. A runtime that needs each alias stated cannot."""
        return not self.derived["makes_only_stated_views"]

    def order_edges(self) -> list[tuple[int, int]]:
        """List the pairs of nodes that every order must keep, with those that the shared pairs add."""
        edges = super().order_edges()
        for row in sorted(self._sharing["shared_after"]):
            reader, writer = self._outermost(row.reader), self._outermost(row.writer)
            if reader != writer:
                edges.append((reader, writer))
        return edges

    def shared_outputs(self) -> list[SharedOutput]:
        """Describe each shared pair."""
        names = self.model.names(VALUE)
        hows = {row.output: row.how for row in sorted(self._sharing["shared_how"])}
        shared = []
        for output, input in self.reasoner.rows("shared_output"):
            origins = [row.origin for row in self._sharing["shared_origin"] if row.output == output]
            if unknown := {input, *origins} - self.sizes.keys():
                raise InputError(
                    f"the size of {names[min(unknown)]} is unknown, so it cannot be shared; infer says why"
                )
            size = max(self.sizes[value] for value in (input, *origins))
            shared.append(SharedOutput(names[output], names[input], size, hows[output]))
        return shared

    def _outermost(self, node: int) -> int:
        while node in self.timeline.owners:
            node = self.timeline.owners[node]
        return node

    def _put_readers_first(self) -> None:
        """Move the readers of each old content ahead, if the order is free, and have the rules judge that."""
        reasoner, remark = self.reasoner, "and the order is not free"
        if self.chooses_order:
            earlier: dict[int, list[int]] = {node: [] for node in self.timeline.main_nodes}
            for before, after in self.order_edges():
                if before in earlier and after in earlier:
                    earlier[after].append(before)
            if not _has_cycle(earlier):
                self.timeline = self.timeline.reordered(completed_order(self.timeline.main_nodes, earlier))
            provider = OrderProvider(self.model, Schedule(order=self.timeline.main_nodes))
            reasoner, remark = (
                reasoner.with_provider(ORDER.name, provider),
                "and no other order avoids that for every pair",
            )
        if too_early := reasoner.read(*reads.SHARING_ORDER)["shared_too_early"]:
            row, nodes = min(too_early), self.model.names(NODE)
            why = f"{nodes[row.reader]} may still need the old content when {nodes[row.writer]} starts"
            raise self._refusal(reasoner, "shared_too_early", row, f"{why}, {remark}")

    def _join_blocks(self) -> None:
        """Give each pair that lies in the arena one block, all of which the input holds from the start."""
        # The results of an If's branches are several origins in one block, which must be joined only once.
        joins: dict[Block, InPlace] = {}
        for origin, _, input in sorted(self._sharing["shared_origin"]):
            if input in self.block_of and origin in self.block_of:
                joins[self.block_of[origin]] = InPlace(_NO_NODE, input, origin)
                self.sizes[input] = max(self.sizes[input], self.sizes[origin])
        blocks = merge_in_place(self.block_of, joins.values())
        self.block_of = {value: block for block in blocks for value in block.members}

    def _refusal(self, reasoner: Reasoner, relation: str, row: Row, why: str) -> InputError:
        output, input = (self.model.names(VALUE)[value] for value in row[:2])
        error = InputError(f"{output} cannot share the memory of {input}: {why}")
        error.add_note(explain(reasoner.subject, (relation, tuple(row))).text())
        return error


def _has_cycle(earlier: Mapping[int, Sequence[int]]) -> bool:
    try:
        TopologicalSorter(earlier).prepare()
    except CycleError:
        return True
    return False
