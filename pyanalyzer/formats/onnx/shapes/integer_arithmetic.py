"""ONNX's integer operators on symbolic entries. A result that may overflow is unknown."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from math import inf
from typing import Any

from pyanalyzer.analyses.shapes.dims import (
    Dim,
    Interval,
    Monomial,
    Polynomial,
    Symbol,
    Unknown,
    add_intervals,
    causes_of,
    function_of,
    interval,
    larger,
    least,
    multiply_intervals,
    smaller,
)
from pyanalyzer.util.dtypes import integer_range

_MOST_PRODUCT = 2**48
"""Inference covers the inputs for which a product of different open sizes stays below this."""
_MAY_OVERFLOW = ("Abs", "Add", "Mul", "Neg", "Sub")


def apply(op: str, operands: Sequence[Dim], dtype: str) -> Any:
    """Apply one of OPERATORS to single entries. Returns None for a comparison that could go either way."""
    result = OPERATORS[op](*operands)
    return unless_overflow(result, dtype, operands) if op in _MAY_OVERFLOW else result


def unless_overflow(result: Dim, dtype: str, operands: Sequence[Dim]) -> Dim:
    """Return `result`, or an unknown number if it may overflow `dtype`."""
    if result in operands or fits(result, dtype):
        return result
    return Unknown(-inf, inf, causes_of(operands))


def fits(dim: Dim, dtype: str) -> bool:
    """Say whether an integer type holds every number that `dim` can be."""
    dtype_low, dtype_high = integer_range(dtype) or (0, 0)
    low, high = interval(dim)
    if isinstance(dim, Polynomial) and (low == -inf or high == inf):
        low, high = reduce(add_intervals, (_term_range(monomial, factor) for monomial, factor in dim.terms))
    return dtype_low <= low and high <= dtype_high


def _term_range(monomial: Monomial, factor: int) -> Interval:
    """Bound one term of a polynomial. A number from the data can be any int64, but a size cannot."""
    ends: Interval = (factor, factor)
    open_sizes = set()
    for symbol in monomial:
        if _is_from_data(symbol) or symbol.high < inf or symbol in open_sizes:
            ends = multiply_intervals(ends, (max(symbol.low, -(2**63)), min(symbol.high, 2**63 - 1)))
        else:
            open_sizes.add(symbol)
    return multiply_intervals(ends, (0, _MOST_PRODUCT)) if open_sizes else ends


def _is_from_data(symbol: Symbol) -> bool:
    _, axis = symbol.origin
    return symbol.low < 0 or (axis is None and any(cause.kind == "content" for cause in symbol.causes))


def _divide(dividend: Dim, divisor: Dim) -> Dim:
    """Divide and round towards zero, which is rounding down only where nothing is negative."""
    rounds_down = least(dividend) >= 0 and least(divisor) >= 0 and divisor != 0
    if rounds_down or divisor == 1:
        return dividend // divisor
    return function_of([dividend, divisor], -inf, inf)


def _equal(a: Dim, b: Dim) -> bool | None:
    low, high = interval(a - b)
    if low == high == 0:
        return True
    return False if low > 0 or high < 0 else None


def _less(a: Dim, b: Dim) -> bool | None:
    low, high = interval(a - b)
    if high < 0:
        return True
    return False if low >= 0 else None


def _less_or_equal(a: Dim, b: Dim) -> bool | None:
    low, high = interval(a - b)
    if high <= 0:
        return True
    return False if low > 0 else None


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": _divide,
    "Abs": lambda a: larger(a, -a),
    "Min": lambda *dims: reduce(smaller, dims),
    "Max": lambda *dims: reduce(larger, dims),
    "Equal": _equal,
    "Less": _less,
    "LessOrEqual": _less_or_equal,
    "Greater": lambda a, b: _less(b, a),
    "GreaterOrEqual": lambda a, b: _less_or_equal(b, a),
}
