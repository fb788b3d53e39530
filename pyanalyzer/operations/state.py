"""Everything that a `Graph` holds: its session, where it was loaded from, and how it was edited."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pyanalyzer.core.history import Step
from pyanalyzer.core.input_files import files_of_program
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.session import Session
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError


class GraphSource(NamedTuple):
    """What was loaded, before any edit."""

    model: Model
    path: Path | None
    """The model's file or folder, or None for a model that was given in memory."""
    other_files: Collection[Path] = ()
    """The files of rules, schedule and inference functions that were loaded with the model."""

    def own_files(self) -> list[Path]:
        """List the model's file, or its folder and the files in that."""
        if self.path is None:
            return []
        if self.path.is_dir():
            return [self.path, *self.path.iterdir()]
        return [self.path]


@dataclass(frozen=True, repr=False, eq=False)
class GraphState:
    """The contents of one `Graph`. It never changes, apart from keeping what it has worked out."""

    session: Session
    source: GraphSource
    history: Sequence[Step] = ()
    """The steps that made this model from the one that was loaded."""
    plan_note: str | None = None
    """What the last step did with the model's own memory plan."""

    @property
    def model(self) -> Model:
        return self.session.model

    @property
    def reasoner(self) -> Reasoner:
        return self.session.reasoner

    @property
    def settings(self) -> Settings:
        return self.session.settings

    @property
    def title(self) -> str:
        """What a page calls the model."""
        return self.source.path.name if self.source.path else self.model.description

    def report_of(self, command: str) -> Any:
        """Return the last step's account of what it did. That step must have been `command`."""
        if not self.history or self.history[-1].command != command:
            raise InputError(f"this graph was not made by {command}()")
        return self._last_report

    @cached_property
    def _last_report(self) -> Any:
        report = self.history[-1].report
        return report() if report else None

    def with_patterns(self, patterns: Sequence[object]) -> Reasoner:
        """Return a reasoner that also knows the relations of these patterns."""
        if not patterns:
            return self.reasoner
        from pyanalyzer.analyses.patterns import api

        return api.matcher(self.session, patterns).reasoner

    def files(self, patterns: Sequence[object] = ()) -> list[Path]:
        """List the files that this graph and `patterns` were read from, which no output may replace."""
        files = [*self.source.own_files(), *self.supporting_files()]
        if patterns:
            from pyanalyzer.analyses.patterns import api

            files += api.pattern_files(self.session, patterns)
        return files

    def supporting_files(self) -> list[Path]:
        """List the files that were read apart from the model's own: weights, rules, patterns and so on."""
        files = [*self.source.model.data_files(), *self.source.other_files]
        files += files_of_program(self.reasoner.program)
        for step in self.history:
            files += step.files
        return files
