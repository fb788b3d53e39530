"""What a run computes for every model, and the task that it sends to a worker for one of them.

A *part* is one relation, data set or written model of a run. A part is kept, or redone, as a whole.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.core.analysis import Columns
from pyanalyzer.datalog.syntax import Rule

PROBE = "exercised_edit"
"""A relation of numbers, whose rules an audit supplies to learn which edits apply to a model."""
TYPES = "value_dtype"
"""Element types are often known where sizes are not, so the summary cannot speak for this relation."""


@dataclass(frozen=True, kw_only=True)
class BatchJob:
    """What is the same for all the models of a run. Its paths are absolute."""

    data_sets: Mapping[str, Columns]
    """The parts that are stored as Parquet files, with their columns."""
    written: Sequence[str]
    """The parts that are transformed models."""
    rules: Sequence[str]
    patterns: Sequence[str]
    profile: str
    engine: str
    code: str
    """A digest of pyanalyzer's own source."""
    probes: Mapping[str, tuple[Rule, ...]]
    """For each format, the rules of PROBE."""
    has_internal_names: bool
    """Whether relations are named as inside the program, and not as the user wrote them."""

    @property
    def judged(self) -> list[str]:
        """The relations for which the run records whether they rest on an unknown size or type.

        That takes a run of the engine, so it is left out for the parts of a whole analysis, whose columns in
        the summary tell as much, and in an audit, which has no use for it.
        """
        if self.has_internal_names:
            return []
        choices = ANALYSES.batch_choices.values()
        summarised = {part for parts in choices if self.data_sets.keys() >= set(parts) for part in parts}
        summarised.discard(TYPES)
        return [part for part in self.data_sets if part not in summarised and part not in ANALYSES.data_sets]

    @property
    def parts(self) -> list[str]:
        return [*self.data_sets, *self.written]


@dataclass(frozen=True, kw_only=True)
class Task:
    """The parts that are left to compute for one model."""

    job: BatchJob
    model: str
    """The model's name in the results, which is its path as the user spelled it."""
    path: Path
    options: Mapping[str, Any]
    parts: Sequence[str]
    staging: Path
    """The folder in which the worker leaves its files, until the parent moves them into the run."""
    content: str
    """A digest of the model, as the parent sees it."""
    stamps: object
    """The sizes and times of the model's files. Where a worker sees the same, it need not hash them."""
    key: str
    """A digest of the model, its options and the files that they name."""
