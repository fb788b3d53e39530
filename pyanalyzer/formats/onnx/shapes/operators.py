"""The shape function of the standard operators: what the schema infers, completed where it gives up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyanalyzer.analyses.shapes.dims import Cause, Dim, Unknown, broadcast
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.formats.onnx.shapes import contents, disputes, groups, probes, schemas, sequences, symbolic
from pyanalyzer.formats.onnx.shapes.node_reader import opset_of, reader_of
from pyanalyzer.formats.onnx.shapes.operands import shape_at


def infer(node: NodeView) -> Sequence[TensorInfo] | None:
    """Infer the outputs of a node whose schema has an inference function."""
    if node.op == "Constant" and (tensor := node.attributes.get("value")) is not None:
        return [reader_of(node).constant(node.id, tensor)]
    if node.op == "Identity" and (data := node.input(0)):
        return [data]
    inputs = [info and _normalize_input(node.op, slot, info) for slot, info in enumerate(node.inputs)]
    node = replace(node, inputs=inputs)
    return _complete(node, probes.infer_confirmed(node))


def infer_from_body(node: NodeView) -> Sequence[TensorInfo] | None:
    """Infer the outputs of a node whose schema defines it by other operators."""
    return _complete(node, schemas.infer_from_body(node))


def _normalize_input(op: str, slot: int, info: TensorInfo) -> TensorInfo:
    """Convert the few forms of input that runtimes accept, and the inference of schemas does not."""
    if (op, slot) == ("STFT", 0) and info.shape is not None and len(info.shape) == 2:
        return TensorInfo(info.dtype, (*info.shape, 1))
    if op == "Range" and info.shape == (1,):
        return replace(info, shape=(), content=None if info.content is None else info.content.reshape(()))
    if (op, slot) == ("Pad", 3) and info.content is not None and not info.is_symbolic:
        return TensorInfo("int64", info.shape, info.content.astype("int64"))
    return info


def _complete(node: NodeView, outputs: list[TensorInfo] | None) -> Sequence[TensorInfo] | None:
    """Add symbolic dims, bounds and contents to what onnx inferred."""
    if outputs is None:
        return _infer_without_dtypes(node)
    if node.op in sequences.HANDLERS:
        output = sequences.HANDLERS[node.op](node, outputs[0]) or outputs[0]
        return disputes.with_rank_of_this_pass(node, [output])
    if node.op in groups.SELECTING and shape_at(node, 0) is None:
        return [_mark_data_dependent(node, output) for output in outputs]
    if node.op == "Gather":
        _check_indices(node)
    if node.op == "PRelu":
        return [_prelu(node, outputs[0])]
    # The schema does not check that a Reshape keeps the number of elements.
    if node.op == "Reshape" or any(output.size is None for output in outputs):
        for port, shape in enumerate(_symbolic_shapes(node)[: len(outputs)]):
            outputs[port] = _with_shape(node, outputs[port], shape)
    if node.op == "Einsum":
        outputs = [replace(outputs[0], shape=symbolic.einsum(node))]
    if node.op in probes.MONOTONE and outputs[0].size is None:
        outputs = probes.with_upper_bounds(node, outputs)
    disputed = disputes.with_disputed_sizes(node, outputs)
    if disputed is not outputs:  # evaluating the node would settle the dispute for one side
        return disputed
    return disputes.with_rank_of_this_pass(node, contents.with_contents(node, outputs))


def _symbolic_shapes(node: NodeView) -> Sequence[Sequence[Dim] | None]:
    if groups.is_broadcasting(node.op):
        return [_broadcast_inputs(node)]
    if node.op in symbolic.SHAPES:
        return symbolic.SHAPES[node.op](node) or ()
    return ()


def _with_shape(node: NodeView, output: TensorInfo, shape: Sequence[Dim] | None) -> TensorInfo:
    """Merge our shape into the schema's output. Ours counts where it is a number, or the schema's is open."""
    if shape is None:
        return output
    if output.shape is not None and len(output.shape) == len(shape):
        shape = [
            ours if isinstance(theirs, Unknown) or isinstance(ours, int) else theirs
            for theirs, ours in zip(output.shape, shape, strict=True)
        ]
    return replace(output, shape=tuple(shape), dtype=output.dtype or (node.inputs[0] or TensorInfo()).dtype)


def _broadcast_inputs(node: NodeView) -> tuple[Dim, ...] | None:
    inputs = [info for info in node.inputs if info]
    if "broadcast" in node.attributes:  # before opset 7, the result has the first input's shape
        inputs = inputs[:1]
    shapes = [info.shape for info in inputs if info.shape is not None]
    return broadcast(*shapes) if len(shapes) == len(inputs) else None


def _check_indices(node: NodeView) -> None:
    """Refuse known indices that lie outside their table, as positions beyond a model's context do."""
    shape, indices = shape_at(node, 0), node.input(1)
    if not shape or not indices or indices.content is None or indices.is_symbolic or not indices.content.size:
        return
    length = shape[node.attributes.get("axis", 0)]
    low, high = indices.range
    if isinstance(length, int) and (low < -length or high >= length):
        raise ValueError(f"the index {high if high >= length else low} lies outside an axis of {length}")


def _prelu(node: NodeView, output: TensorInfo) -> TensorInfo:
    """Broadcast the input and the slope, as ONNX Runtime does. The specification forbids a larger slope."""
    if opset_of(node) < 7:
        return output
    return replace(output, shape=_broadcast_inputs(node))


def _mark_data_dependent(node: NodeView, output: TensorInfo) -> TensorInfo:
    """Mark what is open in `output` as dependent on the data, so that no declaration fills it in."""
    if output.shape is None:
        return replace(output, type_causes=frozenset([Cause("selection", node.id)]))
    shape = tuple(dim if isinstance(dim, int) else Unknown(on_data=True) for dim in output.shape)
    return replace(output, shape=shape)


def _infer_without_dtypes(node: NodeView) -> list[TensorInfo] | None:
    """Say what holds whatever the inputs are. The shape of anything, for one, is a vector of int64."""
    if node.op in ("Shape", "Size") and (data := node.inputs[0]):
        shape = (Unknown(),) if node.op == "Shape" else ()
        return [TensorInfo("int64", shape, pending=data.causes)]
    if node.op == "NonZero":
        return [TensorInfo("int64", (Unknown(), Unknown(on_data=True)))]
    if node.op in groups.SELECTING:
        return [_mark_data_dependent(node, TensorInfo())] * node.output_count
    return None
