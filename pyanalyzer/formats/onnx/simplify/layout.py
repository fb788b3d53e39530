"""Work out the facts about chains of Unsqueezes, and about sequences that are cut and indexed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.analyses.simplify.arithmetic import is_known
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.simplify.nodes import ResolvedNode


def composed_axes(edges: Edges, infos: Sequence[TensorInfo]) -> Iterator[Row]:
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


def sequence_sizes(model: OnnxModel, edges: Edges, infos: Sequence[TensorInfo]) -> Iterator[Row]:
    """Give the sizes of the parts of each SplitToSequence that a Split can stand for."""
    for node in edges.nodes_of("SplitToSequence"):
        output, resolved = edges.first_output(node), ResolvedNode(model, node)
        # With no sizes the parts may lose their axis, and before opset 13 Split takes none as an input.
        if output is None or edges.input(node, 1) is None or resolved.opset < 13:
            continue
        axis = resolved.integer("axis")
        sizes = [part.shape[axis] if part.shape else None for part in infos[output].items or ()]
        if sizes and all(isinstance(size, int) for size in sizes):
            yield node, ",".join(map(str, sizes))


def sequence_position(edges: Edges, infos: Sequence[TensorInfo]) -> Iterator[Row]:
    """Give the position, from the front, that each SequenceAt is known to read."""
    for node in edges.nodes_of("SequenceAt"):
        sequence, position = edges.input(node, 0), _known_entries(edges.input(node, 1), infos)
        length = 0 if sequence is None else len(infos[sequence].items or ())
        if len(position) == 1 and -length <= position[0] < length:
            yield node, position[0] % length


def _known_entries(value: int | None, infos: Sequence[TensorInfo]) -> list[int]:
    """List the elements of a value that inference knows. The list is empty for any other."""
    if value is None or not is_known(infos[value]):
        return []
    return infos[value].entries() or []
