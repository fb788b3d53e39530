"""Choose sizes for the open dims of a model's inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from pyanalyzer.core.runtime import Input
from pyanalyzer.core.settings import Settings

SETTINGS = 2
"""How many settings of the open dims are run."""
_MOST_ELEMENTS = 2**26
_NO_NAME = (None, "", "?", "None")
_RANK_IF_UNKNOWN = 2

# Each gives a size from the setting (0 or 1), the dim's number and its axis. The first gives every dim
# a size of its own, which hides least. The others are for models that need more than they declare.
_STRATEGIES: Sequence[Callable[[int, int, int], int]] = (
    lambda setting, number, axis: (2 + number, 5 + 2 * number)[setting],
    # Dims with different names, or none, that must agree between inputs.
    lambda setting, number, axis: (2 + axis, 5 + 2 * axis)[setting],
    # Images and signals that are halved several times.
    lambda setting, number, axis: 32 * (axis + setting) if axis else 2 + setting,
    # Square matrices, and dims that must agree across axes.
    lambda setting, number, axis: (4, 6)[setting],
)


class Sizing(NamedTuple):
    dims: Mapping[str, int]
    """The size of each dim that the model leaves open. One with no name is called INPUT[AXIS]."""
    shapes: Mapping[str, Sequence[int]]
    """The shape of each input."""

    def __str__(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.dims.items())


def sizings(inputs: Sequence[Input], settings: Settings, setting: int) -> Iterator[Sizing]:
    """Yield the sizes to try for one setting, the best first. Those that the user gave stay as they are."""
    shapes = {each.name: _named_shape(each, settings) for each in inputs}
    given = dict(settings.dims)
    for name in shapes.keys() & settings.shapes.keys():
        pairs = zip(shapes[name], settings.shapes[name], strict=False)
        given |= {dim: size for dim, size in pairs if isinstance(dim, str)}
    axes: dict[str, int] = {}
    for shape in shapes.values():
        for axis, dim in enumerate(shape):
            if isinstance(dim, str):
                axes.setdefault(dim, axis)
    tried: list[dict[str, int]] = []
    for strategy in _STRATEGIES:
        dims = {}
        for number, (name, axis) in enumerate(axes.items()):
            size = strategy(setting, number, axis)
            dims[name] = given.get(name, min(size, settings.bounds.get(name, size)))
        sized = {
            name: settings.shapes.get(name, [dims[dim] if isinstance(dim, str) else dim for dim in shape])
            for name, shape in shapes.items()
        }
        if not tried or (dims not in tried and sum(map(prod, sized.values())) <= _MOST_ELEMENTS):
            tried.append(dims)
            yield Sizing(dims, sized)


def _named_shape(input: Input, settings: Settings) -> list[int | str]:
    shape = input.shape
    if shape is None:
        given = settings.shapes.get(input.name)
        shape = [None] * (_RANK_IF_UNKNOWN if given is None else len(given))
    return [
        f"{input.name}[{axis}]" if dim is None or (dim in _NO_NAME and dim not in settings.dims) else dim
        for axis, dim in enumerate(shape)
    ]
