"""Read and compute the constants of an ONNX model, with onnx's reference implementation."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto

from pyanalyzer.analyses.shapes.tensor_info import Array, TensorInfo
from pyanalyzer.analyses.simplify.arithmetic import is_known
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.analyses.simplify.evaluator import EvaluationError, Evaluator
from pyanalyzer.core.edits import NewNode
from pyanalyzer.core.model import data_file
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx import weights
from pyanalyzer.formats.onnx.constants import FIRST_IR_WITH_PLAIN_INITIALIZERS
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.reference_limits import disputed_case
from pyanalyzer.formats.onnx.weight_patterns import weight_patterns
from pyanalyzer.util.messages import one_line

_CHUNK_BYTES = 2**22
_COMPUTED_DTYPES = frozenset(
    [
        "bool",
        "float16",
        "float32",
        "float64",
        *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)),
    ]
)


class OnnxEvaluator(Evaluator):
    """Reads external weights only on request, and holds a bounded number of their bytes."""

    model: OnnxModel
    copy_op = "Identity"
    join_vectors = NewNode("Concat", inputs=(), outputs=(), attributes={"axis": 0})
    permutation_attribute = "perm"
    literal_zero_attribute = "allowzero"

    def __init__(self, model: OnnxModel) -> None:
        super().__init__(model)
        self.initializers_are_inputs = model.proto.ir_version < FIRST_IR_WITH_PLAIN_INITIALIZERS

    def unreadable(self) -> Mapping[int, str]:
        """Map each value that is sparse or absent to that reason."""
        reasons = {value: "are sparse" for value, tensor in self._stored.items() if tensor is None}
        for value, extent in self._external.items():
            if self._file_of(extent) is None:
                reasons[value] = "are absent"
        return reasons

    def external_bytes(self) -> Mapping[int, int]:
        """Map each value that lies in a side file to its size."""
        return {value: extent.length for value, extent in self._external.items()}

    def read(self, value: int) -> Array:
        """Return the elements of an initializer or a Constant. Raises EvaluationError."""
        tensor = self.model.tensor(value)
        if tensor is None or tensor.dtype not in _COMPUTED_DTYPES:
            raise EvaluationError("an input is sparse, or of a type that is not computed")
        data, dtype = tensor.read(), np.dtype(tensor.dtype)
        if data is None or len(data) != dtype.itemsize * np.prod(tensor.shape, dtype=np.int64):
            raise EvaluationError("the data of an input is absent or damaged")
        return np.frombuffer(data, dtype).reshape(tensor.shape)

    def digest(self, value: int, most_bytes: int | None = None) -> bytes | None:
        """Hash a stored value. An external one is read in chunks."""
        extent = self._external.get(value)
        if extent is None:
            return super().digest(value, most_bytes)
        path = self._file_of(extent)
        if path is None:
            return None
        digest = sha256()
        for chunk in _chunks(path, extent.offset, min(extent.length, most_bytes or extent.length)):
            digest.update(chunk)
        return digest.digest()

    def evaluate(self, node: int, inputs: Sequence[Array | None]) -> Sequence[Array]:
        """Run one node. The caller must check the types and shapes, which the reference can get wrong."""
        scope, written = self.model.export.scope_of_node(node), self.model.export.written(node)
        attributes = [each for each in map(scope.resolved, written.attribute) if each is not None]
        if written.op_type == "BatchNormalization":
            epsilon = next((each.f for each in attributes if each.name == "epsilon"), 1e-5)
            is_per_element = any(each.name == "spatial" and not each.i for each in attributes)
            if is_per_element or scope.opsets.get("", 0) < 7:
                raise EvaluationError("this old form of the operator is not computed")
            if len(written.output) > 1 or self._integer(node, "training_mode"):
                raise EvaluationError("it is in training mode")
            return [_normalised(*inputs, epsilon=epsilon)]
        if case := disputed_case(written.op_type, inputs):
            raise EvaluationError(f"runtimes disagree about {case}")
        from onnx.reference import ReferenceEvaluator  # slow to import, and many models need none

        feeds = {f"x{slot}": array for slot, array in enumerate(inputs) if array is not None}
        names = [f"x{slot}" if array is not None else "" for slot, array in enumerate(inputs)]
        outputs = [f"y{port}" for port in range(len(written.output))]
        plain = NodeProto(op_type=written.op_type, input=names, output=outputs, attribute=attributes)
        # Given a bare node, the evaluator would ignore the opset.
        graph = GraphProto(node=[plain], output=[{"name": name} for name in outputs])
        if scope.opsets.get("", 0) < _FIRST_OPSET.get(written.op_type, 7):
            raise EvaluationError("this old form of the operator is not computed")
        try:
            with np.errstate(divide="raise", invalid="raise", over="raise"):
                results: Any = ReferenceEvaluator(graph, opsets={"": scope.opsets[""]}).run(None, feeds)
        except Exception as error:  # the reference lacks some versions and cases, and raises anything
            raise EvaluationError(one_line(error, 120) or type(error).__name__) from None
        arrays = [np.asarray(result) for result in results]
        if any(array.dtype.name not in _COMPUTED_DTYPES for array in arrays):
            raise EvaluationError("its result is of a type that is not computed")
        return arrays

    def zero_copies_size(self, node: int) -> bool:
        """Say whether a Reshape lacks `allowzero`."""
        return not self._integer(node, "allowzero")

    def _integer(self, node: int, name: str) -> int:
        """Return an integer attribute whose default is 0."""
        scope, written = self.model.export.scope_of_node(node), self.model.export.written(node)
        given = (scope.resolved(each) for each in written.attribute if each.name == name)
        return next((each.i for each in given if each is not None), 0)

    def composed_axes(self, edges: Edges, infos: Sequence[TensorInfo]) -> Iterator[Row]:
        """Give the axes that an Unsqueeze and the Unsqueeze before it insert together."""
        inserted = {}
        for node in edges.nodes_of("Unsqueeze"):
            axes, output = _known_entries(edges.input(node, 1), infos), edges.first_output(node)
            shape = None if output is None else infos[output].shape
            if axes and shape:
                inserted[output] = {axis % len(shape) for axis in axes}, len(shape), node
        for outer, rank, node in inserted.values():
            if edges.input(node, 0) in inserted:
                inner, _, _ = inserted[edges.input(node, 0)]
                old_axes = [axis for axis in range(rank) if axis not in outer]
                yield node, ",".join(map(str, sorted(outer | {old_axes[axis] for axis in inner})))

    def sequence_sizes(self, edges: Edges, infos: Sequence[TensorInfo]) -> Iterator[Row]:
        """Give the sizes of the parts of each SplitToSequence that a Split can stand for."""
        for node in edges.nodes_of("SplitToSequence"):
            output, opset = edges.first_output(node), self.model.export.scope_of_node(node).opsets.get("", 0)
            # With no sizes the parts may lose their axis, and before opset 13 Split takes none as an input.
            if output is None or edges.input(node, 1) is None or opset < 13:
                continue
            axis = self._integer(node, "axis")
            sizes = [part.shape[axis] if part.shape else None for part in infos[output].items or ()]
            if sizes and all(isinstance(size, int) for size in sizes):
                yield node, ",".join(map(str, sizes))

    def sequence_position(self, edges: Edges, infos: Sequence[TensorInfo]) -> Iterator[Row]:
        """Give the position, from the front, that each SequenceAt is known to read."""
        for node in edges.nodes_of("SequenceAt"):
            sequence, position = edges.input(node, 0), _known_entries(edges.input(node, 1), infos)
            length = 0 if sequence is None else len(infos[sequence].items or ())
            if len(position) == 1 and -length <= position[0] < length:
                yield node, position[0] % length

    def split_like(self, node: int) -> NewNode:
        """Return a Split along the axis of a SplitToSequence."""
        return NewNode("Split", inputs=(), outputs=(), attributes={"axis": self._integer(node, "axis")})

    def shadowed(self) -> Collection[int]:
        """List the values whose name an inner graph defines again."""
        values: set[int] = set()
        for scope in self.model.export.scopes:
            outer = scope.visible
            while outer is not None:
                values.update(outer[name] for name in scope.keys() & outer.keys())
                outer = outer.visible
        return values

    def weight_patterns(self, pairs: Iterable[tuple[str, str]]) -> Sequence[object]:
        """Return the patterns for some pairs of a product and a scaling."""
        return [pattern for product, scaling in pairs for pattern in weight_patterns(product, scaling)]

    def file_bytes(self) -> int:
        """Return the size of the protobuf and of the external data that it refers to."""
        return self.model.proto.ByteSize() + sum(extent.length for extent in set(self._external.values()))

    @cached_property
    def _stored(self) -> dict[int, TensorProto | None]:
        """The tensor of each initializer and Constant, or None for a sparse one."""
        return {value: self.model.stored_tensor(value) for value, _ in self.model.rows("stored_bytes")}

    @cached_property
    def _external(self) -> dict[int, weights.Extent]:
        """Where the data of each external initializer or constant lies."""
        extents = {}
        for value, tensor in self._stored.items():
            if tensor is not None and tensor.data_location == TensorProto.EXTERNAL:
                extents[value] = weights.extent_of(tensor)
        return extents

    def _file_of(self, extent: weights.Extent) -> Path | None:
        """Return the side file that holds an extent, if it is there and long enough."""
        try:
            path = data_file(self.model.source, extent.location) if self.model.source else None
        except InputError:
            return None
        if path is None or not path.is_file() or extent.offset + extent.length > path.stat().st_size:
            return None
        return path


_FIRST_OPSET = {"Softmax": 13}
"""The reference computes the earlier versions of these as it does the later ones, which differ."""


def _known_entries(value: int | None, infos: Sequence[TensorInfo]) -> list[int]:
    """List the elements of a value that inference knows. The list is empty for any other."""
    if value is None or not is_known(infos[value]):
        return []
    return infos[value].entries() or []


def _chunks(path: Path, offset: int, length: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(offset)
        for done in range(0, length, _CHUNK_BYTES):
            yield file.read(min(_CHUNK_BYTES, length - done))


def _normalised(*inputs: Any, epsilon: float) -> Array:
    """Compute an inference BatchNormalization. The reference takes one with a momentum to be training."""
    data = inputs[0]
    per_channel = (-1, *[1] * (data.ndim - 2))
    try:
        scale, bias, mean, variance = (each.astype(np.float64).reshape(per_channel) for each in inputs[1:])
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            result: Array = ((data - mean) * (scale / np.sqrt(variance + epsilon)) + bias).astype(data.dtype)
    except (ValueError, FloatingPointError) as error:
        raise EvaluationError(one_line(error, 120)) from None
    return result
