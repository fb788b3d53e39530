"""Find the dims of the inputs that cannot be 0, because a node that always runs would then fail."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from pyanalyzer.analyses.shapes.dims import Dim, Symbol


class NonzeroDims:
    """Collects what nodes require, and raises the lower bounds of symbols once that would help.

    `input_dims` lists the dims of the model's inputs, and `always_runs` says whether a node runs every time.
    """

    def __init__(self, input_dims: Callable[[], set[Dim]], always_runs: Callable[[int], bool]) -> None:
        self._input_dims, self._always_runs = input_dims, always_runs
        self.would_help = False
        """Whether some size would be known if more dims could not be 0."""
        self.raised_too_late = False
        """Whether a bound was raised after a size that needed it had been inferred."""
        self._requirements: list[tuple[int, Symbol]] = []

    def require(self, node: int, symbols: Iterable[Symbol]) -> None:
        """Record that `node` fails if one of `symbols` is 0."""
        self._requirements += [(node, symbol) for symbol in symbols if symbol.low == 0 < symbol.high]

    def raise_bounds(self) -> bool:
        """Give the dims that cannot be 0 a lower bound of 1, and say whether any lacked it."""
        requirements, self._requirements = self._requirements, []
        input_dims = self._input_dims()
        has_raised = False
        for node, symbol in requirements:
            if symbol.low == 0 and symbol.dim() in input_dims and self._always_runs(node):
                symbol.low = 1
                has_raised = True
        if has_raised and self.would_help:
            self.raised_too_late = True
        return has_raised
