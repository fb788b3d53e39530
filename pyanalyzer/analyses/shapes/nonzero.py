"""Which dims of the inputs cannot be 0, since a node that always runs would then fail."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from pyanalyzer.analyses.shapes.dims import Symbol

if TYPE_CHECKING:
    from pyanalyzer.analyses.shapes.propagation import Propagation


class NonzeroDims:
    """`results` are the values that every run computes."""

    def __init__(self, propagation: Propagation, results: Collection[int]) -> None:
        self.propagation, self.results = propagation, results
        self.is_wanted = False
        """Whether some size would be known if more dims could not be 0."""
        self.came_late = False
        """Whether a bound was raised after a size that wanted it had been inferred."""
        self._needs: list[tuple[int, Symbol]] = []

    def require(self, node: int, symbols: Iterable[Symbol]) -> None:
        """Record that `node` fails if one of `symbols` is 0."""
        # After a disputed rank, another pass may find that the node has other sizes.
        if not self.propagation.current_pass.disputes:
            self._needs += [(node, symbol) for symbol in symbols if symbol.low == 0 < symbol.high]

    def raise_bounds(self) -> bool:
        """Give the dims that cannot be 0 a lower bound of 1. Says whether any lacked it."""
        needs, self._needs = self._needs, []
        infos = self.propagation.infos
        dims = {dim for value in self.propagation.presets.inputs for dim in infos[value].shape or ()}
        found = [
            symbol
            for node, symbol in needs
            if symbol.low == 0
            and symbol.dim() in dims
            and not self._computed.isdisjoint(self.propagation.outputs[node])
        ]
        for symbol in found:
            symbol.low = 1
        self.came_late |= self.is_wanted and bool(found)
        return bool(found)

    @cached_property
    def _computed(self) -> set[int]:
        """Values that every run computes: a result follows from them, by way of no branch and no loop."""
        values = set(self.results)
        self._add_sources(None, values)
        return values

    def _add_sources(self, graph: int | None, values: set[int]) -> None:
        inputs, outputs = self.propagation.inputs, self.propagation.outputs
        owners = self.propagation.control.graphs
        for node in reversed(self.propagation.order.get(graph, ())):
            if node in owners:
                self._add_sources_of_call(node, values)
            elif inputs[node] and not values.isdisjoint(outputs[node]):
                values.update(inputs[node])

    def _add_sources_of_call(self, node: int, values: set[int]) -> None:
        arguments, outputs = self.propagation.inputs[node], self.propagation.outputs[node]
        for body in self.propagation.control.graphs[node]:
            if body.kind != "function":
                continue
            for position, port in body.ports.items():
                if port < len(outputs) and outputs[port] in values:
                    values.add(body.results[position])
            self._add_sources(body.graph, values)
            for position, slot in body.slots.items():
                if slot < len(arguments) and body.parameters[position] in values:
                    values.add(arguments[slot])
