"""Write the nodes that divide a length into parts at run time."""

from __future__ import annotations

from typing import NamedTuple

from pyanalyzer.core.parts import OpenLength
from pyanalyzer.formats.onnx.parts.node_list import NodeList
from pyanalyzer.formats.onnx.protos import TensorProto


class MeasuredLength(NamedTuple):
    """A length that is known at run time, as an axis of a tensor. The nodes that use it go into `nodes`."""

    nodes: NodeList
    tensor: str
    axis: int

    def scalar(self) -> str:
        """Return the name of a scalar that holds it."""
        return self.nodes.length(self.tensor, self.axis)


class Division(NamedTuple):
    """An open length in equal parts."""

    numbers: MeasuredLength
    """A vector that counts the parts from 0."""
    offsets: MeasuredLength
    """A vector that counts the positions in a part from 0."""
    modulus: str
    """The whole length, or 1 if that is 0."""

    def joined_length(self) -> str:
        """Return the length of all the parts together, which may be more than the whole."""
        return self.numbers.nodes.compute("Mul", self.numbers.scalar(), self.offsets.scalar())

    def positions(self, nodes: NodeList, part: int | str) -> str:
        """Return the positions of one part in the whole. Those past its end go on at its start."""
        start = nodes.compute("Mul", part, self.offsets.scalar())
        return nodes.compute("Mod", nodes.compute("Add", start, self.offsets.tensor), self.modulus)


def divided(length: MeasuredLength, limits: OpenLength, parts: int, *, always_all_parts: bool) -> Division:
    """Divide a length into as few parts as keep within the limits, or else into all the `parts`.

    Each number is looked up in a table. That bounds it for inference in any opset, and makes the runtime
    refuse a length above the bound, where the parts might be wrong.
    """
    nodes, whole = length.nodes, length.scalar()

    def divided_up(divisor: int | str) -> str:
        return nodes.compute("Div", nodes.compute("Sub", nodes.compute("Add", whole, divisor), 1), divisor)

    counts = [parts] * (parts + 1) if always_all_parts else [1, *range(1, parts + 1)]
    excess = nodes.compute("Mul", nodes.compute("Div", whole, limits.most + 1), len(counts))
    count = nodes.compute("Gather", counts, nodes.compute("Add", divided_up(limits.most_in_part), excess))
    part_length = nodes.compute("Gather", nodes.count_up_to(limits.most_in_part + 1), divided_up(count))
    is_empty = nodes.compute("Cast", nodes.compute("Equal", whole, 0), to=TensorProto.INT64)
    return Division(
        numbers=MeasuredLength(nodes, nodes.count_up_to(count), axis=0),
        offsets=MeasuredLength(nodes, nodes.count_up_to(part_length), axis=0),
        modulus=nodes.compute("Add", whole, is_empty),
    )
