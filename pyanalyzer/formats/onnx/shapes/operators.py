"""The per-operator function: what ONNX's schema infers, completed where it gives up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from pyanalyzer.analyses.shapes.dims import Cause, Dim, Unknown, broadcast, function_of, most
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.datalog.syntax import MOST_BYTES
from pyanalyzer.formats.onnx.shapes import contents, disputes, schemas, sequences
from pyanalyzer.formats.onnx.shapes.groups import BROADCASTING, POINTWISE, REARRANGING, SELECTING
from pyanalyzer.formats.onnx.shapes.symbolic import SHAPES as SHAPES
from pyanalyzer.formats.onnx.shapes.symbolic import einsum, shape_at

# No output of these shrinks when an input grows, so the largest inputs bound them.
_MONOTONE = {
    "AveragePool",
    "Conv",
    "ConvInteger",
    "ConvTranspose",
    "DepthToSpace",
    "LpPool",
    "MaxPool",
    "QLinearConv",
    "Resize",
    "STFT",
    "SpaceToDepth",
    "Upsample",
}
_SAFE_WITH_SYMBOLS = {*BROADCASTING, *POINTWISE, *REARRANGING, "Concat", "MatMul", "Shape", "Softmax"}
_ROUND_SIZE = 5040


def infer(node: NodeView) -> Sequence[TensorInfo] | None:
    if node.op == "Constant" and (tensor := node.attributes.get("value")) is not None:
        library: Any = node.library
        return [library.constant(node.id, tensor)]
    if node.op == "Identity" and node.inputs and node.inputs[0]:
        return [node.inputs[0]]
    node = replace(
        node,
        inputs=[info and _as_the_schema_wants(node.op, slot, info) for slot, info in enumerate(node.inputs)],
    )
    return _finished(node, _by_schema(node))


def infer_from_body(node: NodeView) -> Sequence[TensorInfo] | None:
    return _finished(node, schemas.infer_from_body(node))


def _finished(node: NodeView, outputs: list[TensorInfo] | None) -> Sequence[TensorInfo] | None:
    """What onnx inferred, with symbolic dims, bounds and contents added."""
    if outputs is None:
        return _without_types(node)
    if handler := sequences.HANDLERS.get(node.op):
        return disputes.of_this_pass(node, [handler(node, outputs[0]) or outputs[0]])
    if node.op in SELECTING and shape_at(node, 0) is None:
        return [_selected(node, output) for output in outputs]
    if node.op == "PRelu":
        return [_prelu(node, outputs[0])]
    rule: Callable[[NodeView], Any] | None = _broadcast if node.op in BROADCASTING else SHAPES.get(node.op)
    if rule and (node.op == "Reshape" or any(output.size is None for output in outputs)):
        for port, shape in enumerate((rule(node) or ())[: len(outputs)]):
            outputs[port] = _completed(outputs[port], shape, node)
    if node.op == "Einsum":
        outputs = [replace(outputs[0], shape=einsum(node))]
    if node.op in _MONOTONE and outputs[0].size is None:
        outputs = _bounded(node, outputs)
    opened = disputes.opened(node, outputs)
    if opened is not outputs:  # evaluating the node would settle the dispute for one side
        return opened
    return disputes.of_this_pass(node, contents.with_contents(node, outputs))


def _selected(node: NodeView, output: TensorInfo) -> TensorInfo:
    """Mark what is open in `output` as dependent on the data, so that no declaration fills it in."""
    if output.shape is None:
        return replace(output, blame=frozenset([Cause("selection", node.id)]))
    shape = tuple(dim if isinstance(dim, int) else Unknown(on_data=True) for dim in output.shape)
    return replace(output, shape=shape)


def _prelu(node: NodeView, output: TensorInfo) -> TensorInfo:
    """The specification forbids a slope that is larger than the input. ONNX Runtime broadcasts both."""
    if schemas.opset_of(node) < 7:
        return output
    shapes = _broadcast(node)
    return replace(output, shape=shapes[0] if shapes else None)


def _by_schema(node: NodeView) -> list[TensorInfo] | None:
    """Some schemas read a symbolic dim as 0. So what they say must hold for real sizes too."""
    if node.op in _SAFE_WITH_SYMBOLS or not any(
        info and info.shape and info.size is None for info in node.inputs
    ):
        return schemas.infer(node, node.inputs)
    try:
        outputs = schemas.infer(node, node.inputs)
    except schemas.ERRORS:
        if (probes := _probe(_sized(node, lambda _: 1))) is None:
            raise
        return [replace(each, shape=each.shape and tuple(Unknown() for _ in each.shape)) for each in probes]
    if outputs is None:
        return None
    return list(map(_confirmed, outputs, _probe(_sized(node, lambda _: _ROUND_SIZE)) or outputs))


def _confirmed(output: TensorInfo, probe: TensorInfo) -> TensorInfo:
    """`output` without the fixed sizes that `probe` does not share."""
    if not output.shape or not probe.shape:
        return output
    pairs = zip_longest(output.shape, probe.shape, fillvalue=Unknown())  # some stop at the first symbol
    dims = (Unknown() if isinstance(dim, int) and (dim != real or dim == 0) else dim for dim, real in pairs)
    return replace(output, shape=tuple(dims))


def _sized(node: NodeView, size_of: Callable[[Dim], Dim]) -> NodeView:
    """The node with other sizes in place of its symbolic dims."""

    def sized(info: TensorInfo) -> TensorInfo:
        dims = info.shape and tuple(dim if isinstance(dim, int) else size_of(dim) for dim in info.shape)
        return replace(info, shape=dims)

    return replace(node, inputs=[info and sized(info) for info in node.inputs])


def _probe(node: NodeView) -> list[TensorInfo] | None:
    try:
        return schemas.infer(node, node.inputs)
    except schemas.ERRORS:  # the operator may refuse those sizes
        return None


def _as_the_schema_wants(op: str, slot: int, info: TensorInfo) -> TensorInfo:
    """Runtimes accept a few forms that the schemas' inference does not."""
    if (op, slot) == ("STFT", 0) and info.shape is not None and len(info.shape) == 2:
        return TensorInfo(info.dtype, (*info.shape, 1))
    if op == "Range" and info.shape == (1,):
        return replace(info, shape=(), content=None if info.content is None else info.content.reshape(()))
    if (op, slot) == ("Pad", 3) and info.content is not None and not info.is_symbolic:
        return TensorInfo("int64", info.shape, info.content.astype("int64"))
    return info


def _without_types(node: NodeView) -> list[TensorInfo] | None:
    """The shape of something unknown is still a vector of int64."""
    if node.op in ("Shape", "Size") and node.inputs[0]:
        return [
            TensorInfo("int64", (Unknown(),) if node.op == "Shape" else (), pending=node.inputs[0].causes)
        ]
    if node.op == "NonZero":
        return [TensorInfo("int64", (Unknown(), Unknown(on_data=True)))]
    if node.op in SELECTING:
        return [_selected(node, TensorInfo())] * node.output_count
    return None


def _broadcast(node: NodeView) -> list[tuple[Dim, ...]] | None:
    shapes = [info.shape for info in node.inputs if info]
    if "broadcast" in node.attributes:  # before opset 7, the result has the first input's shape
        shapes = shapes[:1]
    return None if None in shapes else [broadcast(*shapes)]  # type: ignore[arg-type]


def _completed(output: TensorInfo, shape: Sequence[Dim] | None, node: NodeView) -> TensorInfo:
    if shape is None:
        return output
    if output.shape is not None and len(output.shape) == len(shape):
        shape = [
            new if isinstance(old, Unknown) or isinstance(new, int) else old
            for old, new in zip(output.shape, shape, strict=True)
        ]
    return replace(output, shape=tuple(shape), dtype=output.dtype or (node.inputs[0] or TensorInfo()).dtype)


def _bounded(node: NodeView, outputs: list[TensorInfo]) -> list[TensorInfo]:
    first, *others = node.inputs
    settings = others if node.op in ("Resize", "Upsample") else others[::2] if node.op == "STFT" else []
    if (
        not first
        or first.shape is None
        or any(info and (info.content is None or info.is_symbolic) and info.size != 0 for info in settings)
    ):
        return outputs
    # To keep its aspect ratio, one axis shrinks as another grows.
    is_coupled = node.attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    if is_coupled or any(info and info.size is None for info in others):
        return outputs
    largest = _sized(node, lambda dim: dim if most(dim) > MOST_BYTES else int(most(dim)))
    probes = disputes.opened(largest, _probe(largest) or outputs)

    def bounded(axis: int, dim: Dim, probe: Dim) -> Dim:
        sources = (
            first.shape[axis : axis + 1] if len(first.shape or ()) > axis > 1 and first.shape else first.shape
        )
        return function_of(sources or (), 0, most(probe)) if isinstance(dim, Unknown) else dim

    return [
        replace(output, shape=tuple(map(bounded, range(len(output.shape)), output.shape, probe.shape)))
        if output.shape and probe.shape
        else output
        for output, probe in zip(outputs, probes, strict=True)
    ]
