"""What the arithmetic operators of the language mean, on exact integers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping


def _divide(a: int, b: int) -> int:
    """Divide and round towards zero, as both engines do."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _power(a: int, b: int) -> int:
    if b < 0 or (abs(a) > 1 and b > 64):
        raise OverflowError
    return int(a**b)


OPERATORS: Mapping[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a - b * _divide(a, b),
    "^": _power,
}
"""Each raises ArithmeticError if its result is undefined, or far too large to compute."""
