"""Read the shapes, types, options and small constants of one operator."""

from __future__ import annotations

import struct

from pyanalyzer.formats.tflite.network import EMPTY, Network, Operator
from pyanalyzer.util.dtypes import element_bits

_STRUCT_CODES = {"int32": "i", "int64": "q"}


class Operands:
    """The shapes, types and options of one operator. Asking for one that it lacks raises LookupError."""

    def __init__(self, network: Network, operator: Operator) -> None:
        self.network, self.operator = network, operator

    def has(self, slot: int) -> bool:
        return slot < len(self.operator.inputs) and self.operator.inputs[slot] != EMPTY

    def tensor(self, slot: int) -> int:
        if not self.has(slot):
            raise LookupError(slot)
        return self.operator.inputs[slot]

    def shape(self, slot: int) -> tuple[int, ...]:
        return self.network.shape(self.tensor(slot))

    def dtype(self, slot: int) -> str:
        return self.network.dtype(self.tensor(slot))

    def width(self, slot: int) -> int:
        """Return the bytes of one element of an input."""
        return (element_bits(self.dtype(slot)) or 0) // 8

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.network.shape(self.operator.outputs[0])

    def integers(self, slot: int) -> list[int]:
        """Return the elements of an input that is a stored tensor of integers."""
        tensor, code = self.tensor(slot), _STRUCT_CODES[self.dtype(slot)]
        data = self.network.buffer_data(self.network.tensors[tensor]["buffer"])
        if tensor not in self.network.constants or len(data) != self.network.sizes[tensor]:
            raise LookupError(slot)
        return [number for (number,) in struct.iter_unpack(f"<{code}", data)]

    def option(self, name: str) -> int:
        """Return one of the operator's built-in options."""
        options = self.operator.table["builtin_options"]
        if options is None:
            raise LookupError(name)
        return int(options[name])

    def custom_option(self, key: str) -> int:
        """Read a number from the FlexBuffers map that a stock custom operator has as its options."""
        from flatbuffers import flexbuffers  # it imports numpy

        try:
            return int(flexbuffers.GetRoot(bytes(self.operator.table["custom_options"])).AsMap[key].AsInt)
        except (ValueError, TypeError, OverflowError, struct.error) as error:
            raise LookupError(key) from error
