"""Give each dim of the inputs its size or its symbol, and refuse sizes that cannot hold together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from pyanalyzer.analyses.shapes.dims import (
    Cause,
    Dim,
    Interval,
    Polynomial,
    Symbol,
    causes_of,
    interval,
    least,
    most,
)
from pyanalyzer.core.dim_formulas import DimFormula, Dims, ImpossibleSizeError, formulas_in_order
from pyanalyzer.errors import InputError


@dataclass(frozen=True)
class StatedDims:
    """All that is said of the dims, by the user and by the model."""

    given: Dims
    """The user's sizes and formulas."""
    sizes: Mapping[str, int]
    """The plain numbers among those, and the sizes that the user's shapes of whole inputs give."""
    bounds: Mapping[str, int]
    ranges: Mapping[str, Interval]
    """The sizes that the model accepts."""

    def resolve(self, causes: Mapping[str, Cause]) -> dict[str, Dim]:
        """Return the size of each dim. `causes` lists the dims, each with why it would be unknown."""
        formulas = formulas_in_order(self.given)
        # An edit may have removed the only input that had a dim, while a formula still mentions it.
        mentioned = {name: Cause("dim", name) for formula in formulas for name in formula.names}
        dims: dict[str, Dim] = {}
        for name, cause in {**causes, **mentioned}.items():
            if name in self.sizes:
                dims[name] = self.sizes[name]
                self._check(name, dims[name], statement=f"{name}={dims[name]}")
            else:
                low, high = self._limits(name)
                if high < low:
                    raise ImpossibleSizeError(f"the model takes a {name} of {low} or more, above its bound")
                dims[name] = Symbol(frozenset([cause]), low, high, name).dim()
        for formula in formulas:
            dims[formula.dim] = self._size_from(formula, dims)
        return dims

    def _limits(self, name: str) -> Interval:
        low, high = self.ranges.get(name, (0, inf))
        return low, min(high, self.bounds.get(name, inf))

    def _check(self, name: str, size: Dim, statement: str) -> None:
        """Refuse a size that cannot be in the model's range for the dim, or under the user's bound."""
        low, high = interval(size)
        accepted_low, accepted_high = self.ranges.get(name, (0, inf))
        if name in self.ranges and (high < accepted_low or low > accepted_high):
            raise ImpossibleSizeError(
                f"the model takes a {name} of {accepted_low} to {accepted_high}, and not {size}"
            )
        if low > self.bounds.get(name, inf):
            raise ImpossibleSizeError(f"{statement} is above the bound on {name}, {self.bounds[name]}")

    def _size_from(self, formula: DimFormula, dims: Mapping[str, Dim]) -> Dim:
        """Work out a formula, which stays symbolic where its dims do."""
        name = formula.dim
        size: Dim = formula.evaluate(dims)
        low, high = interval(size)
        if high < 0:
            raise ImpossibleSizeError(f"{formula} is below 0 at any size that its dims can have")
        statement = str(formula)
        if low > -inf:
            statement += f", which is {low}," if low == high else f", which is at least {low},"
        self._check(name, size, statement)
        if name in self.sizes:
            if not low <= self.sizes[name] <= high:
                raise ImpossibleSizeError(f"{statement} contradicts the shape that gives it {dims[name]}")
            if low != high:
                raise InputError(f"a shape fixes {name}, so state one of the other dims of {formula} by it")
        if isinstance(size, int):
            return size
        _, limit = self._limits(name)
        if isinstance(size, Polynomial):
            _bound_summands(size, limit)
            if most(size) < inf or limit == inf:
                return size
        # No polynomial spells the size, or none carries its bound.
        return Symbol(causes_of([size]), max(low, 0), min(high, limit), name).dim()


def _bound_summands(size: Polynomial, limit: float) -> None:
    """Bound each symbol that a sum adds up, given that the sum is at most `limit`."""
    if limit == inf:
        return
    for monomial, factor in size.terms:
        if len(monomial) == 1 and factor > 0:
            (symbol,) = monomial
            others = least(size - factor * symbol.dim())
            if others > -inf:
                symbol.high = min(symbol.high, (limit - others) // factor)
