"""Shapes of a torch program. Its metadata declares them all, as formulas in symbols."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from math import ceil, floor, inf, trunc

from pyanalyzer.analyses.shapes.dims import (
    HUGE,
    Dim,
    Interval,
    Unknown,
    add_intervals,
    function_of,
    interval,
    larger,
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
    model: TorchModel

    def missing_function(self, op: str) -> tuple[str, str]:
        return f"a node of {op} has no shapes", "run torch.fx's ShapeProp first, or use torch.export"

    def declared(self) -> Mapping[int, TensorInfo]:
        infos: dict[object, TensorInfo] = {}
        return {
            value: infos.setdefault((each.dtype, each.shape), TensorInfo(each.dtype, each.shape))  # type: ignore[arg-type]
            for value, each in enumerate(self.model.layouts)
            if each
        }

    def ranges(self) -> Mapping[str, Interval]:
        return self.model.program.signature.ranges

    def names_in(self, declared: str) -> list[str]:
        return list(symbols_in(parsed(declared)))

    def size_of(self, declared: str, dims: Mapping[str, Dim]) -> Dim:
        return _value(parsed(declared), dims)


def _value(formula: Formula, dims: Mapping[str, Dim]) -> Dim:
    if isinstance(formula, int):
        return formula
    if isinstance(formula, str) and formula in dims:
        return dims[formula]
    match formula:
        case "CeilToInt" | "FloorToInt" as rounding, [("IntTrueDiv", (above, below))]:
            return _value(("CeilDiv" if rounding == "CeilToInt" else "FloorDiv", (above, below)), dims)
        case str(function), arguments if function in _FOLDS and arguments:
            return reduce(_FOLDS[function], [_value(each, dims) for each in arguments])
    symbols = [dims.get(name, Unknown()) for name in symbols_in(formula)] or [Unknown()]
    match formula:
        case str(function), [real] if function in _ROUNDINGS:
            with suppress(OverflowError):
                low, high = _real(real, dims)
                rounded = _ROUNDINGS[function]
                return function_of(symbols, rounded(low), high if high == inf else rounded(high))
    return function_of(symbols)


def _real(formula: Formula, dims: Mapping[str, Dim]) -> Interval:
    """In floating point, as torch works out a size from a scale factor."""
    match formula:
        case float(number):
            return number, number
        case "ToFloat", [whole]:
            return _real(whole, dims)
        case "Add" | "Mul" as function, arguments if arguments:
            fold = add_intervals if function == "Add" else multiply_intervals
            return reduce(fold, [_real(each, dims) for each in arguments])
        case "FloatTrueDiv" | "IntTrueDiv", [above, below]:
            (low, high), (least, most) = _real(above, dims), _real(below, dims)
            return (low / most, high / least) if 0 <= low < inf and 0 < least < inf else (-inf, inf)
    return interval(_value(formula, dims))


def _quotient(above: Dim, below: Dim) -> Dim:
    return Unknown() if below == 0 else above // below


def _remainder(above: Dim, below: Dim) -> Dim:
    if isinstance(above, int) and isinstance(below, int) and below:
        return above % below
    return function_of([above, below], 0, interval(below)[1] - 1) if interval(below)[0] > 0 else Unknown()


def _power(base: Dim, exponent: Dim) -> Dim:
    if not isinstance(exponent, int) or not 0 <= exponent <= _MOST_POWER:
        return Unknown()
    return Unknown() if isinstance(base, int) and abs(base) > HUGE else product([base] * exponent)


_FOLDS: dict[str, Callable[[Dim, Dim], Dim]] = {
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
