"""Shapes of a torch program. Its metadata declares them all, as formulas in symbols."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from math import ceil, floor, inf, trunc
from typing import Any

from pyanalyzer.analyses.shapes.dims import (
    HUGE,
    Dim,
    Interval,
    Unknown,
    add_intervals,
    function_of,
    interval,
    larger,
    least,
    most,
    multiply_intervals,
    product,
    smaller,
)
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.formats.torch.formulas import Formula, parsed, symbols_in
from pyanalyzer.formats.torch.model import TorchModel

_MOST_POWER = 8
_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "TruncToInt": trunc,
    "FloorToInt": floor,
    "CeilToInt": ceil,
    "RoundToInt": round,
}


class TorchShapeFunctions(ShapeFunctions):
    """Reads the shapes of one torch program. No operator needs a function."""

    model: TorchModel

    def describe_missing_function(self, op: str) -> tuple[str, str]:
        """Say that a node has no metadata, and how to get it."""
        return f"a node of {op} has no shapes", "run torch.fx's ShapeProp first, or use torch.export"

    def declared(self) -> Mapping[int, TensorInfo]:
        """Return the type of each value that has metadata."""
        shared: dict[object, TensorInfo] = {}  # equal types are one object, so that results can be cached
        declared = {}
        for value, layout in enumerate(self.model.layouts):
            if layout:
                shape: Any = layout.shape
                declared[value] = shared.setdefault((layout.dtype, shape), TensorInfo(layout.dtype, shape))
        return declared

    def dim_ranges(self) -> Mapping[str, Interval]:
        """Return the range of each symbol. Where torch says "at least 2", it accepts 0 and 1 too."""
        return {
            name: (0 if 0 <= low <= 2 else low, high)
            for name, (low, high) in self.model.program.signature.ranges.items()
        }

    def names_in(self, declared: str) -> list[str]:
        """List the symbols of a formula."""
        return list(symbols_in(parsed(declared)))

    def size_of(self, declared: str, dims: Mapping[str, Dim]) -> Dim:
        """Evaluate a formula."""
        return _evaluate(parsed(declared), dims)


def _evaluate(formula: Formula, dims: Mapping[str, Dim]) -> Dim:
    """Evaluate a formula exactly, or else bound it."""
    if isinstance(formula, int):
        return formula
    if isinstance(formula, str) and formula in dims:
        return dims[formula]
    match formula:
        case "CeilToInt" | "FloorToInt" as rounding, [("IntTrueDiv", (dividend, divisor))]:
            return _evaluate(
                ("CeilDiv" if rounding == "CeilToInt" else "FloorDiv", (dividend, divisor)), dims
            )
        case str(function), arguments if function in _BINARY_FUNCTIONS and arguments:
            return reduce(_BINARY_FUNCTIONS[function], [_evaluate(each, dims) for each in arguments])
    symbols = [dims.get(name, Unknown()) for name in symbols_in(formula)] or [Unknown()]
    match formula:
        case str(function), [real] if function in _ROUNDINGS:
            with suppress(OverflowError):
                low, high = _float_range(real, dims)
                rounded = _ROUNDINGS[function]
                return function_of(symbols, rounded(low), high if high == inf else rounded(high))
    return function_of(symbols)


def _float_range(formula: Formula, dims: Mapping[str, Dim]) -> Interval:
    """Bound a formula in floating point, as torch works out a size from a scale factor."""
    match formula:
        case float(number):
            return number, number
        case "ToFloat", [whole]:
            return _float_range(whole, dims)
        case "Add" | "Mul" as function, arguments if arguments:
            fold = add_intervals if function == "Add" else multiply_intervals
            return reduce(fold, [_float_range(each, dims) for each in arguments])
        case "FloatTrueDiv" | "IntTrueDiv", [dividend, divisor]:
            low, high = _float_range(dividend, dims)
            least_divisor, most_divisor = _float_range(divisor, dims)
            if 0 <= low < inf and 0 < least_divisor < inf:
                return low / most_divisor, high / least_divisor
            return -inf, inf
    return interval(_evaluate(formula, dims))


def _quotient(dividend: Dim, divisor: Dim) -> Dim:
    return Unknown() if divisor == 0 else dividend // divisor


def _remainder(dividend: Dim, divisor: Dim) -> Dim:
    if isinstance(dividend, int) and isinstance(divisor, int) and divisor:
        return dividend % divisor
    return function_of([dividend, divisor], 0, most(divisor) - 1) if least(divisor) > 0 else Unknown()


def _power(base: Dim, exponent: Dim) -> Dim:
    if not isinstance(exponent, int) or not 0 <= exponent <= _MOST_POWER:
        return Unknown()
    return Unknown() if isinstance(base, int) and abs(base) > HUGE else product([base] * exponent)


_BINARY_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "Add": lambda a, b: a + b,
    "Mul": lambda a, b: a * b,
    "Max": larger,
    "Min": smaller,
    "CeilDiv": lambda a, b: _quotient(a + b - 1, b),
    "Identity": lambda a, _: a,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), _quotient),
    **dict.fromkeys(("Mod", "PythonMod"), _remainder),
    **dict.fromkeys(("Pow", "PowByNatural"), _power),
}
