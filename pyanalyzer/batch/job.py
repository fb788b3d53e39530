"""What a run works out for each model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyanalyzer.datalog.syntax import Rule

Columns = Sequence[tuple[str, str]]
"""Each name with "number" or "symbol"."""

PLAN, MATCHES, PRUNED, REWRITTEN = "planned_tensor", "pattern_match", "pruned", "rewritten"
PROBE = "exercised_edit"
"""A relation of numbers, whose rules an audit supplies."""
ANALYSES: Mapping[str, Sequence[str]] = {
    "liveness": ("dead_node",),
    "shapes": ("value_dtype", "value_shape", "value_bytes"),
    "plan": (PLAN,),
}
"""Each with the data sets that it fills."""
OWN_COLUMNS: Mapping[str, Columns] = {
    PLAN: [
        ("value", "symbol"),
        *((name, "number") for name in ("offset", "bytes", "lower", "upper")),
        ("space", "symbol"),
    ],
    MATCHES: [("pattern", "symbol"), ("root", "symbol"), ("blocked_by", "symbol")],
}
"""Of the data sets that are no relations of the rules."""


@dataclass(frozen=True)
class BatchJob:
    """Paths are absolute."""

    data_sets: Mapping[str, Columns]
    written: Sequence[str]
    """PRUNED, REWRITTEN, both or neither."""
    rules: Sequence[str]
    patterns: Sequence[str]
    profile: str
    engine: str
    code: str
    """A digest of our own source."""
    probes: Mapping[str, tuple[Rule, ...]]
    """For each format, the rules of PROBE."""

    @property
    def parts(self) -> list[str]:
        """Each is kept, or redone, as a whole."""
        return [*self.data_sets, *self.written]


@dataclass(frozen=True)
class Task:
    job: BatchJob
    model: str
    path: Path
    options: Mapping[str, Any]
    parts: Sequence[str]
    staging: Path
    content: str
    """A digest of the model, as the parent sees it."""
    stamps: object
    """The sizes and times of the model's files. Where a worker sees the same, it need not hash them."""
    key: str
    """A digest of the model, its options and the files that they name."""
