"""Which dims of the inputs cannot be 0, since a node that always runs would then fail."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from pyanalyzer.inference.dims import Symbol

if TYPE_CHECKING:
    from pyanalyzer.inference.propagation import Propagation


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
            if symbol.low == 0 and symbol.dim() in dims and node in self._feeding_results
        ]
        for symbol in found:
            symbol.low = 1
        self.came_late |= self.is_wanted and bool(found)
        return bool(found)

    @cached_property
    def _feeding_results(self) -> set[int]:
        """Nodes that surely run: a result is computed from theirs, by way of no branch and no loop."""
        propagation, wanted, found = self.propagation, set(self.results), set()

        def visit(graph: int | None) -> None:
            for node in reversed(propagation.order.get(graph, ())):
                if wanted.isdisjoint(outputs := propagation.outputs[node]):
                    continue
                if node not in propagation.control.graphs:
                    found.add(node)
                    wanted.update(propagation.inputs[node])
                    continue
                arguments = propagation.inputs[node]
                for body in propagation.control.graphs[node]:
                    if body.kind == "function":
                        wanted.update(
                            body.results[position]
                            for position, port in body.ports.items()
                            if port < len(outputs) and outputs[port] in wanted
                        )
                        visit(body.graph)
                        wanted.update(
                            arguments[slot]
                            for position, slot in body.slots.items()
                            if slot < len(arguments) and body.parameters[position] in wanted
                        )

        visit(None)
        return found
