"""The options of a verification, and its result."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pyanalyzer.errors import InputError


class Verification(NamedTuple):
    """The result of a verification that passed."""

    summary: str
    """A sentence that says what was compared."""
    notes: list[str]
    """What the user should be told about the saved file."""
    measurements: Sequence[str] = ()
    """Sentences on the memory and the time that the two models took."""


@dataclass(frozen=True)
class VerifyOptions:
    """The inputs and tolerances that a user gives for a verification. Making one checks them."""

    inputs: Any = None
    """An .npz file, a folder of test data, a dict of arrays or a list of dicts. None generates inputs."""
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"{name} must be a finite number of 0 or more, not {value}")
        if self.path and not self.path.exists():
            raise InputError(f"there are no inputs at {self.path}")

    @property
    def path(self) -> Path | None:
        """The file or folder of the inputs, or None if they are in memory or to be generated."""
        return Path(self.inputs) if isinstance(self.inputs, str | os.PathLike) else None

    def files(self) -> list[Path]:
        """List the files that hold the inputs, which no output may replace."""
        if self.path is None:
            return []
        return list(self.path.rglob("*.pb")) if self.path.is_dir() else [self.path]
