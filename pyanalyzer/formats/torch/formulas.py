"""Parse sizes as `sympy.srepr` spells them. They are never run as code."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from math import isfinite

Formula = int | float | str | tuple[str, tuple["Formula", ...]]
"""A number, a symbol's name, or a function with its arguments."""
_UNREADABLE: Formula = ("", ())
"""A call of no known function, which evaluates to an unknown size."""
_LONGEST_TEXT = 10_000


@lru_cache(maxsize=4096)
def parsed(text: str) -> Formula:
    """Parse a formula. A part that cannot be read stands for an unknown size."""
    if len(text) >= _LONGEST_TEXT:
        return _UNREADABLE
    try:
        return _formula(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return _UNREADABLE


def _formula(tree: ast.expr) -> Formula:
    match tree:
        case ast.Name(name) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return name
        case ast.Call(ast.Name("Integer"), [number]) if isinstance(found := ast.literal_eval(number), int):
            return found
        case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]) if isfinite(float(digits)):
            return float(digits)
        case ast.Call(ast.Name(function), arguments):
            return function, tuple(map(_formula, arguments))
    return _UNREADABLE


def simplified(text: str) -> str:
    """Return the name of a formula that is just one symbol, and any other formula as it is."""
    formula = parsed(text)
    return formula if isinstance(formula, str) else text


def symbols_in(formula: Formula) -> Iterator[str]:
    """List the names of the symbols in a formula, with repeats."""
    if isinstance(formula, str):
        yield formula
    elif isinstance(formula, tuple):
        _, arguments = formula
        for argument in arguments:
            yield from symbols_in(argument)
