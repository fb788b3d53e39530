"""Recognise the inputs on which onnx's reference implementation and onnxruntime give different elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyanalyzer.analyses.shapes.tensor_info import Array

_ORDERING_OPS = frozenset(["ArgMax", "ArgMin", "ReduceMax", "ReduceMin"])
_ZERO_SIGN_OPS = frozenset(["ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Relu", "Sum"])
_SUMS = frozenset(["ReduceL1", "ReduceMean", "ReduceSum"])
_SUMS_OF_SQUARES = frozenset(["ReduceL2", "ReduceSumSquare"])
_CHECKED_OPS = _ORDERING_OPS | _ZERO_SIGN_OPS | _SUMS | _SUMS_OF_SQUARES | {"Pow", "ReduceProd"}
_MOST_EXACT_DOUBLE = 2**53


def disputed_case(op: str, inputs: Sequence[Array | None]) -> str | None:
    """Name what makes runtimes disagree on this operator and these inputs, or return None if nothing does."""
    if op not in _CHECKED_OPS:
        return None
    arrays = [array for array in inputs if array is not None]
    if not arrays:
        return None
    data = arrays[0]
    if op == "ReduceMean" and not data.size:
        return "the mean of no elements"
    if data.dtype.kind == "f":
        if op in _ORDERING_OPS and np.isnan(data).any():
            return "the order of NaN"
        if op in _ZERO_SIGN_OPS and np.signbit(data[data == 0]).any():
            return "the sign of a zero"
    # onnxruntime computes these through doubles and saturates, where numpy is exact and wraps around.
    if data.dtype.kind in "iu" and _magnitude(op, arrays) > min(_MOST_EXACT_DOUBLE, np.iinfo(data.dtype).max):
        return "integers this large"
    return None


def _magnitude(op: str, arrays: Sequence[Array]) -> float:
    """Bound the numbers that a power, a sum or a product meets on its way. It is 0 for other operators."""
    sizes = np.abs(arrays[0].astype(np.float64))
    with np.errstate(all="ignore"):
        if op == "Pow":
            return float(np.max(sizes ** arrays[-1], initial=0))
        if op == "ReduceProd":
            return float(np.maximum(sizes, 1).prod())
        if op in _SUMS_OF_SQUARES:
            return float(np.square(sizes).sum())
        return float(sizes.sum()) if op in _SUMS else 0
