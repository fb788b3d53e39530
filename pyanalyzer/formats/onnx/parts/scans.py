"""Write the Scan that runs a body for each part, and join the stacks that it gives."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from onnx import helper

from pyanalyzer.core.parts import Piece
from pyanalyzer.formats.onnx.parts.node_list import NodeList
from pyanalyzer.formats.onnx.protos import NodeProto
from pyanalyzer.formats.onnx.value_types import type_proto


class ScanResult(NamedTuple):
    """A result of the body, and the value that its parts are joined into along `axis`."""

    part: Piece
    part_name: str
    joined_name: str
    joined_length: int | str
    axis: int

    @property
    def needs_transposing(self) -> bool:
        """Whether the parts, one after another, are not yet in the order of the joined value."""
        return prod(self.part.shape[: self.axis]) > 1

    @property
    def stack_axis(self) -> int:
        """The axis along which the Scan stacks the parts."""
        # onnxruntime divides by zero if it must stack empty parts along another axis than 0.
        return self.axis if self.needs_transposing and not any(self.part.open_lengths) else 0


def add_scan(
    nodes: NodeList, numbers: str, number: str, body: Sequence[NodeProto], results: Sequence[ScanResult]
) -> None:
    """Add nodes that run `body` with each of `numbers` as its scalar `number`, and join its results."""
    parameter = helper.make_value_info(number, type_proto((), "int64", ()))
    outputs = [
        helper.make_value_info(each.part_name, type_proto((), each.part.dtype, each.part.fixed_shape))
        for each in results
    ]
    stacks, stack_axes = (
        [nodes.name(each.joined_name) for each in results],
        [each.stack_axis for each in results],
    )
    scan = helper.make_node(
        "Scan",
        inputs=[numbers],
        outputs=stacks,
        name=nodes.name("parts"),
        body=helper.make_graph(body, "part", [parameter], outputs),
        num_scan_inputs=1,
        scan_output_axes=stack_axes if any(stack_axes) else None,
    )
    nodes.nodes.append(scan)
    for stack, result in zip(stacks, results, strict=True):
        _join(nodes, stack, result)


def _join(nodes: NodeList, stack: str, result: ScanResult) -> None:
    """Merge the axis that counts the parts with the axis that was cut."""
    axis, rank, counting_axis = result.axis, len(result.part.shape), result.stack_axis
    if result.needs_transposing and counting_axis != axis:
        order = [*range(1, axis + 1), 0, *range(axis + 1, rank + 1)]
        stack, counting_axis = (
            nodes.add("Transpose", [stack], nodes.name(result.joined_name), perm=order),
            axis,
        )
    target: list[int | str]
    if not any(result.part.open_lengths):
        target = list(result.part.shape)
        target[axis] = result.joined_length
        nodes.add("Reshape", [stack, nodes.vector(target)], result.joined_name)
        return
    # With the rank kept, a 0 copies the length on the same axis. So this is right for an empty tensor too.
    target = [0] * (rank + 1)
    target[counting_axis], target[axis + 1] = 1, result.joined_length
    merged = nodes.add("Reshape", [stack, nodes.vector(target)], nodes.name(result.joined_name))
    nodes.squeeze(merged, counting_axis, result.joined_name)
