"""State the facts about a node that scales the result of a convolution or a matrix product."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.analyses.simplify.evaluator import EvaluationError, Evaluator
from pyanalyzer.datalog.syntax import Row


class Scales:
    """Each public method gives the rows of the relation of its name."""

    def __init__(
        self,
        edges: Edges,
        infos: Sequence[TensorInfo],
        evaluator: Evaluator,
        *,
        product_ops: Collection[str],
        scaling_ops: Collection[str],
    ) -> None:
        self.edges, self.infos, self.evaluator = edges, infos, evaluator
        products = {edges.first_output(node): node for node in edges.nodes_of(*product_ops)}
        self._pairs = [
            (node, slot, products[value])
            for node in edges.nodes_of(*scaling_ops)
            for slot, value in edges.by_slot(node).items()
            if value in products
        ]
        """Each node that may scale a product, with the slot at which it reads it, and the product's node."""

    def float_tensor(self) -> set[Row]:
        """List the operands that have 32 or 64 bits. In fewer, a scaled weight would lose too much."""
        rows: set[Row] = set()
        for node, _, product in self._pairs:
            for value in (*self.edges.by_slot(node).values(), *self.edges.by_slot(product).values()):
                info = self.infos[value]
                if info.dtype in ("float32", "float64") and info.shape is not None:
                    rows.add((value, info.dtype, len(info.shape)))
        return rows

    def column_matrix(self) -> set[Row]:
        """List the operands of the products that have several rows and one column."""
        rows: set[Row] = set()
        for _, _, product in self._pairs:
            for value in self.edges.by_slot(product).values():
                shape = self.infos[value].shape or ()
                if len(shape) == 2 and shape[0] != 1 and shape[1] == 1:
                    rows.add((value,))
        return rows

    def scale_axis(self) -> Iterator[Row]:
        """Find the one axis of the product along which each stored positive factor may vary."""
        for node, slot, product in self._pairs:
            result, factor = self.edges.first_output(product), self.edges.input(node, 1 - slot)
            if len(self.edges.inputs[node]) != 2 or result is None or factor is None:
                continue
            axes = _axes_that_cover(self.infos[factor], self.infos[result])
            if axes and self._is_positive(factor):
                yield from ((node, slot, axis) for axis in axes)

    def _is_positive(self, factor: int) -> bool:
        try:
            elements = self.evaluator.read(factor)
        except EvaluationError:
            return False
        return bool(np.all((elements > 0) & np.isfinite(elements)))


def _axes_that_cover(factor: TensorInfo, scaled: TensorInfo) -> Sequence[int]:
    """List each axis of `scaled` outside which `factor` has size 1. None does if the shape would change."""
    if factor.shape is None or scaled.shape is None or len(factor.shape) > len(scaled.shape):
        return ()
    first_axis = len(scaled.shape) - len(factor.shape)
    varying = {axis: size for axis, size in enumerate(factor.shape, first_axis) if size != 1}
    if not varying:
        return range(len(scaled.shape))
    if len(varying) == 1 and all(size == scaled.shape[axis] for axis, size in varying.items()):
        return list(varying)
    return ()
