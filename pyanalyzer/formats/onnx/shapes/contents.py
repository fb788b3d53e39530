"""Evaluate shape arithmetic. Only small tensors are ever built."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import inf, prod
from typing import Any

import numpy as np
from onnx import GraphProto
from onnx.reference import ReferenceEvaluator

from pyanalyzer.analyses.shapes.dims import (
    Dim,
    Interval,
    Monomial,
    Polynomial,
    Unknown,
    add_intervals,
    causes_of,
    function_of,
    interval,
    larger,
    most,
    multiply_intervals,
    product,
    smaller,
)
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import Array, TensorInfo, array_of
from pyanalyzer.formats.onnx.shapes import schemas
from pyanalyzer.formats.onnx.shapes.groups import REARRANGING
from pyanalyzer.util.dtypes import integer_range

MOST_ELEMENTS = 4096
_MOST_SYMBOLIC = 64
_MOST_EXACT_FLOAT = 2**24
_MOST_PRODUCT = 2**48
"""Inference covers the inputs for which a product of different open sizes stays below this."""
_DTYPES = ("int64", "int32", "bool", "float32", "float64", "float16")
EVALUATED = REARRANGING | frozenset(
    [
        "Abs",
        "Add",
        "And",
        "Cast",
        "CastLike",
        "Ceil",
        "Clip",
        "Compress",
        "Concat",
        "Constant",
        "ConstantOfShape",
        "CumSum",
        "Div",
        "Equal",
        "Floor",
        "Greater",
        "GreaterOrEqual",
        "Less",
        "LessOrEqual",
        "Max",
        "Min",
        "Mod",
        "Mul",
        "Neg",
        "NonZero",
        "Not",
        "Or",
        "Pad",
        "Pow",
        "Range",
        "Reciprocal",
        "ReduceMax",
        "ReduceMin",
        "ReduceProd",
        "ReduceSum",
        "Relu",
        "Round",
        "ScatterElements",
        "ScatterND",
        "Sign",
        "Sqrt",
        "Sub",
        "Unique",
        "Where",
        "Xor",
    ]
)


def with_contents(node: NodeView, outputs: list[TensorInfo]) -> list[TensorInfo]:
    first = node.input(0)
    if node.op in ("Shape", "Size") and first:
        return [_measured(node, first, outputs[0])]
    inputs = [info for info in (node.inputs[:1] if node.op == "CastLike" else node.inputs) if info]
    if node.op not in EVALUATED or not all(info.content is not None or info.pending for info in inputs):
        return outputs
    arrays: Sequence[Array] | None = None
    waits = frozenset().union(*(info.content_causes for info in inputs))
    if all(map(_is_small, outputs)) and all(info.content is not None for info in inputs):
        arrays = _symbolic(node, outputs) if waits else _evaluated(node, _arrays(node))
    if arrays is None:
        return [replace(output, pending=waits, limits=_exact_floats(node, output)) for output in outputs]
    return [_holding(output, array) for output, array in zip(outputs, arrays, strict=False)]


def _exact_floats(node: NodeView, output: TensorInfo) -> Interval | None:
    """The bound of sizes cast to floats, which exporters feed to Range. Other floats have none."""
    source = node.input(0)
    if (
        node.op != "Cast"
        or not source
        or not source.is_symbolic
        or output.dtype not in ("float32", "float64")
    ):
        return None
    return (-inf, source.range[1]) if abs(source.range[1]) <= _MOST_EXACT_FLOAT else None


def infer_by_evaluating(node: NodeView) -> list[TensorInfo] | None:
    """For an old operator version whose schema infers nothing. These three can make much of little."""
    if node.op in ("Expand", "Pad", "Tile") or any(
        info and (info.content is None or info.is_symbolic or info.content.size > 64) for info in node.inputs
    ):
        return None
    arrays = _evaluated(node, _arrays(node))
    return [TensorInfo(array.dtype.name, array.shape, array) for array in arrays] if arrays else None


def _holding(output: TensorInfo, array: Array) -> TensorInfo:
    """Where the evaluator and the schema disagree, the content is not trusted."""
    if len(output.shape or ()) != array.ndim or any(
        isinstance(a, int) and a != b for a, b in zip(output.shape or (), array.shape, strict=True)
    ):
        return output
    content = (
        array_of(array.ravel().tolist(), output.dtype, array.shape)
        if array.dtype == object
        else array.astype(output.dtype)
    )
    return replace(output, shape=array.shape, content=content)


def _measured(node: NodeView, source: TensorInfo, output: TensorInfo) -> TensorInfo:
    if source.shape is None:
        return replace(output, pending=source.causes)
    dims = source.shape[node.attributes.get("start", 0) : node.attributes.get("end")]
    return _holding(output, np.array(product(dims) if node.op == "Size" else dims, object))


def _is_small(output: TensorInfo) -> bool:
    """An empty axis does not help: Tile and Expand build the other axes first."""
    return (
        output.dtype in _DTYPES
        and output.shape is not None
        and prod(max(most(dim), 1) for dim in output.shape) <= MOST_ELEMENTS
    )


def _arrays(node: NodeView) -> list[Array | None]:
    arrays = [info.content if info else None for info in node.inputs]
    if node.op == "CastLike" and node.inputs[1]:  # only its type counts, which symbolic content has lost
        arrays[1] = np.zeros((), node.inputs[1].dtype)
    return arrays


def _evaluated(node: NodeView, arrays: Sequence[Array | None]) -> list[Array] | None:
    proto = schemas.plain_node(node)
    feeds = {name: array for name, array in zip(proto.input, arrays, strict=False) if name}
    # Given a bare node, the evaluator would ignore the opset.
    graph = GraphProto(node=[proto], output=[{"name": name} for name in proto.output if name])
    try:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            results = ReferenceEvaluator(graph, opsets={"": schemas.opset_of(node)}).run(None, feeds)
    except Exception:  # the reference lacks some versions and cases; the content then stays unknown
        return None
    return list(map(np.asarray, results))


def _symbolic(node: NodeView, outputs: Sequence[TensorInfo]) -> Sequence[Array] | None:
    inputs: list[Any] = list(node.inputs)
    if any(output.most_elements > _MOST_SYMBOLIC for output in outputs):
        return None
    if node.op in ("Cast", "CastLike"):
        return [inputs[0].content] if _survives_cast(inputs[0], outputs[0].dtype) else None
    if node.op in ("ReduceProd", "ReduceSum") and outputs[0].size == 1:
        terms = inputs[0].entries()
        total = reduce(operator.mul if node.op == "ReduceProd" else operator.add, terms)
        return [np.full(outputs[0].shape or (), _wrapped(total, outputs[0].dtype, terms), object)]
    if node.op in _ELEMENTWISE and all(integer_range(info.dtype) for info in inputs):
        arrays = np.broadcast_arrays(*(info.content.astype(object) for info in inputs))
        entries = []
        for operands in zip(*(array.flat for array in arrays), strict=True):
            entry = _ELEMENTWISE[node.op](*operands)
            entries.append(_wrapped(entry, outputs[0].dtype, operands) if node.op in _MAY_WRAP else entry)
        return None if None in entries else [np.array(entries, object).reshape(arrays[0].shape)]
    return _rearranged(node)


def _survives_cast(source: TensorInfo, dtype: str) -> bool:
    if source.dtype == dtype or (source.dtype, dtype) == ("int32", "int64"):
        return True
    if integer_range(dtype) is None or dtype == "bool":
        return False
    return all(_fits(entry, dtype) for entry in source.entries() or ())


def _wrapped(result: Dim, dtype: str, operands: Sequence[Dim]) -> Dim:
    """`result`, or any number if it may overflow `dtype`."""
    if result in operands or _fits(result, dtype):
        return result
    return Unknown(-inf, inf, causes_of(operands))


def _fits(dim: Dim, dtype: str) -> bool:
    """Whether an integer type holds every number that `dim` can be."""
    least, greatest = integer_range(dtype) or (0, 0)
    low, high = interval(dim)
    if isinstance(dim, Polynomial) and (low == -inf or high == inf):
        low, high = reduce(add_intervals, (_term_limits(*term) for term in dim.terms))
    return least <= low and high <= greatest


def _term_limits(symbols: Monomial, factor: int) -> Interval:
    """The ends of one term of a polynomial. A number from the data can be any int64; a size cannot."""
    ends: Interval = (factor, factor)
    open_sizes = set()
    for symbol in symbols:
        is_data = symbol.low < 0 or (
            symbol.origin[1] is None and any(cause.kind == "content" for cause in symbol.causes)
        )
        if is_data or symbol.high < inf or symbol in open_sizes:
            ends = multiply_intervals(ends, (max(symbol.low, -(2**63)), min(symbol.high, 2**63 - 1)))
        else:
            open_sizes.add(symbol)
    return multiply_intervals(ends, (0, _MOST_PRODUCT)) if open_sizes else ends


def _rearranged(node: NodeView) -> Sequence[Array] | None:
    """The evaluator moves the entries' numbers, which then pick the entries."""
    moved = {"Concat": range(len(node.inputs)), "Where": (1, 2)}.get(node.op, (0,) * (node.op in REARRANGING))
    pool: list[Any] = []
    arrays: list[Array | None] = []
    for slot, info in enumerate(node.inputs):
        if info and info.content is not None and slot in moved:
            arrays.append(np.arange(len(pool), len(pool) + info.content.size).reshape(info.content.shape))
            pool += info.content.ravel().tolist()
        elif info and info.is_symbolic:
            return None
        else:
            arrays.append(info.content if info else None)
    results = _evaluated(node, arrays)
    return results and [np.asarray(np.array(pool, object)[result], object) for result in results]


def _divided(a: Dim, b: Dim) -> Dim:
    """ONNX rounds towards zero, which is rounding down only where nothing is negative."""
    is_plain = interval(a)[0] >= 0 and interval(b)[0] >= 0 and b != 0
    return a // b if is_plain or b == 1 else function_of([a, b], -inf, inf)


def _compared(
    is_true: Callable[[float, float], bool], is_false: Callable[[float, float], bool]
) -> Callable[..., bool | None]:
    """The tests take the ends of the difference."""
    return lambda a, b: True if is_true(*interval(a - b)) else False if is_false(*interval(a - b)) else None


_MAY_WRAP = ("Abs", "Add", "Mul", "Neg", "Sub")
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": _divided,
    "Abs": lambda a: larger(a, -a),
    "Min": lambda *dims: reduce(smaller, dims),
    "Max": lambda *dims: reduce(larger, dims),
    "Equal": _compared(lambda low, high: low == high == 0, lambda low, high: low > 0 or high < 0),
    "Less": _compared(lambda _, high: high < 0, lambda low, _: low >= 0),
    "LessOrEqual": _compared(lambda _, high: high <= 0, lambda low, _: low > 0),
    "Greater": _compared(lambda low, _: low > 0, lambda _, high: high <= 0),
    "GreaterOrEqual": _compared(lambda low, _: low >= 0, lambda _, high: high < 0),
}
