"""Provides the order and the streams of the nodes, from the model or from the user's schedule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError
from itertools import pairwise
from typing import NamedTuple

from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.core.schedule import NO_STREAM, Schedule
from pyanalyzer.core.session import Computation
from pyanalyzer.core.structure import cycle_text, sibling_edges, sorted_nodes
from pyanalyzer.datalog.syntax import Place, Rows
from pyanalyzer.errors import InputError

DEFAULT_STREAM = 0
"""The stream of a node that neither the model nor a schedule assigns, so that such nodes run in turn."""
_MAIN_GRAPH = -1


class _ScheduleLine(NamedTuple):
    place: Place
    stream: int


@dataclass
class OrderProvider:
    """Provides the places and streams of the nodes: the relations that are declared with `provider=order`."""

    model: Model
    schedule: Schedule = field(default_factory=Schedule)

    def rows(self, relation: str) -> Rows:
        """Return the rows of one of these relations."""
        if relation == "is_sequential":
            return [()] if self._is_sequential else []
        if self._is_stored:
            return self.model.rows(relation)  # a fact folder holds them as they were exported
        if relation == "on_stream":
            return [(node, stream) for node, stream in enumerate(self._streams) if stream != NO_STREAM]
        if relation == "unlisted_node":
            return self._unlisted_nodes()
        if relation == "node_place":
            return [(node, place) for place, node in enumerate(self._ordered_nodes)]
        if relation == "stream_next_anywhere":
            return self._stream_edges(self._ordered_nodes, scope={})
        return self._stream_edges(self._ordered_nodes, self._scope)

    @property
    def _is_stored(self) -> bool:
        """Whether the model states the order itself, and no schedule replaces it."""
        return self.schedule == Schedule() and bool(self.model.rows("node_place"))

    @cached_property
    def _is_sequential(self) -> bool:
        """Whether all nodes are on one stream, in one tree of graphs that their places list in preorder."""
        on_stream = self.rows("on_stream")
        if (
            len({node for node, _ in on_stream}) < self.model.count(NODE)
            or len({stream for _, stream in on_stream}) > 1
        ):
            return False
        subgraphs = self.model.rows("subgraph")
        owned = {graph for _, _, graph in subgraphs}
        if len(owned) < len(subgraphs) or not owned.issuperset(self._scope.values()):
            return False
        if self._is_stored and self._scope:  # anyone can write a fact folder
            place_of: dict[int, int] = dict(self.rows("node_place"))
            nodes = sorted(place_of, key=place_of.__getitem__)
            return nodes == _in_preorder(nodes, self._scope, subgraphs)
        return True

    def _unlisted_nodes(self) -> Rows:
        """List the nodes of the main graph that a plan's order leaves out."""
        listed = set(self.schedule.order)
        if not listed:
            return []
        return [(node,) for node in main_graph_nodes(self.model) if node not in listed]

    @cached_property
    def _scope(self) -> dict[int, int]:
        """The graph of each node that is not in the main graph."""
        return dict(self.model.rows("node_scope"))

    @cached_property
    def _scheduled(self) -> dict[int, _ScheduleLine]:
        """The nodes of the schedule file, in its order."""
        lines: dict[int, _ScheduleLine] = {}
        for place, name, stream in self.schedule.listed:
            node = self.model.id_at(NODE, name, place)
            if node in lines:
                raise place.error(f"{name} is listed twice")
            lines[node] = _ScheduleLine(place, stream)
        return lines

    @cached_property
    def _streams(self) -> list[int]:
        """The stream of each node. Once a schedule lists a node of a graph, the others there are on none."""
        count = self.model.count(NODE)
        if self.schedule.is_any:
            streams = [NO_STREAM] * count
        else:
            streams = [DEFAULT_STREAM] * count
            for node, stream in self.model.rows("node_stream"):
                streams[node] = stream
        if scheduled_graphs := {self._scope.get(node) for node in self._scheduled}:
            for node in range(count):
                if node in self._scheduled:
                    streams[node] = self._scheduled[node].stream
                elif self._scope.get(node) in scheduled_graphs:
                    streams[node] = NO_STREAM
        return streams

    def _stream_edges(self, nodes: Sequence[int], scope: Mapping[int, int]) -> list[tuple[int, int]]:
        """Pair each of `nodes` with the next one that has the same stream and the same graph in `scope`."""
        last: dict[tuple[int | None, int], int] = {}
        edges, streams = [], self._streams
        for node in nodes:
            key = scope.get(node), streams[node]
            if key in last and streams[node] != NO_STREAM:
                edges.append((last[key], node))
            last[key] = node
        return edges

    def _event_edges(self) -> list[tuple[int, int]]:
        """Pair the sender of each event with the nodes of its graph that wait for it."""
        senders = {event: node for node, event in self.model.rows("sends_event")}
        return [
            (senders[event], node)
            for node, event in self.model.rows("awaits_event")
            if event in senders and self._scope.get(senders[event]) == self._scope.get(node)
        ]

    @cached_property
    def _ordered_nodes(self) -> list[int]:
        """All nodes, in an order that respects every edge and stream."""
        edges, events, count = sibling_edges(self.model), self._event_edges(), self.model.count(NODE)
        try:
            nodes = _sorted_to_follow(self.schedule.order, count, edges)
            if events or self._scheduled:
                unscheduled = [node for node in nodes if node not in self._scheduled]
                stream_edges = self._stream_edges([*self._scheduled, *unscheduled], self._scope)
                nodes = sorted_nodes(count, [*edges, *events, *stream_edges])
        except CycleError as error:
            _, cycle = error.args
            raise self._contradiction(cycle) from None
        if not self._scope:
            return nodes
        return _in_preorder(nodes, self._scope, self.model.rows("subgraph"))

    def _contradiction(self, cycle: Sequence[int]) -> InputError:
        shown = cycle_text(cycle, self.model.names(NODE))
        cause = f"this order contradicts the edges, since each of these waits for the one before: {shown}"
        if places := [self._scheduled[node].place for node in cycle if node in self._scheduled]:
            return min(places).error(cause)
        return InputError(f"{self.schedule.order_source or 'the streams and events of the model'}: {cause}")


def main_graph_nodes(model: Model) -> list[int]:
    """List the nodes of the main graph in file order. The order in a plan file holds positions in this."""
    inner = {node for node, _ in model.rows("node_scope")}
    return [node for node in range(model.count(NODE)) if node not in inner]


def _sorted_to_follow(order: Sequence[int], count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Sort all nodes so that they keep both `order` and the edges. Raises CycleError."""
    position = {node: index for index, node in enumerate(order)}
    if len(position) == count and all(position[before] < position[after] for before, after in edges):
        return list(order)  # as with most plans, there is nothing left to sort
    return sorted_nodes(count, [*edges, *pairwise(order)])


def _in_preorder(nodes: Sequence[int], scope: Mapping[int, int], subgraphs: Rows) -> list[int]:
    """Rearrange `nodes` so that each owner of subgraphs is followed by their nodes, graph by graph."""
    owner_of = {graph: node for node, _, graph in subgraphs}
    children: dict[int | None, list[int]] = {}
    for node in sorted(nodes, key=lambda node: scope.get(node, _MAIN_GRAPH)):
        owner = owner_of.get(scope.get(node, _MAIN_GRAPH))
        children.setdefault(owner, []).append(node)
    ordered, stack = [], children[None][::-1]
    while stack:
        node = stack.pop()
        ordered.append(node)
        stack += reversed(children.get(node, ()))
    return ordered


ORDER = Computation(
    name="order", reads=(), start=lambda session: OrderProvider(session.model, session.settings.schedule)
)
