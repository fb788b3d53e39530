"""What the old side made of a model, kept from one audit to the next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pyanalyzer.batch.digests import digest
from pyanalyzer.caching import kept

T = TypeVar("T")


@dataclass(frozen=True)
class Kept:
    folder: Path
    key: str
    """Stands for the model and its options."""

    def result(self, name: str, depends_on: object, work: Callable[[], T]) -> T:
        """Only the latest of each name is kept."""
        return kept(self.folder / name, digest(self.key, depends_on).encode(), work, is_plain=True)
