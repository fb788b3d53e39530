"""Shapes of a torch program. Its metadata declares them all, as formulas in symbols."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce

from pyanalyzer.formats.torch.formulas import Formula, parsed, symbols_in
from pyanalyzer.formats.torch.model import TorchModel
from pyanalyzer.inference.dims import Dim, Interval, Unknown, function_of, interval, larger, product, smaller
from pyanalyzer.inference.info import Info
from pyanalyzer.inference.library import Library

_MOST_POWER = 8


class TorchLibrary(Library):
    model: TorchModel

    def declared(self) -> Mapping[int, Info]:
        infos: dict[object, Info] = {}
        return {
            value: infos.setdefault((each.dtype, each.shape), Info(each.dtype, each.shape))  # type: ignore[arg-type]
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
    return function_of([dims.get(name, Unknown()) for name in symbols_in(formula)] or [Unknown()])


def _quotient(above: Dim, below: Dim) -> Dim:
    return Unknown() if below == 0 else above // below


def _remainder(above: Dim, below: Dim) -> Dim:
    if isinstance(above, int) and isinstance(below, int) and below:
        return above % below
    return function_of([above, below], 0, interval(below)[1] - 1) if interval(below)[0] > 0 else Unknown()


def _power(base: Dim, exponent: Dim) -> Dim:
    return (
        product([base] * exponent)
        if isinstance(exponent, int) and 0 <= exponent <= _MOST_POWER
        else Unknown()
    )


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
