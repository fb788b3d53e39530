"""Ask a schema about a node with symbolic dims, by trying plain sizes in their place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest

from pyanalyzer.analyses.shapes.dims import Dim, Unknown, function_of, most
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, with_unknown_sizes
from pyanalyzer.datalog.syntax import MOST_BYTES
from pyanalyzer.formats.onnx.shapes import disputes, groups, schemas
from pyanalyzer.formats.onnx.windows import WINDOWED

MONOTONE = WINDOWED | {"ConvTranspose", "DepthToSpace", "Resize", "STFT", "SpaceToDepth", "Upsample"}
"""No output of these shrinks when an input grows, so the largest inputs bound them."""
_SAFE_WITH_SYMBOLS = groups.REARRANGING | {"Concat", "MatMul", "Shape", "Softmax"}
"""The schemas of these, and of the elementwise operators, handle symbolic dims correctly."""
_DIVISIBLE_SIZE = 5040
"""A size that every number up to 10 divides, so that few operators refuse it."""


def infer_confirmed(node: NodeView) -> list[TensorInfo] | None:
    """Run the schema's inference, and keep only what also holds for a plain size.

    Some schemas read a symbolic dim as 0, and then infer a wrong size or reject a valid node.
    """
    is_safe = node.op in _SAFE_WITH_SYMBOLS or groups.is_elementwise(node.op)
    if is_safe or not any(info and info.shape and info.size is None for info in node.inputs):
        return schemas.infer(node)
    try:
        outputs = schemas.infer(node)
    except schemas.ERRORS:
        probes = _try_infer(_with_sizes(node, lambda _: 1))
        if probes is None:
            raise
        return list(map(with_unknown_sizes, probes))
    if outputs is None:
        return None
    probes = _try_infer(_with_sizes(node, lambda _: _DIVISIBLE_SIZE))
    return list(map(_keep_shared_sizes, outputs, probes or outputs))


def _keep_shared_sizes(output: TensorInfo, probe: TensorInfo) -> TensorInfo:
    """Return `output` without the fixed sizes that are 0, or that `probe` does not share."""
    if not output.shape or not probe.shape:
        return output
    dims = []
    # Some schemas stop at the first symbol, and so give too few axes.
    for dim, probed in zip_longest(output.shape, probe.shape, fillvalue=Unknown()):
        is_doubtful = isinstance(dim, int) and (dim != probed or dim == 0)
        dims.append(Unknown() if is_doubtful else dim)
    return replace(output, shape=tuple(dims))


def with_upper_bounds(node: NodeView, outputs: list[TensorInfo]) -> list[TensorInfo]:
    """Bound the open sizes of a monotone operator by what it gives for the largest input."""
    data = node.inputs[0]
    if not data or data.shape is None or not _only_data_varies(node):
        return outputs
    largest = _with_sizes(node, lambda dim: dim if most(dim) > MOST_BYTES else int(most(dim)))
    probes = disputes.with_disputed_sizes(largest, _try_infer(largest) or outputs)
    return [_bound_by_probe(output, probe, data.shape) for output, probe in zip(outputs, probes, strict=True)]


def _only_data_varies(node: NodeView) -> bool:
    """Say whether all else that sets the sizes of the outputs is fixed, apart from the first input."""
    others = node.inputs[1:]
    if any(info and info.size is None for info in others):
        return False
    # To keep its aspect ratio, one axis shrinks as another grows.
    if node.attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return False
    if node.op in ("Resize", "Upsample"):
        size_operands = others
    elif node.op == "STFT":
        size_operands = [node.input(1), node.input(3)]  # the step and the length of a frame
    else:
        return True
    return all(
        info is None or info.size == 0 or (info.content is not None and not info.is_symbolic)
        for info in size_operands
    )


def _bound_by_probe(output: TensorInfo, probe: TensorInfo, data_shape: tuple[Dim, ...]) -> TensorInfo:
    if not output.shape or not probe.shape:
        return output
    dims = []
    for axis, (dim, probed) in enumerate(zip(output.shape, probe.shape, strict=False)):
        is_spatial = 2 <= axis < len(data_shape)
        sources = [data_shape[axis]] if is_spatial else data_shape
        dims.append(function_of(sources, 0, most(probed)) if isinstance(dim, Unknown) else dim)
    return replace(output, shape=tuple(dims))


def _with_sizes(node: NodeView, size_for: Callable[[Dim], Dim]) -> NodeView:
    """Return the node with other sizes in place of its symbolic dims."""

    def resize(info: TensorInfo) -> TensorInfo:
        dims = info.shape and tuple(dim if isinstance(dim, int) else size_for(dim) for dim in info.shape)
        return replace(info, shape=dims)

    return replace(node, inputs=[info and resize(info) for info in node.inputs])


def _try_infer(node: NodeView) -> list[TensorInfo] | None:
    try:
        return schemas.infer(node)
    except schemas.ERRORS:  # the operator may refuse those sizes
        return None
