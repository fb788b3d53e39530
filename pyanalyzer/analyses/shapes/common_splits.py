"""The splits that operators of every format have: elementwise, broadcasting, reducing and reshaping ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from pyanalyzer.analyses.shapes.dims import Dim, product
from pyanalyzer.analyses.shapes.functions import NodeView, Split

Shape = Sequence[Dim]


def all_axes(source: Shape, *, but: Iterable[int] = (), slots: Iterable[int] = (0,)) -> list[Split]:
    """Split every axis but those given, and cut the inputs at `slots` along the same axis."""
    whole = {axis % len(source) for axis in but}
    return [Split(axis, dict.fromkeys(slots, axis)) for axis in range(len(source)) if axis not in whole]


def broadcast_splits(
    node: NodeView, output: Shape, slots: Iterable[int], axes: Iterable[int]
) -> Iterator[Split]:
    """Split `axes` of an output to which the inputs at `slots` broadcast.

    An axis is left out if it is not known whether an input has its size or the size 1.
    """
    shapes = {}
    for slot in slots:
        if info := node.input(slot):
            if info.shape is None:
                return
            shapes[slot] = info.shape
    for axis in axes:
        cuts = {}
        for slot, shape in shapes.items():
            input_axis = axis - len(output) + len(shape)
            if input_axis >= 0 and shape[input_axis] != 1:
                cuts[slot] = input_axis
        if all(shapes[slot][input_axis] == output[axis] for slot, input_axis in cuts.items()):
            yield Split(axis, cuts)


def reduced_splits(source: Shape, output: Shape, axes: Iterable[int]) -> list[Split]:
    """Split the axes that a reduction leaves, whether or not its output keeps the others."""
    splits = all_axes(source, but=axes)
    if len(output) == len(source):
        return splits
    return [Split(axis, split.inputs) for axis, split in enumerate(splits)]


def reshaped_splits(source: Shape, output: Shape) -> Iterator[Split]:
    """Split each axis that starts where an axis of the input does, if one length divides the other."""
    source_axes = {product(source[:axis]): axis for axis, dim in enumerate(source) if dim != 1}
    for axis, dim in enumerate(output):
        source_axis = source_axes.get(product(output[:axis]))
        if source_axis is None or dim == 1:
            continue
        source_dim = source[source_axis]
        if source_dim == dim:
            yield Split(axis, inputs={0: source_axis})
        elif isinstance(dim, int) and isinstance(source_dim, int) and dim and source_dim:
            if source_dim % dim == 0:
                yield shrinking_split(axis, source_axis, source_dim // dim)
            elif dim % source_dim == 0:
                yield growing_split(axis, source_axis, dim // source_dim)


def shrinking_split(axis: int, input_axis: int, count: int) -> Split:
    """Describe an axis on which each output comes from `count` inputs of its own."""
    return Split(axis, {0: input_axis}, window=(count, count, 0), factor=1)


def growing_split(axis: int, input_axis: int, factor: int, *, size: int = 1, pad: int = 0) -> Split:
    """Describe an axis on which each input gives `factor` outputs. `size` and `pad` widen the window."""
    return Split(axis, {0: input_axis}, window=(size, 1, pad), factor=factor)
