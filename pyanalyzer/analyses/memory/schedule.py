"""Streams and order, from the model or from the user, as facts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError
from itertools import pairwise

from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.core.schedule import NO_STREAM, Schedule
from pyanalyzer.core.session import Computation
from pyanalyzer.core.structure import cycle_text, sibling_edges, sorted_nodes
from pyanalyzer.datalog.syntax import Place, Rows
from pyanalyzer.errors import InputError


@dataclass
class Order:
    """Provides the places and streams of the nodes."""

    model: Model
    schedule: Schedule = field(default_factory=Schedule)

    def rows(self, relation: str) -> Rows:
        if self.schedule == Schedule() and self.model.rows("node_place"):  # as a fact folder was exported
            return self.model.rows(relation)
        if relation == "on_stream":
            return [each for each in enumerate(self.streams) if each[1] != NO_STREAM]
        if relation == "unlisted_node":
            listed = set(self.schedule.order)
            return [
                (node,)
                for node in range(len(self.streams) if listed else 0)
                if node not in listed and node not in self._scope
            ]
        if relation == "node_place":
            return list(zip(self._places, range(len(self._places)), strict=True))
        return self._stream_steps(self._places, {} if relation == "stream_next_anywhere" else self._scope)

    @cached_property
    def _scope(self) -> dict[int, int]:
        return dict(self.model.rows("node_scope"))

    @cached_property
    def _listed(self) -> dict[int, tuple[Place, int]]:
        listed: dict[int, tuple[Place, int]] = {}
        for place, name, stream in self.schedule.listed:
            node = self.model.id_at(NODE, name, place)
            if listed.setdefault(node, (place, stream))[0] is not place:
                raise place.error(f"{name} is listed twice")
        return listed

    @cached_property
    def streams(self) -> list[int]:
        """Once a schedule lists a node of a graph, that graph's unlisted nodes are on no stream."""
        scheduled = {self._scope.get(node) for node in self._listed}
        streams = [NO_STREAM if self.schedule.is_any else 0] * self.model.count(NODE)
        for node, stream in () if self.schedule.is_any else self.model.rows("node_stream"):
            streams[node] = stream
        for node in range(len(streams) if scheduled else 0):
            if self._scope.get(node) in scheduled:
                streams[node] = self._listed[node][1] if node in self._listed else NO_STREAM
        return streams

    def _stream_steps(self, nodes: Sequence[int], scope: Mapping[int, int]) -> list[tuple[int, int]]:
        last: dict[tuple[int | None, int], int] = {}
        steps, streams = [], self.streams
        for node in nodes:
            key = scope.get(node), streams[node]
            if key in last and streams[node] != NO_STREAM:
                steps.append((last[key], node))
            last[key] = node
        return steps

    @cached_property
    def _places(self) -> list[int]:
        """Every node, each owner followed by what it holds."""
        edges, count, scope = sibling_edges(self.model), self.model.count(NODE), self._scope
        senders: dict[int, int] = {event: node for node, event in self.model.rows("sends_event")}
        events = [
            (senders[event], node) for node, event in self.model.rows("awaits_event") if event in senders
        ]
        events = [(send, wait) for send, wait in events if scope.get(send) == scope.get(wait)]
        try:
            nodes = sorted_nodes(count, [*edges, *pairwise(self.schedule.order)])
            if events or self._listed:
                given = [*self._listed, *(node for node in nodes if node not in self._listed)]
                nodes = sorted_nodes(count, [*edges, *events, *self._stream_steps(given, scope)])
        except CycleError as error:
            raise self._contradiction(error.args[1]) from None
        return _owners_first(nodes, scope, self.model.rows("subgraph")) if scope else nodes

    def _contradiction(self, cycle: Sequence[int]) -> InputError:
        shown = cycle_text(cycle, self.model.names(NODE))
        cause = f"this order contradicts the edges, since each of these waits for the one before: {shown}"
        if places := [self._listed[node][0] for node in cycle if node in self._listed]:
            return min(places).error(cause)
        return InputError(f"{self.schedule.order_source or 'the streams and events of the model'}: {cause}")


def _owners_first(nodes: Sequence[int], scope: Mapping[int, int], subgraphs: Rows) -> list[int]:
    owner = {graph: node for node, _, graph in subgraphs}
    held: dict[int | None, list[int]] = {}
    for node in sorted(nodes, key=lambda node: scope.get(node, -1)):
        held.setdefault(owner.get(scope.get(node, -1)), []).append(node)
    places, waiting = [], held[None][::-1]
    while waiting:
        places.append(waiting.pop())
        waiting += held.get(places[-1], [])[::-1]
    return places


ORDER = Computation("order", (), lambda session: Order(session.model, session.settings.schedule))
