"""Evaluate the small tensors from which shapes are computed. No large tensor is ever built."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from math import inf, prod
from typing import Any

import numpy as np
from onnx import GraphProto

from pyanalyzer.analyses.shapes.dims import Interval, most, product
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import Array, TensorInfo, array_of
from pyanalyzer.formats.onnx.reference_limits import disputed_case
from pyanalyzer.formats.onnx.shapes import integer_arithmetic, schemas
from pyanalyzer.formats.onnx.shapes.groups import REARRANGING
from pyanalyzer.formats.onnx.shapes.node_reader import opset_of
from pyanalyzer.util.dtypes import integer_range

MOST_ELEMENTS = 4096
_MOST_SYMBOLIC_ELEMENTS = 64
_MOST_ELEMENTS_WITHOUT_SCHEMA = 64
_MOST_EXACT_FLOAT = 2**24
_DTYPES = ("int64", "int32", "bool", "float32", "float64", "float16")
EVALUATED = REARRANGING | {
    "Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Clip", "Compress", "Concat", "Constant",
    "ConstantOfShape", "CumSum", "Div", "Equal", "Floor", "Greater", "GreaterOrEqual", "Less", "LessOrEqual",
    "Max", "Min", "Mod", "Mul", "Neg", "NonZero", "Not", "Or", "Pad", "Pow", "Range", "Reciprocal",
    "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", "Relu", "Round", "ScatterElements", "ScatterND",
    "Sign", "Sqrt", "Sub", "Unique", "Where", "Xor",
}  # fmt: skip
"""The operators that exporters use in shape arithmetic."""


def with_contents(node: NodeView, outputs: list[TensorInfo]) -> list[TensorInfo]:
    """Add the elements of each output, or else what keeps them from being computed."""
    data = node.input(0)
    if node.op in ("Shape", "Size") and data:
        return [_shape_or_size(node, data, outputs[0])]
    read_inputs = node.inputs[:1] if node.op == "CastLike" else node.inputs
    inputs = [info for info in read_inputs if info]
    if node.op not in EVALUATED or not all(info.content is not None or info.pending for info in inputs):
        return outputs
    arrays: Sequence[Array] | None = None
    causes = frozenset().union(*(info.content_causes for info in inputs))
    if all(map(_is_small, outputs)) and all(info.content is not None for info in inputs):
        arrays = _evaluate_symbolically(node, outputs) if causes else _evaluate(node, _input_arrays(node))
    if arrays is None:
        return [replace(output, pending=causes, limits=_range_as_floats(node, output)) for output in outputs]
    return [_with_array(output, array) for output, array in zip(outputs, arrays, strict=False)]


def infer_by_evaluating(node: NodeView) -> list[TensorInfo] | None:
    """Run a node on small constants. This serves old operator versions whose schemas infer nothing."""
    if node.op in ("Expand", "Pad", "Tile"):  # these can make a large tensor from small ones
        return None
    for info in filter(None, node.inputs):
        if info.content is None or info.is_symbolic or info.content.size > _MOST_ELEMENTS_WITHOUT_SCHEMA:
            return None
    arrays = _evaluate(node, _input_arrays(node))
    return [TensorInfo(array.dtype.name, array.shape, array) for array in arrays] if arrays else None


def _range_as_floats(node: NodeView, output: TensorInfo) -> Interval | None:
    """Bound sizes that are cast to floats, which exporters feed to Range. Other floats get no bound."""
    source = node.input(0)
    if (
        node.op != "Cast"
        or not source
        or not source.is_symbolic
        or output.dtype not in ("float32", "float64")
    ):
        return None
    _, high = source.range
    return (-inf, high) if abs(high) <= _MOST_EXACT_FLOAT else None


def _with_array(output: TensorInfo, array: Array) -> TensorInfo:
    """Give `output` its content, unless the evaluator and the schema disagree about the shape."""
    shape = output.shape or ()
    if len(shape) != array.ndim:
        return output
    if any(isinstance(dim, int) and dim != size for dim, size in zip(shape, array.shape, strict=True)):
        return output
    if array.dtype == object:
        content = array_of(array.ravel().tolist(), output.dtype, array.shape)
    else:
        content = array.astype(output.dtype)
    return replace(output, shape=array.shape, content=content)


def _shape_or_size(node: NodeView, source: TensorInfo, output: TensorInfo) -> TensorInfo:
    if source.shape is None:
        return replace(output, pending=source.causes)
    dims = source.shape[node.attributes.get("start", 0) : node.attributes.get("end")]
    return _with_array(output, np.array(product(dims) if node.op == "Size" else dims, object))


def _is_small(output: TensorInfo) -> bool:
    """Say whether an output may be built. An empty axis counts as 1, since Tile builds the others first."""
    if output.dtype not in _DTYPES or output.shape is None:
        return False
    return prod(max(most(dim), 1) for dim in output.shape) <= MOST_ELEMENTS


def _input_arrays(node: NodeView) -> list[Array | None]:
    arrays = [info.content if info else None for info in node.inputs]
    if node.op == "CastLike" and node.inputs[1]:  # only its type counts, which symbolic content has lost
        arrays[1] = np.zeros((), node.inputs[1].dtype)
    return arrays


def _evaluate(node: NodeView, arrays: Sequence[Array | None]) -> list[Array] | None:
    """Run a node in onnx's reference evaluator. Returns None if that fails."""
    from onnx.reference import ReferenceEvaluator  # slow to import, and many models need none

    proto = schemas.standalone_node(node)
    feeds = {name: array for name, array in zip(proto.input, arrays, strict=False) if name}
    # Given a bare node, the evaluator would ignore the opset.
    graph = GraphProto(node=[proto], output=[{"name": name} for name in proto.output if name])
    try:
        if disputed_case(node.op, arrays):
            return None
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            results = ReferenceEvaluator(graph, opsets={"": opset_of(node)}).run(None, feeds)
    except Exception:  # the reference lacks some versions and cases; the content then stays unknown
        return None
    return list(map(np.asarray, results))


def _evaluate_symbolically(node: NodeView, outputs: Sequence[TensorInfo]) -> Sequence[Array] | None:
    """Compute the outputs of a node that has symbolic entries among its inputs."""
    if any(output.most_elements > _MOST_SYMBOLIC_ELEMENTS for output in outputs):
        return None
    inputs: list[Any] = list(node.inputs)
    data, output = inputs[0], outputs[0]
    if node.op in ("Cast", "CastLike"):
        return [data.content] if _survives_cast(data, output.dtype) else None
    if node.op in ("ReduceProd", "ReduceSum") and output.size == 1:
        terms = data.entries()
        total = reduce(operator.mul if node.op == "ReduceProd" else operator.add, terms)
        total = integer_arithmetic.unless_overflow(total, output.dtype, terms)
        return [np.full(output.shape or (), total, object)]
    if node.op in integer_arithmetic.OPERATORS and all(integer_range(info.dtype) for info in inputs):
        arrays = np.broadcast_arrays(*(info.content.astype(object) for info in inputs))
        entries = [
            integer_arithmetic.apply(node.op, operands, output.dtype)
            for operands in zip(*(array.flat for array in arrays), strict=True)
        ]
        return None if None in entries else [np.array(entries, object).reshape(arrays[0].shape)]
    return _move_entries(node)


def _survives_cast(source: TensorInfo, dtype: str) -> bool:
    """Say whether each entry of `source` is the same number in `dtype`."""
    if source.dtype == dtype or (source.dtype, dtype) == ("int32", "int64"):
        return True
    if integer_range(dtype) is None or dtype == "bool":
        return False
    return all(integer_arithmetic.fits(entry, dtype) for entry in source.entries() or ())


def _slots_that_are_copied(node: NodeView) -> Collection[int]:
    """List the inputs whose entries reach the outputs unchanged."""
    if node.op == "Concat":
        return range(len(node.inputs))
    if node.op == "Where":
        return (1, 2)
    return (0,) if node.op in REARRANGING else ()


def _move_entries(node: NodeView) -> Sequence[Array] | None:
    """Evaluate a node that only moves entries. The evaluator moves their indices, which then pick them."""
    copied = _slots_that_are_copied(node)
    entries: list[Any] = []
    arrays: list[Array | None] = []
    for slot, info in enumerate(node.inputs):
        if info and info.content is not None and slot in copied:
            indices = np.arange(len(entries), len(entries) + info.content.size)
            arrays.append(indices.reshape(info.content.shape))
            entries += info.content.ravel().tolist()
        elif info and info.is_symbolic:
            return None
        else:
            arrays.append(info.content if info else None)
    results = _evaluate(node, arrays)
    return results and [np.asarray(np.array(entries, object)[indices], object) for indices in results]
