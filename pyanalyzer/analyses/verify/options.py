"""What a user can say about a verification."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyanalyzer.errors import InputError


@dataclass(frozen=True)
class VerifyOptions:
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
        return Path(self.inputs) if isinstance(self.inputs, str | os.PathLike) else None

    def files(self) -> list[Path]:
        """List the files that hold the inputs, which no output may replace."""
        if self.path is None:
            return []
        return list(self.path.rglob("*.pb")) if self.path.is_dir() else [self.path]
