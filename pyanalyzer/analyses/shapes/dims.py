"""Sizes that are not plain numbers: polynomials in symbols, and intervals where those run out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf, prod
from typing import Any, NamedTuple

Interval = tuple[float, float]
"""Ends are exact integers, or infinite."""
_MOST_TERMS, _MOST_DEGREE = 16, 8
HUGE = 2**128
"""Beyond any size. A number that is squared again and again must not be followed further."""
_serials = count()


class Cause(NamedTuple):
    """Why something is unknown. `subject` is a dim's name, or the id of a node or a value."""

    kind: str
    subject: Any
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
    broadcasts: frozenset[Dim] = frozenset()
    """The sizes that it is the broadcast of, if it is one."""
    serial: int = field(default_factory=_serials.__next__)

    def dim(self) -> Polynomial:
        return Polynomial((((self,), 1),))


Monomial = tuple[Symbol, ...]


class _Arithmetic:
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
    terms: tuple[tuple[Monomial, int], ...]

    @property
    def symbols(self) -> list[Symbol]:
        return [symbol for monomial, _ in self.terms for symbol in monomial]

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if this is nothing more."""
        symbols = self.symbols
        return symbols[0] if self == symbols[0].dim() else None

    def text(self, name_of: Callable[[Symbol], str]) -> str:
        def term(monomial: Monomial, factor: int) -> str:
            return "*".join([str(factor)] * (factor != 1 or not monomial) + sorted(map(name_of, monomial)))

        return "+".join(term(*each) for each in reversed(self.terms))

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


def most(dim: Dim) -> float:
    return interval(dim)[1]


def causes_of(dims: Iterable[Any]) -> Causes:
    found: set[Cause] = set()
    for dim in dims:
        for each in dim.symbols if isinstance(dim, Polynomial) else [dim] if isinstance(dim, Unknown) else ():
            found |= each.causes
    return frozenset(found)


def function_of(dims: Iterable[Any], low: float = 0, high: float = inf) -> Dim:
    """Some size that follows from `dims` alone."""
    dims = list(dims)
    is_determined = all(dim.causes for dim in dims if isinstance(dim, Unknown))
    return int(low) if low == high else Unknown(low, high, causes_of(dims) if is_determined else frozenset())


def with_zeros(dim: Dim, zeros: Collection[Symbol]) -> Dim:
    """`dim` when the symbols `zeros` are 0."""
    if not isinstance(dim, Polynomial):
        return dim
    terms = tuple(term for term in dim.terms if not any(symbol in zeros for symbol in term[0]))
    return Polynomial(terms) if any(monomial for monomial, _ in terms) else dict(terms).get((), 0)


def product(dims: Iterable[Dim]) -> Dim:
    return prod(dims)


def smaller(a: Dim, b: Dim) -> Dim:
    low, high = interval(a - b)
    return a if high <= 0 else b if low >= 0 else function_of([a, b], *map(min, interval(a), interval(b)))


def larger(a: Dim, b: Dim) -> Dim:
    low, high = interval(a - b)
    return b if high <= 0 else a if low >= 0 else function_of([a, b], *map(max, interval(a), interval(b)))


def broadcast(*shapes: tuple[Dim, ...]) -> tuple[Dim, ...]:
    """Raises ValueError for sizes that cannot agree."""
    result: list[Dim] = []
    for axis in range(-max(map(len, shapes)), 0):
        dims = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1} or {1}
        fixed = {dim for dim in dims if isinstance(dim, int)}
        if len(fixed) > 1:
            raise ValueError(f"the sizes {' and '.join(map(str, sorted(fixed)))} do not broadcast")
        result.append(next(iter(fixed or dims)) if fixed or len(dims) == 1 else _broadcast_of(dims))
    return tuple(result)


def _broadcast_of(dims: Collection[Dim]) -> Dim:
    """Of different symbolic sizes. Broadcasting a result with one of its own operands changes nothing."""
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
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def add_intervals(a: Interval, b: Interval) -> Interval:
    return a[0] + b[0], a[1] + b[1]


def multiply_intervals(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _divide_intervals(a: Interval, b: Interval) -> Interval:
    if b[0] < 0:
        return -inf, inf
    least = max(b[0], 1)
    low = 0 if a[0] >= 0 else a[0] if a[0] == -inf else a[0] // least
    return low, 0 if a[1] < 0 else a[1] if a[1] == inf else a[1] // least


def _combine(
    a: Any,
    b: Any,
    exact: Callable[[Terms, Terms], Terms | None],
    loose: Callable[[Interval, Interval], Interval],
) -> Dim:
    terms = None if isinstance(a, Unknown) or isinstance(b, Unknown) else exact(_terms(a), _terms(b))
    if terms is None or len(terms) > _MOST_TERMS or max(map(len, terms), default=0) > _MOST_DEGREE:
        low, high = loose(interval(a), interval(b))
        return function_of([a, b], low if abs(low) < HUGE else -inf, high if abs(high) < HUGE else inf)
    kept = sorted(
        ((m, factor) for m, factor in terms.items() if factor), key=lambda term: [s.serial for s in term[0]]
    )
    return Polynomial(tuple(kept)) if any(monomial for monomial, _ in kept) else terms.get((), 0)


def _terms(dim: int | Polynomial) -> Terms:
    return dict(dim.terms) if isinstance(dim, Polynomial) else {(): dim}


def _sorted(symbols: Iterable[Symbol]) -> Monomial:
    return tuple(sorted(symbols, key=lambda symbol: symbol.serial))


def _add(a: Terms, b: Terms) -> Terms:
    return a | {monomial: a.get(monomial, 0) + factor for monomial, factor in b.items()}


def _multiply(a: Terms, b: Terms) -> Terms:
    result: Terms = {}
    for monomial, factor in a.items():
        result = _add(result, {_sorted(monomial + other): factor * by for other, by in b.items()})
    return result


def _divide(a: Terms, b: Terms) -> Terms | None:
    """None unless the division is exact."""
    if a == b:
        return {(): 1}
    (divisor, by), *more = b.items()
    if (
        more
        or not by
        or any(factor % by or Counter(divisor) - Counter(monomial) for monomial, factor in a.items())
    ):
        return None
    return {_sorted((Counter(m) - Counter(divisor)).elements()): factor // by for m, factor in a.items()}
