"""Compute the constants and the scaled weights that the rules want folded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyanalyzer.analyses.shapes.tensor_info import Array, TensorInfo
from pyanalyzer.analyses.shapes.wiring import NO_INPUT
from pyanalyzer.analyses.simplify.arithmetic import is_known
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.analyses.simplify.evaluator import EvaluationError, Evaluator, ScaledProduct
from pyanalyzer.util.messages import size_text

_MOST_BYTES = 2**28
"""The largest tensor that is built on the way to a constant."""


class ConstantFolder:
    """Keeps the constants that were asked for. What is computed on the way is dropped, to save memory."""

    def __init__(self, edges: Edges, infos: Sequence[TensorInfo], evaluator: Evaluator) -> None:
        self.edges, self.infos, self.evaluator = edges, infos, evaluator
        self.failures: dict[int, str] = {}
        """By node."""
        self._arrays: dict[int, Array] = {}

    def array(self, value: int) -> Array | None:
        """Return the elements of a value that inference knows, or that `compute` has worked out."""
        info = self.infos[value]
        return info.content if is_known(info) else self._arrays.get(value)

    def compute(self, values: Iterable[int], stored: set[int]) -> None:
        """Work out `values` from the `stored` constants, and note each node that fails on the way."""
        for value in sorted(values):
            if self.array(value) is None:
                self._compute_one(value, stored)

    def _compute_one(self, wanted: int, stored: set[int]) -> None:
        found: dict[int, Array] = {}
        waiting = [wanted]
        while waiting:
            if waiting[-1] in found:
                waiting.pop()
                continue
            node = self.edges.producers[waiting[-1]]
            inputs = self.edges.by_slot(node).values()
            missing = [x for x in inputs if x not in found and x not in stored and self.array(x) is None]
            if missing:
                waiting += missing
                continue
            if node in self.failures:
                return
            try:
                found |= self._outputs(node, found)
            except EvaluationError as error:
                self.failures[node] = str(error)
                return
        self._arrays[wanted] = found[wanted]

    def _outputs(self, node: int, found: dict[int, Array]) -> dict[int, Array]:
        ports = self.edges.by_port(node)
        for value in ports.values():
            size = self.infos[value].bytes
            if size is None:
                raise EvaluationError("the size of its result is not certain")
            if size > _MOST_BYTES:
                raise EvaluationError(f"its result would take {size_text(size)}")
        inputs = [
            None if value == NO_INPUT else self._input(value, found) for value in self.edges.inputs[node]
        ]
        arrays = self.evaluator.evaluate(node, inputs)
        for port, value in ports.items():
            info = self.infos[value]
            if port >= len(arrays) or (arrays[port].dtype.name, arrays[port].shape) != (
                info.dtype,
                info.shape,
            ):
                raise EvaluationError(f"its result is not the {info!r} that inference expects")
        return {value: arrays[port] for port, value in ports.items()}

    def _input(self, value: int, found: dict[int, Array]) -> Array:
        array = found.get(value)
        if array is None:
            array = self.array(value)
        return self.evaluator.read(value) if array is None else array


class ScaleFolder:
    """Keeps the scaled weights that were asked for."""

    def __init__(self, edges: Edges, evaluator: Evaluator) -> None:
        self.edges, self.evaluator = edges, evaluator
        self.products: dict[int, ScaledProduct] = {}
        """By the node that scales."""
        self.failures: dict[int, str] = {}
        """By the node that scales."""

    def compute(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Fold the first node of each pair into the product that is the second, or note why that fails."""
        for node, product in pairs:
            if node not in self.products:
                try:
                    self.products[node] = self._scaled(node, product)
                except EvaluationError as error:
                    self.failures[node] = str(error)

    def _scaled(self, node: int, product: int) -> ScaledProduct:
        edges, read = self.edges, self.evaluator.read
        result = edges.first_output(product)
        operands = [read(value) for slot, value in edges.by_slot(product).items() if slot > 0]
        constants = [read(value) for value in edges.by_slot(node).values() if value != result]
        return self.evaluator.scaled_product(product, operands, node, constants)
