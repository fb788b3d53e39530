"""What the user says about a model beyond its file."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from pyanalyzer.core.dim_formulas import MOST_SIZE, Dims, ImpossibleSizeError, fixed_sizes
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import PathLike


@dataclass(frozen=True)
class Settings:
    """The options that a model was loaded with. Making one checks the sizes."""

    dims: Dims = field(default_factory=dict)
    """The size of each dimension, or a formula that states it by others. `fixed_sizes` works those out."""
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The shapes of whole inputs."""
    bounds: Mapping[str, int] = field(default_factory=dict)
    """Upper bounds on sizes that stay unknown."""
    functions: Sequence[Any] = ()
    """The user's own inference functions."""
    keep_going: bool = False
    """Whether a node where inference fails gets unknown shapes instead of raising an error."""
    ignores_declarations: bool = False
    """Whether inference must do without the declared types that the runtime takes as mere hints."""
    schedule: Schedule = field(default_factory=Schedule)
    profile: str = "default"
    rules: Sequence[PathLike] = ()
    """The files and folders of the user's own rules."""
    removed_names: Collection[str] = ()
    """The keys of `shapes` and `bounds` that an edit has removed. Verification still runs the original."""

    def __post_init__(self) -> None:
        for name, stated in self.dims.items():
            if not isinstance(stated, str):
                _check_size(name, stated)
        for name, size in self.bounds.items():
            _check_size(name, size)
        for name, size in fixed_sizes(self.dims).items():
            if size > self.bounds.get(name, size):
                raise ImpossibleSizeError(f"{name}={size} is above the bound on {name}, {self.bounds[name]}")
        for name, shape in self.shapes.items():
            if not isinstance(shape, Collection):
                raise InputError(f"shapes must give a list of sizes for {name}, not {shape!r}")
            for size in shape:
                _check_size(name, size)

    @property
    def says_nothing(self) -> bool:
        """Whether the user gave nothing that could change an inferred shape."""
        return not (self.dims or self.shapes or self.bounds or self.functions)


def _check_size(name: str, size: object) -> None:
    if not isinstance(size, Integral) or not 0 <= int(size) <= MOST_SIZE:
        raise InputError(f"the size of {name} must be a whole number from 0 to 2^63-1, not {size!r}")
