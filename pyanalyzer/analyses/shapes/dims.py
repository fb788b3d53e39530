"""Sizes that are not plain numbers: polynomials in symbols, and intervals where those run out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf, prod
from typing import Any, NamedTuple

Interval = tuple[float, float]
"""The lowest and the highest number. Each is an exact integer, or is infinite."""
_MOST_TERMS, _MOST_DEGREE = 16, 8
HUGE = 2**128
"""A number beyond any size. One that is squared again and again is not followed past this."""
_serials = count()


class Cause(NamedTuple):
    """Why something is unknown. causes.py puts each kind into words."""

    kind: str
    subject: Any
    """The name of a dim or an operator, or the id of a node, a value or a graph, as the kind requires."""
    axis: int | None = None


Causes = frozenset[Cause]


@dataclass(eq=False)
class Symbol:
    """One unknown integer. It has a `name` if the model gave it one, else the place where it arose."""

    causes: Causes
    low: float = 0
    high: float = inf
    name: str = ""
    origin: tuple[int, int | None] = (0, None)
    """The value and the axis where it arose. The axis is None for an entry of the value's content."""
    broadcasts: frozenset[Dim] = frozenset()
    """The sizes that it is the broadcast of, if it is one."""
    serial: int = field(default_factory=_serials.__next__)
    """Orders the symbols, so that equal polynomials have equal terms."""

    def dim(self) -> Polynomial:
        """Return the symbol as a dim."""
        return Polynomial((((self,), 1),))


Monomial = tuple[Symbol, ...]
"""A product of symbols. It is empty in the constant term of a polynomial."""


class _Arithmetic:
    """Gives symbolic dims the operators +, -, * and //."""

    def __add__(self, other: Dim) -> Dim:
        return _combine(self, other, _add, add_intervals)

    def __mul__(self, other: Dim) -> Dim:
        return 0 if other == 0 else _combine(self, other, _multiply, multiply_intervals)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _combine(self, other, _divide, _divide_intervals)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _combine(other, self, _divide, _divide_intervals)


@dataclass(frozen=True)
class Polynomial(_Arithmetic):
    """A sum of products of symbols, each with an integer factor. Equal polynomials are equal sizes."""

    terms: tuple[tuple[Monomial, int], ...]

    @property
    def symbols(self) -> list[Symbol]:
        """The symbols of all terms, with repeats."""
        return [symbol for monomial, _ in self.terms for symbol in monomial]

    @property
    def symbol(self) -> Symbol | None:
        """The only symbol, if the polynomial is nothing more than that."""
        symbols = self.symbols
        return symbols[0] if self == symbols[0].dim() else None

    def text(self, name_of: Callable[[Symbol], str]) -> str:
        """Spell the polynomial, as in 2*batch*seq+1."""
        texts = []
        for monomial, coefficient in reversed(self.terms):
            factors = sorted(map(name_of, monomial))
            if coefficient != 1 or not monomial:
                factors.insert(0, str(coefficient))
            texts.append("*".join(factors))
        return "+".join(texts)

    def __repr__(self) -> str:
        return self.text(lambda symbol: symbol.name or "?")


@dataclass(frozen=True, eq=False)
class Unknown(_Arithmetic):
    """A size that is not known yet, and equals no other. Inference gives it a symbol.

    It has `causes` only if it follows from known things and the symbols that have those causes.
    With `on_data`, it depends on what the tensors hold.
    """

    low: float = 0
    high: float = inf
    causes: Causes = frozenset()
    on_data: bool = False
    broadcasts: frozenset[Dim] = frozenset()


Dim = int | Polynomial | Unknown
Terms = dict[Monomial, int]


def interval(dim: Dim) -> Interval:
    """Return the lowest and the highest number that a dim can be."""
    if isinstance(dim, int):
        return dim, dim
    if isinstance(dim, Unknown):
        return dim.low, dim.high
    total: Interval = (0, 0)
    for monomial, factor in dim.terms:
        term: Interval = (factor, factor)
        for symbol in monomial:
            term = multiply_intervals(term, (symbol.low, symbol.high))
        total = add_intervals(total, term)
    return total


def least(dim: Dim) -> float:
    """Return the lowest number that a dim can be."""
    return interval(dim)[0]


def most(dim: Dim) -> float:
    """Return the highest number that a dim can be."""
    return interval(dim)[1]


def causes_of(dims: Iterable[Any]) -> Causes:
    """Collect why `dims` are not plain numbers."""
    found: set[Cause] = set()
    for dim in dims:
        if isinstance(dim, Polynomial):
            for symbol in dim.symbols:
                found |= symbol.causes
        elif isinstance(dim, Unknown):
            found |= dim.causes
    return frozenset(found)


def function_of(dims: Iterable[Any], low: float = 0, high: float = inf) -> Dim:
    """Return a size from `low` to `high` that follows from `dims` alone, though no polynomial spells it."""
    if low == high:
        return int(low)
    dims = list(dims)
    is_determined = all(dim.causes for dim in dims if isinstance(dim, Unknown))
    return Unknown(low, high, causes_of(dims) if is_determined else frozenset())


def with_zeros(dim: Dim, zeros: Collection[Symbol]) -> Dim:
    """Return what `dim` is when the symbols `zeros` are 0."""
    if not isinstance(dim, Polynomial):
        return dim
    return _dim_of_terms(
        [(monomial, factor) for monomial, factor in dim.terms if not any(each in zeros for each in monomial)]
    )


def product(dims: Iterable[Dim]) -> Dim:
    """Multiply dims. The product of none is 1."""
    return prod(dims)


def smaller(a: Dim, b: Dim) -> Dim:
    """Return the minimum of two dims."""
    low, high = interval(a - b)
    if high <= 0:
        return a
    if low >= 0:
        return b
    return function_of([a, b], min(least(a), least(b)), min(most(a), most(b)))


def larger(a: Dim, b: Dim) -> Dim:
    """Return the maximum of two dims."""
    low, high = interval(a - b)
    if high <= 0:
        return b
    if low >= 0:
        return a
    return function_of([a, b], max(least(a), least(b)), max(most(a), most(b)))


def divide_up(dividend: Any, divisor: int) -> Any:
    """Divide a number or a dim by a positive number, and round up."""
    return (dividend + (divisor - 1)) // divisor


def broadcast(*shapes: tuple[Dim, ...]) -> tuple[Dim, ...]:
    """Broadcast shapes as numpy does. Raises ValueError for sizes that cannot agree."""
    result: list[Dim] = []
    for axis in range(-max(map(len, shapes)), 0):
        # The order of the operands is kept, so that the same symbol is chosen in every process.
        distinct = dict.fromkeys(shape[axis] for shape in shapes if len(shape) >= -axis)
        dims = [dim for dim in distinct if dim != 1] or [1]
        fixed = {dim for dim in dims if isinstance(dim, int)}
        if len(fixed) > 1:
            raise ValueError(f"the sizes {' and '.join(map(str, sorted(fixed)))} do not broadcast")
        if fixed:  # a symbolic size must then be this one, or 1
            result.append(fixed.pop())
        elif len(dims) == 1:
            result.append(dims.pop())
        else:
            result.append(_broadcast_of(dims))
    return tuple(result)


def _broadcast_of(dims: Collection[Dim]) -> Dim:
    """Broadcast different symbolic sizes. A result that meets one of its own operands stays as it is."""
    operands: dict[Dim, frozenset[Dim]] = {}
    for dim in dims:
        symbol = dim.symbol if isinstance(dim, Polynomial) else None
        operands[dim] = symbol.broadcasts if symbol and symbol.broadcasts else frozenset([dim])
    every = frozenset().union(*operands.values())
    if covering := [dim for dim in dims if operands[dim] == every]:
        return covering[0]
    result = function_of(dims, 0, max(map(most, dims)))
    return replace(result, broadcasts=every) if isinstance(result, Unknown) else result


def hull(intervals: Iterable[Interval]) -> Interval:
    """Return the smallest interval that holds all of `intervals`."""
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def add_intervals(a: Interval, b: Interval) -> Interval:
    """Return the interval in which a sum lies."""
    return a[0] + b[0], a[1] + b[1]


def multiply_intervals(a: Interval, b: Interval) -> Interval:
    """Return the interval in which a product lies. Zero times infinity is zero."""
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _divide_intervals(dividend: Interval, divisor: Interval) -> Interval:
    (low, high), (least_divisor, _) = dividend, divisor
    if least_divisor < 0:
        return -inf, inf

    def quotient(end: float) -> float:
        return end if abs(end) == inf else end // max(least_divisor, 1)

    return quotient(min(low, 0)), quotient(max(high, 0))


def _combine(
    a: Any,
    b: Any,
    on_terms: Callable[[Terms, Terms], Terms | None],
    on_intervals: Callable[[Interval, Interval], Interval],
) -> Dim:
    """Apply an operation exactly if that gives a small polynomial, and otherwise to the intervals."""
    terms = None
    if not isinstance(a, Unknown) and not isinstance(b, Unknown):
        terms = on_terms(_terms(a), _terms(b))
    if terms is None or len(terms) > _MOST_TERMS or max(map(len, terms), default=0) > _MOST_DEGREE:
        low, high = on_intervals(interval(a), interval(b))
        return function_of([a, b], low if abs(low) < HUGE else -inf, high if abs(high) < HUGE else inf)
    monomials = sorted(terms, key=lambda monomial: [symbol.serial for symbol in monomial])
    return _dim_of_terms([(monomial, terms[monomial]) for monomial in monomials if terms[monomial]])


def _dim_of_terms(terms: list[tuple[Monomial, int]]) -> Dim:
    """Return the polynomial with these sorted terms, or a plain number if they have no symbol."""
    if any(monomial for monomial, _ in terms):
        return Polynomial(tuple(terms))
    return sum(factor for _, factor in terms)


def _terms(dim: int | Polynomial) -> Terms:
    return dict(dim.terms) if isinstance(dim, Polynomial) else {(): dim}


def _monomial(symbols: Iterable[Symbol]) -> Monomial:
    return tuple(sorted(symbols, key=lambda symbol: symbol.serial))


def _add(a: Terms, b: Terms) -> Terms:
    return a | {monomial: a.get(monomial, 0) + factor for monomial, factor in b.items()}


def _multiply(a: Terms, b: Terms) -> Terms:
    result: Terms = {}
    for monomial, factor in a.items():
        result = _add(
            result, {_monomial(monomial + other): factor * other_factor for other, other_factor in b.items()}
        )
    return result


def _divide(dividend: Terms, divisor: Terms) -> Terms | None:
    """Divide by an equal polynomial or by a single term. Returns None unless that is exact."""
    if dividend == divisor:
        return {(): 1}
    (divisor_symbols, divisor_factor), *other_terms = divisor.items()
    if other_terms or not divisor_factor:
        return None
    quotient = {}
    for monomial, factor in dividend.items():
        if factor % divisor_factor or Counter(divisor_symbols) - Counter(monomial):
            return None
        remaining = Counter(monomial) - Counter(divisor_symbols)
        quotient[_monomial(remaining.elements())] = factor // divisor_factor
    return quotient
