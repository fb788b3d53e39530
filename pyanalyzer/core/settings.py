"""What the user says about a model beyond its file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from pyanalyzer.core.schedule import Schedule
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import PathLike


@dataclass(frozen=True)
class Settings:
    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    bounds: Mapping[str, int] = field(default_factory=dict)
    functions: Sequence[Any] = ()
    """The user's own inference functions."""
    keep_going: bool = False
    schedule: Schedule = field(default_factory=Schedule)
    profile: str = "default"
    rules: Sequence[PathLike] = ()

    def __post_init__(self) -> None:
        sizes = [*self.dims.items(), *self.bounds.items()]
        for name, size in [*sizes, *((name, size) for name, shape in self.shapes.items() for size in shape)]:
            if not isinstance(size, Integral) or not 0 <= int(size) < 2**63:
                raise InputError(f"the size of {name} must be a whole number from 0 to 2^63-1, not {size!r}")

    @property
    def says_nothing(self) -> bool:
        return not (self.dims or self.shapes or self.bounds or self.functions)
