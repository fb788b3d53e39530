"""Choose sizes for the open dims of a model's inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from math import prod
from typing import NamedTuple

from pyanalyzer.core.dim_formulas import fixed_sizes, formulas_in_order
from pyanalyzer.core.runtime import Input
from pyanalyzer.core.settings import Settings

_MOST_ELEMENTS = 2**26
"""The most elements, over all inputs, that a fallback strategy may ask for."""
_NO_NAME = ("", "?", "None")
"""What exporters write for a dim that has no name."""
_RANK_IF_UNKNOWN = 2


class SizeClass(Enum):
    """Every verification runs at both, so that an edit cannot be right for one size by luck."""

    SMALL = auto()
    LARGE = auto()


class InputSizes(NamedTuple):
    """One choice of sizes for the inputs of a model."""

    dims: Mapping[str, int]
    """The size of each dim that the model leaves open. One with no name is called INPUT[AXIS]."""
    shapes: Mapping[str, Sequence[int]]
    """The shape of each input."""

    def __str__(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.dims.items())


# A strategy gives an open dim its small and its large size, from its number among those dims and its axis.


def _all_different(number: int, axis: int) -> tuple[int, int]:
    """Give every dim a size of its own, which hides the fewest faults."""
    return 2 + number, 5 + 2 * number


def _equal_per_axis(number: int, axis: int) -> tuple[int, int]:
    """Suit dims that must agree between inputs, though their names differ."""
    return 2 + axis, 5 + 2 * axis


def _multiples_of_32(number: int, axis: int) -> tuple[int, int]:
    """Suit batches of images and signals that are halved several times."""
    if axis == 0:
        return 2, 3
    return 32 * axis, 32 * (axis + 1)


def _all_equal(number: int, axis: int) -> tuple[int, int]:
    """Suit square matrices, and other dims that must agree across axes."""
    return 4, 6


_STRATEGIES = (_all_different, _equal_per_axis, _multiples_of_32, _all_equal)
"""The first is the best. The others are fallbacks for models that need more than they declare."""


def candidate_sizes(
    inputs: Sequence[Input], settings: Settings, size_class: SizeClass
) -> Iterator[InputSizes]:
    """Yield the sizes to try, the best first. Those that the user gave stay as they are."""
    shapes = {each.name: _named_shape(each, settings) for each in inputs}
    given = _given_dims(shapes, settings)
    axes = _first_axes(shapes)
    tried: list[dict[str, int]] = []
    for strategy in _STRATEGIES:
        dims = {}
        for number, (name, axis) in enumerate(axes.items()):
            small, large = strategy(number, axis)
            size = small if size_class is SizeClass.SMALL else large
            size = min(size, settings.bounds.get(name, size))
            dims[name] = given.get(name, size)
        for formula in formulas_in_order(settings.dims):
            known = given | dims
            if formula.dim in dims and all(name in known for name in formula.names):
                dims[formula.dim] = max(formula.evaluate(known), 0)
        sized_shapes = {}
        for name, shape in shapes.items():
            sized = [dims[dim] if isinstance(dim, str) else dim for dim in shape]
            sized_shapes[name] = settings.shapes.get(name, sized)
        is_too_large = sum(map(prod, sized_shapes.values())) > _MOST_ELEMENTS
        if tried and (dims in tried or is_too_large):
            continue
        tried.append(dims)
        yield InputSizes(dims, sized_shapes)


def _named_shape(input: Input, settings: Settings) -> list[int | str]:
    """Return an input's shape with a name for every open dim."""
    shape = input.shape
    if shape is None:
        given = settings.shapes.get(input.name)
        rank = _RANK_IF_UNKNOWN if given is None else len(given)
        shape = [None] * rank
    named: list[int | str] = []
    for axis, dim in enumerate(shape):
        if dim is None or (dim in _NO_NAME and dim not in settings.dims):
            named.append(f"{input.name}[{axis}]")
        else:
            named.append(dim)
    return named


def _given_dims(shapes: Mapping[str, Sequence[int | str]], settings: Settings) -> dict[str, int]:
    """Return the sizes that the user gave to open dims, by name or through the shape of an input."""
    given = fixed_sizes(settings.dims)
    for name, shape in shapes.items():
        for dim, size in zip(shape, settings.shapes.get(name, ()), strict=False):
            if isinstance(dim, str):
                given[dim] = size
    return given


def _first_axes(shapes: Mapping[str, Sequence[int | str]]) -> dict[str, int]:
    """Map each open dim to the axis on which it first appears."""
    axes: dict[str, int] = {}
    for shape in shapes.values():
        for axis, dim in enumerate(shape):
            if isinstance(dim, str):
                axes.setdefault(dim, axis)
    return axes
