"""What a format provides so that its constants can be read, hashed and computed."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from pyanalyzer.analyses.shapes.tensor_info import Array, TensorInfo
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.core.edits import NewNode
from pyanalyzer.core.model import Model
from pyanalyzer.datalog.syntax import Row


class EvaluationError(Exception):
    """A constant could not be read or computed. The message says why."""


class ScaledProduct(NamedTuple):
    """How a product must change in order to give what the scaling after it gave."""

    operands: Sequence[Array]
    """Its new inputs from the second slot on: the weights, and any bias."""
    new_op: str | None = None
    dropped_attributes: Sequence[str] = ()


class Evaluator:
    """Reads and computes the constants of one model. This base class only hashes what the model stores."""

    copy_op = ""
    """The operator that returns its input."""
    join_vectors = NewNode("", inputs=(), outputs=())
    """A node with no operands that joins vectors end to end."""
    permutation_attribute = ""
    """The attribute that holds the axes of a transpose."""
    literal_zero_attribute = ""
    """The attribute of a reshape that makes a 0 in its target a size like any other."""
    initializers_are_inputs = False

    def __init__(self, model: Model) -> None:
        self.model = model

    def unreadable(self) -> Mapping[int, str]:
        """Map each stored value that cannot be read to the reason, as in "are absent"."""
        return {}

    def external_bytes(self) -> Mapping[int, int]:
        """Map each stored value that lies in a side file to its size."""
        return {}

    def read(self, value: int) -> Array:
        """Return the elements of a stored value. Raises EvaluationError."""
        raise EvaluationError(f"the weights of {self.model.description} cannot be read")

    def digest(self, value: int, most_bytes: int | None = None) -> bytes | None:
        """Hash a stored value, or only its first `most_bytes` bytes. Returns None if it cannot be read."""
        tensor = self.model.tensor(value)
        data = tensor.read() if tensor else None
        return None if data is None else sha256(data[:most_bytes]).digest()

    def evaluate(self, node: int, inputs: Sequence[Array | None]) -> Sequence[Array]:
        """Compute the outputs of a node by port, from its inputs by slot. Raises EvaluationError."""
        raise EvaluationError(f"the operators of {self.model.description} cannot be run")

    def scaled_product(
        self, product: int, operands: Sequence[Array], scaling: int, constants: Sequence[Array]
    ) -> ScaledProduct:
        """Fold the node `scaling` into `product`, given the stored inputs of each. Raises EvaluationError."""
        raise EvaluationError(f"the weights of {self.model.description} cannot be scaled")

    def zero_copies_size(self, node: int) -> bool:
        """Say whether a 0 in the target of this reshape stands for the input's size on that axis."""
        return False

    def composed_axes(self, edges: Edges, infos: Sequence[TensorInfo]) -> Iterable[Row]:
        """Give the rows of the relation of this name."""
        return ()

    def sequence_sizes(self, edges: Edges, infos: Sequence[TensorInfo]) -> Iterable[Row]:
        """Give the rows of the relation of this name."""
        return ()

    def sequence_position(self, edges: Edges, infos: Sequence[TensorInfo]) -> Iterable[Row]:
        """Give the rows of the relation of this name."""
        return ()

    def split_like(self, node: int) -> NewNode:
        """Return a node with no operands that cuts as `node` does. It is to read the data and the sizes."""
        raise NotImplementedError

    def shadowed(self) -> Collection[int]:
        """List the values whose name means another value in some graph inside their own."""
        return ()

    def file_bytes(self) -> int:
        """Return the size of the model as it would be written, with its side files."""
        return 0
