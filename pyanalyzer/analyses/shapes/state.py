"""What inference has found so far."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from pyanalyzer.analyses.shapes.always_computed import always_computed
from pyanalyzer.analyses.shapes.declarations import Declarations
from pyanalyzer.analyses.shapes.dims import Dim
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.nonzero import NonzeroDims
from pyanalyzer.analyses.shapes.passes import InferencePass
from pyanalyzer.analyses.shapes.presets import Presets
from pyanalyzer.analyses.shapes.symbols import Interner, Symbolizer
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.analyses.shapes.wiring import NO_OUTPUT, SPARE_VALUES, Wiring
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE


class InferenceState:
    """The knowledge of each value and the outcome at each node, which propagation fills in."""

    def __init__(self, wiring: Wiring, presets: Presets, reasoner: Reasoner) -> None:
        self.wiring, self.presets, self._reasoner = wiring, presets, reasoner
        self.shape_functions, self.model = presets.shape_functions, presets.model
        self.infos: list[Any] = [None] * (self.model.count(VALUE) + SPARE_VALUES)
        """The TensorInfo of each value, or None for an optional argument that is left out."""
        self.declarations = Declarations(presets, self.infos)
        self.interner = Interner()
        self.nonzero = NonzeroDims(self._input_dims, self._always_runs)
        self.current_pass = InferencePass(self.nonzero)
        self.round = 0
        """How often the current pass has started again because a function raised RunAgain."""
        self.failures: dict[int, str] = {}
        """The message for each node at which inference fails."""
        self.skipped: set[int] = set()
        """The nodes for which no function gave a result."""
        self.excused: set[int] = set()
        """The nodes that fail in a graph that never runs. They count as skipped."""

    def input_infos(self, node: int) -> list[TensorInfo | None]:
        """List what is known of a node's inputs, with None for an empty slot."""
        return [self.infos[value] for value in self.wiring.inputs[node]]

    def view(self, node: int, *, with_outputs: bool = False) -> NodeView:
        """Return a node as an inference function sees it."""
        ports = self.wiring.outputs[node]
        outputs = []
        if with_outputs:
            outputs = [TensorInfo() if value == NO_OUTPUT else self.infos[value] for value in ports]
        return NodeView(
            reader=self.shape_functions.node_reader,
            id=node,
            op=self.wiring.ops[node],
            inputs=self.input_infos(node),
            output_count=len(ports),
            current_pass=self.current_pass,
            outputs=outputs,
            round=self.round,
        )

    def with_presets(
        self, value: int, info: TensorInfo, symbolizer: Symbolizer, stale_sizes: Iterable[int] = ()
    ) -> TensorInfo:
        """Add a value's declared type and the user's bounds to `info`, and give its unknowns symbols."""
        info = symbolizer.finish(value, self.declarations.apply(value, info, stale_sizes))
        if value in self.presets.bounds:
            return symbolizer.finish(value, self.presets.apply_bounds(value, info))
        return info

    def _input_dims(self) -> set[Dim]:
        return {dim for value in self.presets.inputs for dim in self.infos[value].shape or ()}

    def _always_runs(self, node: int) -> bool:
        return not self._always_computed.isdisjoint(self.wiring.outputs[node])

    @cached_property
    def _always_computed(self) -> set[int]:
        return always_computed(self.wiring, self._reasoner)
