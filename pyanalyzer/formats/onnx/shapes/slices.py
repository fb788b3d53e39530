"""Along which axes a node can work in parts, and how its inputs are cut for that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from pyanalyzer.analyses.shapes.dims import Dim, product
from pyanalyzer.analyses.shapes.functions import NodeView, Split
from pyanalyzer.formats.onnx.shapes.groups import BROADCASTING, POINTWISE, REDUCING, WINDOWED
from pyanalyzer.formats.onnx.shapes.schemas import opset_of
from pyanalyzer.formats.onnx.shapes.symbolic import plain_operand, shape_at, windows

Shape = Sequence[Dim]
Finder = Callable[[NodeView, Shape, Shape], Iterable[Split]]


def _aligned(node: NodeView, output: Shape, slots: Iterable[int], axes: Iterable[int]) -> Iterator[Split]:
    """For inputs that broadcast. An axis is left out if it is not known whether an input does so along it."""
    shapes = {slot: shape_at(node, slot) for slot in slots if node.input(slot)}
    known = {slot: shape for slot, shape in shapes.items() if shape is not None}
    for axis in axes if len(known) == len(shapes) else ():
        own = {slot: axis - len(output) + len(shape) for slot, shape in known.items()}
        cut = {slot: at for slot, at in own.items() if at >= 0 and known[slot][at] != 1}
        if all(known[slot][at] == output[axis] for slot, at in cut.items()):
            yield Split(axis, cut)


def _broadcasting(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    return (
        ()
        if "axis" in node.attributes
        else _aligned(node, output, range(len(node.inputs)), range(len(output)))
    )


def _all_but(source: Shape, whole: Iterable[int], slots: Iterable[int] = (0,)) -> list[Split]:
    skipped = {axis % len(source) for axis in whole}
    return [Split(axis, dict.fromkeys(slots, axis)) for axis in range(len(source)) if axis not in skipped]


def _from_axis(source: Shape, axis: int) -> range:
    return range(axis % len(source), len(source))


def _matmul(node: NodeView, left: Shape, output: Shape) -> Iterator[Split]:
    right = shape_at(node, 1)
    if right and len(left) > 1 and len(right) > 1:
        yield from _aligned(node, output, (0, 1), range(len(output) - 2))
        yield Split(len(output) - 2, {0: len(left) - 2})
        yield Split(len(output) - 1, {1: len(right) - 1})
    elif right and len(right) == 1:
        yield from _all_but(left, [-1])


def _gemm(node: NodeView, left: Shape, output: Shape) -> Iterator[Split]:
    factors = {0: node.attributes.get("transA", 0)}, {1: 1 - node.attributes.get("transB", 0)}
    return (
        Split(bias.axis, {**factors[bias.axis], **bias.inputs})
        for bias in _aligned(node, output, [2], (0, 1))
    )


def _windowed(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    if node.output_count > 1:  # MaxPool's indices count from the start of the whole input
        return
    yield Split(0, {0: 0})
    if "Pool" in node.op:
        yield Split(1, {0: 1})
    elif node.op == "Conv" and node.attributes.get("group", 1) == 1:
        yield Split(1, {slot: 0 for slot in (1, 2) if node.input(slot)})
    for axis, (size, stride, before, after) in enumerate(windows(node) or (), 2):
        yield Split(
            axis, {0: axis}, None if (size, stride, before, after) == (1, 1, 0, 0) else (size, stride, before)
        )


def _reducing(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    axes = [node.attributes.get("axis", 0)] if node.op.startswith("Arg") else plain_operand(node, 1, "axes")
    if not axes:
        return (
            _all_but(source, []) if axes is not None and node.attributes.get("noop_with_empty_axes") else ()
        )
    kept = _all_but(source, axes)
    return (
        kept if len(output) == len(source) else [Split(axis, each.inputs) for axis, each in enumerate(kept)]
    )


def _softmax(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    if opset_of(node) < 13:  # it then flattens all axes from `axis` on
        return _all_but(source, _from_axis(source, node.attributes.get("axis", 1)))
    return _all_but(source, [node.attributes.get("axis", -1)])


def _layer_norm(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    return _aligned(
        node, output, range(len(node.inputs)), range(node.attributes.get("axis", -1) % len(source))
    )


def _batch_norm(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    if node.output_count > 1 or node.attributes.get("training_mode") or not node.attributes.get("spatial", 1):
        return ()
    return [*_all_but(source, [1]), Split(1, {0: 1, **dict.fromkeys(range(1, 5), 0)})]


def _reshaping(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    """An axis survives if it keeps its size and the number of elements before it."""
    places = {(product(source[:axis]), dim): axis for axis, dim in enumerate(source)}
    for axis, dim in enumerate(output):
        if (key := (product(output[:axis]), dim)) in places:
            yield Split(axis, {0: places[key]})


def _transpose(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    return (
        Split(axis, {0: old}) for axis, old in node.library.transposed_axes(node.id, node.op, len(source))
    )


def _gather(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    at, added = node.attributes.get("axis", 0) % len(source), len(output) - len(source) + 1
    for axis in range(len(output)):
        yield Split(
            axis, {0: axis} if axis < at else {1: axis - at} if axis < at + added else {0: axis - added + 1}
        )


def _slice(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    axes, starts = (
        plain_operand(node, 3, "axes"),
        shape_at(node, 1) or [len(node.attributes.get("starts", ()))],
    )
    if axes is None or not isinstance(starts[0], int):
        return ()
    is_forward = all(step == 1 for step in plain_operand(node, 4) or [node.input(4) is None])
    return _all_but(
        source, [axis for axis in axes or range(starts[0]) if not is_forward or source[axis] != output[axis]]
    )


def _dropout(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    mode = node.input(2)
    if opset_of(node) < 7 and not node.attributes.get("is_test"):
        return ()
    return _all_but(source, []) if mode is None or mode.entries() == [False] else ()


def _quantizing(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    scale = node.input(1)
    if not scale or node.attributes.get("block_size"):
        return ()
    return _all_but(source, [] if scale.size == 1 else [node.attributes.get("axis", 1)])


_FINDERS: Mapping[str, Finder] = {
    **dict.fromkeys(POINTWISE, lambda node, source, _: _all_but(source, [])),
    **dict.fromkeys(BROADCASTING, _broadcasting),
    **dict.fromkeys(WINDOWED, _windowed),
    **dict.fromkeys([*REDUCING, "ArgMax", "ArgMin"], _reducing),
    **dict.fromkeys(["Softmax", "LogSoftmax", "Hardmax"], _softmax),
    **dict.fromkeys(["LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"], _layer_norm),
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze"], _reshaping),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], _quantizing),
    **dict.fromkeys(["GlobalAveragePool", "GlobalMaxPool"], lambda *_: [Split(0, {0: 0}), Split(1, {0: 1})]),
    **dict.fromkeys(
        ["GroupNormalization", "ConvTranspose", "DepthToSpace", "SpaceToDepth"], lambda *_: [Split(0, {0: 0})]
    ),
    "BatchNormalization": _batch_norm,
    "Concat": lambda node, source, _: _all_but(
        source, [node.attributes.get("axis", 1)], range(len(node.inputs))
    ),
    "ConstantOfShape": lambda node, _, output: [Split(axis, {}) for axis in range(len(output))],
    "Dropout": _dropout,
    "Expand": lambda node, _, output: _aligned(node, output, [0], range(len(output))),
    "Gather": _gather,
    "Gemm": _gemm,
    "InstanceNormalization": lambda *_: [Split(0, {0: 0}), Split(1, {0: 1, 1: 0, 2: 0})],
    "LRN": lambda node, source, _: _all_but(source, [1]),
    "LpNormalization": lambda node, source, _: _all_but(source, [node.attributes.get("axis", -1)]),
    "MatMul": _matmul,
    "Slice": _slice,
    "Split": lambda node, source, _: _all_but(source, [node.attributes.get("axis", 0)]),
    "Tile": lambda node, _, output: _aligned(node, output, [0], range(len(output))),
    "Transpose": _transpose,
}


def splits(node: NodeView) -> list[Split]:
    source, output = shape_at(node, 0), node.outputs[0].shape if node.outputs else None
    if (
        source is None
        or not output
        or node.outputs[0].containers
        or not (source or node.op in (*BROADCASTING, "Expand"))
    ):
        return []
    return [split for split in _FINDERS[node.op](node, source, output) if output[split.axis] != 1]


SLICES = dict.fromkeys(_FINDERS, splits)
