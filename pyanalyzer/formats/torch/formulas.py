"""Sizes as `sympy.srepr` spells them. They are parsed, and never evaluated as code."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from math import isfinite

Formula = int | float | str | tuple[str, tuple["Formula", ...]]
"""A number, a symbol's name, or a function with its arguments."""
_LONGEST = 10_000


@lru_cache(maxsize=4096)
def parsed(text: str) -> Formula:
    try:
        return _formula(ast.parse(text if len(text) < _LONGEST else "", mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "", ()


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
    return "", ()


def simplified(text: str) -> str:
    """A symbol alone goes by its name."""
    return name if isinstance(name := parsed(text), str) else text


def symbols_in(formula: Formula) -> Iterator[str]:
    if isinstance(formula, str):
        yield formula
    elif isinstance(formula, tuple):
        for argument in formula[1]:
            yield from symbols_in(argument)
