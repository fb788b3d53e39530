"""Evaluate the formulas of `op_arithmetic`, which are Python expressions over the shapes of one node."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple, TypeVar

from pyanalyzer.errors import InputError

_T = TypeVar("_T")
_TENSOR_NAME = re.compile(r"([xy])(\d{1,4})")
_OPERATORS: Mapping[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda dividend, divisor: (
        dividend // divisor if dividend else 0
    ),  # an empty tensor is 0 / 0
}
_COMPARISONS: Mapping[type[ast.AST], Callable[..., Any]] = {ast.Eq: operator.eq, ast.NotEq: operator.ne}
_FUNCTIONS = ("size", "rank", "dtype", "layout", "has", "text", "number", "window", "einsum", "matrices")
"""The methods of `_Evaluation` that a formula can call."""
_OTHER_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.USub, ast.IfExp, ast.Subscript, ast.Slice, ast.Load)


class Operand(NamedTuple):
    """An input or an output of a node, at its largest. None stands for what is unknown and has no bound."""

    shape: tuple[int | None, ...] | None = None
    dtype: str = ""
    layout: str = ""


class Operands(NamedTuple):
    """The tensors of a node, by slot and by port. An empty position holds None."""

    inputs: Sequence[Operand | None]
    outputs: Sequence[Operand | None]


class _NotKnownError(Exception):
    """A formula needs a size, a tensor or an attribute that is not there."""


def evaluate(formula: str, operands: Operands, attributes: Callable[[], Mapping[str, str]]) -> int | None:
    """Return what a formula gives for one node, or None if it needs something that is unknown."""
    try:
        result = _Evaluation(operands, attributes).value(parsed(formula))
    except (_NotKnownError, IndexError, ValueError, ZeroDivisionError):  # also a malformed node
        return None
    except TypeError:
        result = None
    if not isinstance(result, int):
        raise InputError(f"the formula {formula!r} of op_arithmetic does not give a whole number")
    return int(result) if result >= 0 else None


@cache
def parsed(formula: str) -> ast.expr:
    """Parse a formula. Raises InputError if it has anything that a formula cannot have."""
    try:
        tree = ast.parse(formula.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise InputError(f"the formula {formula!r} of op_arithmetic is not an expression") from None
    if not all(map(_is_allowed, ast.walk(tree))):
        raise InputError(
            f"the formula {formula!r} of op_arithmetic can use only whole numbers, x0, x1, ... for inputs, "
            f"y0, y1, ... for outputs, + - * // == != if else, and {', '.join(_FUNCTIONS)}"
        )
    return tree


def _is_allowed(part: ast.AST) -> bool:
    match part:
        case ast.Name(name):
            return name in _FUNCTIONS or bool(_TENSOR_NAME.fullmatch(name))
        case ast.Constant(value):
            return isinstance(value, int | str)
        case ast.Call(function, _, keywords):
            return isinstance(function, ast.Name) and function.id in _FUNCTIONS and not keywords
        case ast.Compare(_, comparisons):
            return len(comparisons) == 1
    return isinstance(part, (*_OTHER_SYNTAX, *_OPERATORS, *_COMPARISONS))


class _Evaluation:
    """The values of the parts of a formula at one node."""

    def __init__(self, operands: Operands, attributes: Callable[[], Mapping[str, str]]) -> None:
        self._operands, self._attributes = operands, attributes

    def value(self, part: ast.expr) -> Any:
        match part:
            case ast.Constant(constant):
                return constant
            case ast.Name(name) if found := _TENSOR_NAME.fullmatch(name):
                tensors = self._operands.inputs if found[1] == "x" else self._operands.outputs
                return _known(tensors[int(found[2])])
            case ast.UnaryOp(_, negated):
                return -self._whole(negated)
            case ast.BinOp(left, operation, right):
                return _OPERATORS[type(operation)](self._whole(left), self._whole(right))
            case ast.Compare(left, [comparison], [right]):
                return _COMPARISONS[type(comparison)](self.value(left), self.value(right))
            case ast.IfExp(condition, chosen, otherwise):
                return self.value(chosen if self._whole(condition) else otherwise)
            case ast.Subscript(tensor, ast.Slice(lower, upper, step)):
                ends = (None if end is None else self._whole(end) for end in (lower, upper, step))
                return Operand(_shape(self.value(tensor))[slice(*ends)])
            case ast.Subscript(tensor, axis):
                return _known(_shape(self.value(tensor))[self._whole(axis)])
            case ast.Call(ast.Name(function), arguments):
                return getattr(self, function)(*map(self.value, arguments))
        raise TypeError

    def _whole(self, part: ast.expr) -> int:
        return operator.index(self.value(part))

    def size(self, tensor: Operand) -> int:
        """Count the elements of a tensor."""
        shape = _shape(tensor)
        return 0 if 0 in shape else prod(map(_known, shape))

    def rank(self, tensor: Operand) -> int:
        """Count the axes of a tensor."""
        return len(_shape(tensor))

    def dtype(self, tensor: Operand) -> str:
        """Return the type of a tensor's elements."""
        return _known(_operand(tensor).dtype or None)

    def layout(self, tensor: Operand, default: str) -> str:
        """Return the order of a tensor's axes, such as NCHW, or `default` if the model states none."""
        layout = _operand(tensor).layout
        return default if layout in ("", "ND") else layout

    def has(self, slot: int) -> bool:
        """Say whether an optional input is given."""
        return slot < len(self._operands.inputs) and self._operands.inputs[slot] is not None

    def text(self, name: str, default: str | None = None) -> str:
        """Return an attribute as `node_attribute` has it."""
        return _known(self._attributes().get(name, default))

    def number(self, name: str, default: int | None = None) -> int:
        """Return an attribute that is a whole number or a truth value."""
        text = self.text(name, None if default is None else str(default)).lower()
        return int(text == "true") if text in ("true", "false") else int(text)

    def window(self, name: str, axes: int = 1) -> int:
        """Multiply the sizes that an attribute lists. A single size stands for each of `axes` axes."""
        sizes = list(map(int, self.text(name).split(",")))
        return prod(sizes * axes if len(sizes) == 1 else sizes)

    def matrices(self, first_slot: int) -> int:
        """Count the elements of all inputs with two axes, from a slot on."""
        inputs = filter(None, self._operands.inputs[first_slot:])
        return sum(self.size(tensor) for tensor in inputs if self.rank(tensor) == 2)

    def einsum(self, equation: str) -> int:
        """Count the multiply-adds of contracting the inputs in pairs, from left to right."""
        left, arrow, result = equation.replace(" ", "").partition("->")
        shapes = [_shape(tensor) for tensor in self._operands.inputs if tensor]
        terms = [_labels(term, len(shape)) for term, shape in zip(left.split(","), shapes, strict=True)]
        sizes: dict[str | int, int] = {}
        for term, shape in zip(terms, shapes, strict=True):
            for label, size in zip(term, shape, strict=True):
                if sizes.get(label, 1) == 1:  # an axis of one element broadcasts
                    sizes[label] = _known(size)
        if not arrow:
            result = "".join(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        kept = {*result, *(label for label in sizes if isinstance(label, int))}
        if len(terms) == 1:
            only_moves = kept.issuperset(sizes)
            return 0 if only_moves else prod(sizes.values())
        total, partial_result = 0, set(terms[0])
        for position in range(1, len(terms)):
            labels = partial_result.union(terms[position])
            total += prod(sizes[label] for label in labels)
            partial_result = labels & kept.union(*terms[position + 1 :])
        return total


def _labels(term: str, rank: int) -> list[str | int]:
    """Label each axis of an operand of an einsum. Those under an ellipsis are numbered from the right."""
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


def _operand(value: object) -> Operand:
    if not isinstance(value, Operand):
        raise TypeError
    return value


def _shape(value: object) -> tuple[int | None, ...]:
    return _known(_operand(value).shape)


def _known(value: _T | None) -> _T:
    if value is None:
        raise _NotKnownError
    return value
