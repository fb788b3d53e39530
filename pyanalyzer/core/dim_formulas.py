"""Formulas that state one dim by others, as in `--dim total=seq+past`. They are never run as code."""

from __future__ import annotations

import ast
import operator
import reprlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from pyanalyzer.errors import InputError

Dims = Mapping[str, int | str]
"""What the user says of dims: a size or a formula for each."""

MOST_SIZE = 2**63 - 1
_LONGEST_FORMULA = 400
"""Keeps the recursion over a formula shallow."""
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


class ImpossibleSizeError(InputError):
    """The user's sizes contradict each other, or what the model says of its dims."""


@dataclass(frozen=True)
class DimFormula:
    """Whole numbers and dims, joined by +, -, * and //. A dim with an unusual name stands in quotes."""

    dim: str
    """The dim that it gives a size to."""
    text: str
    tree: ast.expr

    def __str__(self) -> str:
        return f"{self.dim}={self.text}"

    @property
    def names(self) -> list[str]:
        """The dims that it mentions."""
        return list(dict.fromkeys(_names(self.tree)))

    def evaluate(self, dims: Mapping[str, Any]) -> Any:
        """Work the formula out. `dims` holds a number or a symbolic size for each of its names."""

        def value_of(tree: ast.expr) -> Any:
            if not isinstance(tree, ast.BinOp):
                name = _name_of(tree)
                return ast.literal_eval(tree) if name is None else dims[name]
            left, right = value_of(tree.left), value_of(tree.right)
            if isinstance(tree.op, ast.FloorDiv) and right == 0:
                raise ImpossibleSizeError(f"{self} divides by zero")
            return _OPERATORS[type(tree.op)](left, right)

        return value_of(self.tree)

    def substituted(self, replacements: Mapping[str, int | str]) -> str:
        """Return the text with some dims replaced, each by a size or by the name of another dim."""
        if replacements.keys().isdisjoint(self.names):
            return self.text

        def rebuilt(tree: ast.expr) -> ast.expr:
            if isinstance(tree, ast.BinOp):
                return ast.BinOp(rebuilt(tree.left), tree.op, rebuilt(tree.right))
            name = _name_of(tree)
            return tree if name is None or name not in replacements else ast.Constant(replacements[name])

        return ast.unparse(rebuilt(self.tree))


@lru_cache(maxsize=256)
def parse_formula(dim: str, text: str) -> DimFormula:
    """Parse the formula of a dim. Raises InputError if it is none."""
    problem = (
        f"the size of {dim} must be a whole number or a formula such as seq+past, "
        "which joins dims and whole numbers with +, -, * and //"
    )
    try:
        if len(text) > _LONGEST_FORMULA:
            raise ValueError(text)
        tree = ast.parse(text.strip(), mode="eval").body
        _names(tree)
    except (SyntaxError, ValueError, RecursionError):
        raise InputError(f"{problem}, not {reprlib.repr(text)}") from None
    return DimFormula(dim, text.strip(), tree)


def formulas_in_order(dims: Dims) -> list[DimFormula]:
    """List the formulas, each after those that it needs. Raises InputError if they form a circle."""
    formulas = {dim: parse_formula(dim, text) for dim, text in dims.items() if isinstance(text, str)}
    sorter = TopologicalSorter({dim: formula.names for dim, formula in formulas.items()})
    try:
        return [formulas[dim] for dim in sorter.static_order() if dim in formulas]
    except CycleError as error:
        circle = " and ".join(str(formulas[dim]) for dim in dict.fromkeys(error.args[1]))
        raise InputError(f"a dim cannot be stated by itself, as in {circle}") from None


def mentioned_dims(dims: Dims) -> list[str]:
    """List the dims that are stated, and those that their formulas mention."""
    operands = [name for formula in formulas_in_order(dims) for name in formula.names]
    return list(dict.fromkeys([*dims, *operands]))


def fixed_sizes(dims: Dims) -> dict[str, int]:
    """Return the sizes that are given, and those of the formulas that need no others."""
    sizes = {dim: int(size) for dim, size in dims.items() if not isinstance(size, str)}
    for formula in formulas_in_order(dims):
        if all(name in sizes for name in formula.names):
            size = formula.evaluate(sizes)
            if not 0 <= size <= MOST_SIZE:
                raise ImpossibleSizeError(f"{formula} comes to {size:,}, which no size can be")
            sizes[formula.dim] = size
    return sizes


def dims_among(dims: Dims, known: Collection[str]) -> dict[str, int | str]:
    """Restate `dims` for a model that has only the dims `known`.

    A formula keeps the sizes of the dims that the model lacks. If one of those has no size, it is left out.
    """
    sizes = fixed_sizes(dims)
    foreign = {dim: size for dim, size in sizes.items() if dim not in known}
    result = {dim: size for dim, size in dims.items() if dim in known and not isinstance(size, str)}
    formulas = {
        formula.dim: formula.substituted(foreign)
        for formula in formulas_in_order(dims)
        if formula.dim in known and all(name in known or name in foreign for name in formula.names)
    }
    return {**result, **formulas}


def _names(tree: ast.expr) -> list[str]:
    """List the dims in a formula. Raises ValueError if it holds anything that a formula cannot."""
    if isinstance(tree, ast.BinOp) and type(tree.op) in _OPERATORS:
        return [*_names(tree.left), *_names(tree.right)]
    if isinstance(tree, ast.Constant) and type(tree.value) is int:
        return []
    if (name := _name_of(tree)) is not None:
        return [name]
    raise ValueError(type(tree).__name__)


def _name_of(tree: ast.expr) -> str | None:
    """Return the dim that a part of a formula names, as `seq`, `ids[1]` and `'past + 1'` do."""
    match tree:
        case ast.Constant(str(name)):
            return name
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return ast.unparse(tree)
    return None
