"""What a format contributes to inference."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from pyanalyzer.analyses.shapes.dims import Dim, Interval, Unknown, product
from pyanalyzer.analyses.shapes.functions import Function, NodeReader, NodeView, UserFunction
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.util.messages import one_line


class ShapeFunctions:
    """A format's inference functions for one model, and the types that the model states.

    This base class serves a model that is only facts. It has no functions, and reads the declared types.
    """

    declarations_stand = False
    """Whether the format's runtime uses a declared type even where a function infers another."""
    disputing_parties = "the specification and the runtime"
    """Who disagrees about a disputed size, as a message names them."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.node_reader = NodeReader(model)

    def functions(self, op: str) -> Mapping[tuple[str, str], Function]:
        """Return the built-in functions of an operator, by kind and source."""
        return {}

    def adapt(self, function: UserFunction) -> UserFunction:
        """Wrap a user's function, if this format must convert its arguments or results."""
        return function

    def signatures(self) -> Sequence[Hashable]:
        """Return a signature per node. Nodes with the same one give the same results for the same inputs."""
        return range(self.model.count(NODE))

    def describe_missing_function(self, op: str) -> tuple[str, str]:
        """Say that nothing infers the shapes of an operator, and what the user can do."""
        return (
            f"no function infers the shapes of {op}",
            "register one with --functions, or declare its outputs",
        )

    def describe_error(self, error: Exception) -> str:
        """Put what a function raised into one line. A ValueError is a verdict, and needs no class name."""
        if isinstance(error, ValueError):
            return one_line(error)
        return f"{type(error).__name__}: {one_line(error)}"

    def stored(self) -> Mapping[int, TensorInfo]:
        """Return what is known of each initializer."""
        return {}

    def declared(self) -> Mapping[int, TensorInfo]:
        """Return the types that the model states. A dim may be a string here, which `size_of` reads."""
        dtypes: dict[int, str] = dict(self.model.rows("value_dtype"))
        shapes: dict[int, str] = dict(self.model.rows("value_shape"))
        return {
            value: as_info(ValueType.parse(dtypes.get(value, ""), shapes.get(value)))
            for value in {*dtypes, *shapes}
        }

    def required_shapes(self) -> Mapping[int, Sequence[int | None]]:
        """Return the shapes with which a function must agree, or else its node fails."""
        return {}

    def dim_ranges(self) -> Mapping[str, Interval]:
        """Return the ranges that the model states for its named dims. One in no input depends on the data."""
        return {}

    def names_in(self, declared: str) -> Sequence[str]:
        """List the names of dims that a declared size mentions."""
        return [declared]

    def size_of(self, declared: str, dims: Mapping[str, Dim]) -> Dim:
        """Evaluate a declared size such as 2*seq+1. It is unknown if it has a name that `dims` lacks."""

        def factor(text: str) -> Dim:
            return int(text) if re.fullmatch(r"-?\d{1,18}", text) else dims.get(text, Unknown())

        total: Dim = 0
        for term in declared.split("+"):
            total += product(factor(text.strip()) for text in term.split("*"))
        return Unknown() if isinstance(total, Unknown) else total

    def slice_axis(self, node: int, slot: int) -> int:
        """Return the axis along which a loop slices one of its inputs."""
        return 0

    def stack_axis(self, node: int, port: int) -> int:
        """Return the axis along which a loop stacks one of its outputs."""
        return 0

    def transposed_axes(self, node: int, op: str, rank: int) -> Iterable[Row]:
        """If a node is a transpose, pair each axis of its output with the axis of the input that it is."""
        return ()

    def entry_uses(self, node: NodeView) -> Iterable[Row]:
        """Say what a node does with the entries of shapes, as rows of `entry_use` without the node."""
        return ()


def as_info(value_type: ValueType) -> TensorInfo:
    """Convert a declared type. Its named dims stay strings."""
    dims: Any = value_type.shape and tuple(Unknown() if dim is None else dim for dim in value_type.shape)
    return TensorInfo(value_type.dtype, dims, containers=value_type.containers)
