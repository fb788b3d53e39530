"""What a format contributes to inference. As it stands, this class serves facts alone."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

from pyanalyzer.analyses.shapes.dependents import computed_from
from pyanalyzer.analyses.shapes.dims import Dim, Interval, Unknown, product
from pyanalyzer.analyses.shapes.functions import Function, NodeView, UserFunction
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.model import Model
from pyanalyzer.datalog.syntax import Row


class ShapeFunctions:
    declarations_stand = False
    """Whether the format's runtime uses a declared type even where a function infers another."""
    declarations_narrow = True
    """Whether a declared size holds wherever it is possible, since the declarations are up to date."""
    stale_shapes: Collection[int] = ()
    """The values whose declared sizes may be wrong."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def missing_function(self, op: str) -> tuple[str, str]:
        """Say that nothing infers the shapes of an operator, and what the user can do."""
        return (
            f"no function infers the shapes of {op}",
            "register one with --functions, or declare its outputs",
        )

    def functions(self, op: str) -> Mapping[tuple[str, str], Function]:
        """The built-in functions of an operator, by kind and source."""
        return {}

    def adapted(self, function: UserFunction) -> UserFunction:
        """A user's function, as this format needs it called."""
        return function

    def signatures(self) -> Sequence[Hashable]:
        """Per node. Two nodes with the same one give the same results for the same inputs."""
        return range(self.model.count("Node"))

    def attributes(self, node: int) -> Mapping[str, Any]:
        return {name: text for each, name, text in self.model.rows("node_attribute") if each == node}

    def stored(self) -> Mapping[int, TensorInfo]:
        """The initializers."""
        return {}

    def declared(self) -> Mapping[int, TensorInfo]:
        """The types that the model states. A dim may be a name here."""
        dtypes: dict[int, str] = dict(self.model.rows("value_dtype"))
        shapes: dict[int, str] = dict(self.model.rows("value_shape"))
        types = {
            value: ValueType.parse(dtypes.get(value, ""), shapes.get(value)) for value in {*dtypes, *shapes}
        }
        for value in types.keys() & computed_from(self.model, self.stale_shapes):
            shape = types[value].shape
            types[value] = types[value]._replace(shape=shape and [None] * len(shape))
        return {value: as_info(type) for value, type in types.items()}

    def required_shapes(self) -> Mapping[int, Sequence[int | None]]:
        """The shapes with which a function must agree, or else its node fails."""
        return {}

    def ranges(self) -> Mapping[str, Interval]:
        """What the model says of its named sizes. One that no input has depends on the data."""
        return {}

    def names_in(self, declared: str) -> Sequence[str]:
        return [declared]

    def size_of(self, declared: str, dims: Mapping[str, Dim]) -> Dim:
        """A name that is not among `dims` says nothing, though one such as 2*seq may be worked out."""

        def factor(text: str) -> Dim:
            return int(text) if re.fullmatch(r"-?\d{1,18}", text) else dims.get(text, Unknown())

        terms = [[factor(each.strip()) for each in term.split("*")] for term in declared.split("+")]
        total: Dim = sum(map(product, terms))
        return Unknown() if isinstance(total, Unknown) else total

    def slice_axis(self, node: int, slot: int) -> int:
        """The axis along which a loop slices one of its inputs."""
        return 0

    def stack_axis(self, node: int, port: int) -> int:
        """The axis along which a loop stacks one of its outputs."""
        return 0

    def transposed_axes(self, node: int, op: str, rank: int) -> Iterable[Row]:
        """If a node is a transpose: each axis of its output, with the axis of the input that it is."""
        return ()

    def entry_uses(self, node: NodeView) -> Iterable[Row]:
        """What a node does with the entries of shapes: the rows of `entry_use`, less the node."""
        return ()


def as_info(type: ValueType) -> TensorInfo:
    dims: Any = type.shape and tuple(Unknown() if dim is None else dim for dim in type.shape)
    return TensorInfo(type.dtype, dims, containers=type.containers)
