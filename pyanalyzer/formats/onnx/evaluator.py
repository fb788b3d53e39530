"""Give simplifying what it needs to know of an ONNX model. The work is done in the package `simplify`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from pyanalyzer.analyses.shapes.tensor_info import Array, TensorInfo
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.analyses.simplify.evaluator import Evaluator, ScaledProduct
from pyanalyzer.core.edits import NewNode
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.formats.onnx.constants import FIRST_IR_WITH_PLAIN_INITIALIZERS
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.simplify import layout, operators, scaled_weights
from pyanalyzer.formats.onnx.simplify.nodes import ResolvedNode
from pyanalyzer.formats.onnx.simplify.stored import StoredTensors


class OnnxEvaluator(Evaluator):
    """Reads and computes the constants of one ONNX model."""

    model: OnnxModel
    copy_op = "Identity"
    join_vectors = NewNode("Concat", inputs=(), outputs=(), attributes={"axis": 0})
    permutation_attribute = "perm"
    literal_zero_attribute = "allowzero"

    def __init__(self, model: OnnxModel) -> None:
        super().__init__(model)
        self.initializers_are_inputs = model.proto.ir_version < FIRST_IR_WITH_PLAIN_INITIALIZERS
        self._stored = StoredTensors(model)

    def unreadable(self) -> Mapping[int, str]:
        return self._stored.unreadable()

    def external_bytes(self) -> Mapping[int, int]:
        return {value: extent.length for value, extent in self._stored.external.items()}

    def read(self, value: int) -> Array:
        return self._stored.read(value)

    def digest(self, value: int, most_bytes: int | None = None) -> bytes | None:
        if value in self._stored.external:
            return self._stored.external_digest(value, most_bytes)
        return super().digest(value, most_bytes)

    def file_bytes(self) -> int:
        return self._stored.file_bytes

    def evaluate(self, node: int, inputs: Sequence[Array | None]) -> Sequence[Array]:
        return operators.evaluate(ResolvedNode(self.model, node), inputs)

    def scaled_product(
        self, product: int, operands: Sequence[Array], scaling: int, constants: Sequence[Array]
    ) -> ScaledProduct:
        return scaled_weights.scaled_product(
            ResolvedNode(self.model, product), operands, ResolvedNode(self.model, scaling), constants
        )

    def zero_copies_size(self, node: int) -> bool:
        return not ResolvedNode(self.model, node).integer("allowzero")

    def composed_axes(self, edges: Edges, infos: Sequence[TensorInfo]) -> Iterable[Row]:
        return layout.composed_axes(edges, infos)

    def sequence_sizes(self, edges: Edges, infos: Sequence[TensorInfo]) -> Iterable[Row]:
        return layout.sequence_sizes(self.model, edges, infos)

    def sequence_position(self, edges: Edges, infos: Sequence[TensorInfo]) -> Iterable[Row]:
        return layout.sequence_position(edges, infos)

    def split_like(self, node: int) -> NewNode:
        axis = ResolvedNode(self.model, node).integer("axis")
        return NewNode("Split", inputs=(), outputs=(), attributes={"axis": axis})

    def shadowed(self) -> Collection[int]:
        """List the values whose name an inner graph defines again."""
        values: set[int] = set()
        for scope in self.model.export.scopes:
            outer = scope.visible
            while outer is not None:
                values.update(outer[name] for name in scope.keys() & outer.keys())
                outer = outer.visible
        return values
