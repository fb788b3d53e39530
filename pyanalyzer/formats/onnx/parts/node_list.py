"""Build a list of ONNX nodes, with the small operators that cut and join tensors in any opset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from onnx import helper

from pyanalyzer.formats.onnx.constants import FIRST_IR_WITH_PLAIN_INITIALIZERS, constant_node
from pyanalyzer.formats.onnx.protos import ModelProto, NodeProto, TensorProto
from pyanalyzer.util.names import fresh_name

_FIRST_OPSET_WITH_SLICE_INPUTS = 10
_FIRST_OPSET_WITH_AXES_INPUTS = 13


class ModelAdditions:
    """Hands out unused names, and stores each list of integers in the main graph once."""

    def __init__(self, model: ModelProto, opset: int, taken_names: set[str]) -> None:
        self.opset = opset
        self._model, self._taken = model, taken_names
        self._counts: Counter[str] = Counter()
        self._constants: dict[Hashable, str] = {}
        self.constant_nodes: list[NodeProto] = []
        """The constants of a model so old that each initializer would have to be an input."""

    def name(self, stem: str) -> str:
        """Return a new name that starts with `stem`."""
        self._counts[stem] += 1
        return fresh_name(f"{stem}.{self._counts[stem]}", self._taken)

    def integers(self, numbers: int | Sequence[int]) -> str:
        """Return the name of an int64 scalar, or vector."""
        key = numbers if isinstance(numbers, int) else tuple(numbers)
        if key not in self._constants:
            self._constants[key] = name = self.name("fit")
            if isinstance(numbers, int):
                tensor = TensorProto(data_type=TensorProto.INT64, int64_data=[numbers])
            else:
                tensor = TensorProto(data_type=TensorProto.INT64, dims=[len(numbers)], int64_data=numbers)
            if self._model.ir_version < FIRST_IR_WITH_PLAIN_INITIALIZERS:
                self.constant_nodes.append(constant_node(name, tensor))
            else:
                tensor.name = name
                self._model.graph.initializer.append(tensor)
        return self._constants[key]


Operand = str | int | Sequence[int]
"""The name of a value, or a constant."""


class NodeList:
    """New nodes that run one after another."""

    def __init__(self, additions: ModelAdditions) -> None:
        self.nodes: list[NodeProto] = []
        self._additions = additions
        self._computed: dict[Hashable, str] = {}

    def name(self, stem: str) -> str:
        """Return a new name that starts with `stem`."""
        return self._additions.name(stem)

    def add(self, op: str, inputs: Sequence[Operand], output: str, **attributes: Any) -> str:
        """Add a node that has one output, and return the name of that."""
        names = [each if isinstance(each, str) else self._additions.integers(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [output], **attributes))
        return output

    def compute(self, op: str, *inputs: Operand, **attributes: int | tuple[int, ...]) -> str:
        """Return a small helper value. Its node is added unless this list has the same one already."""
        operands = (each if isinstance(each, str | int) else tuple(each) for each in inputs)
        key = (op, *operands, *attributes.items())
        if key not in self._computed:
            self._computed[key] = self.add(op, inputs, self._additions.name("fit"), **attributes)
        return self._computed[key]

    def as_vector(self, scalar: str) -> str:
        """Return a scalar as a vector of one."""
        if self._additions.opset < _FIRST_OPSET_WITH_AXES_INPUTS:
            return self.compute("Unsqueeze", scalar, axes=(0,))
        return self.compute("Unsqueeze", scalar, [0])

    def vector(self, entries: Sequence[int | str]) -> Operand:
        """Return a vector of numbers and named scalars."""
        numbers = [entry for entry in entries if isinstance(entry, int)]
        if len(numbers) == len(entries):
            return numbers
        pieces = [[entry] if isinstance(entry, int) else self.as_vector(entry) for entry in entries]
        return self.compute("Concat", *pieces, axis=0)

    def length(self, tensor: str, axis: int) -> str:
        """Return the length of an axis, as a scalar."""
        return self.compute("Gather", self.compute("Shape", tensor), axis)

    def count_up_to(self, end: int | str) -> str:
        """Return the vector 0, 1, and so on, up to before `end`."""
        return self.compute("Range", 0, end, 1)

    def squeeze(self, source: str, axis: int, output: str) -> None:
        """Add a node that removes an axis of length 1."""
        if self._additions.opset < _FIRST_OPSET_WITH_AXES_INPUTS:
            self.add("Squeeze", [source], output, axes=[axis])
        else:
            self.add("Squeeze", [source, [axis]], output)

    def slice(self, source: str, axis: int, start: int, end: int, output: str) -> None:
        """Add a node that copies a range along one axis."""
        if self._additions.opset < _FIRST_OPSET_WITH_SLICE_INPUTS:
            self.add("Slice", [source], output, starts=[start], ends=[end], axes=[axis])
        else:
            self.add("Slice", [source, [start], [end], [axis]], output)
