"""The steps that made a graph from the model that was loaded."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pyanalyzer.core.model import Model


class Suspect(NamedTuple):
    """The smallest change that a failed verification can blame."""

    description: str
    values: Sequence[str] = ()
    """The names of the values that it computes in a new way."""


class Round(NamedTuple):
    """Edits that were applied together.

    A round can be made again, so the models in between need not stay in memory.
    """

    edits: Sequence[Suspect]
    redo: Callable[[Model, int], Model]
    """Takes the model before the round and a count, and applies that many of the edits."""

    @classmethod
    def of_one_edit(cls, description: str, redo: Callable[[Model], Model]) -> Round:
        return cls([Suspect(description)], lambda model, _: redo(model))


@dataclass(frozen=True)
class Step:
    """One call that returned a new graph."""

    command: str
    """The name of the method of Graph."""
    rounds: Sequence[Round]
    is_exact: bool = True
    """False if it is allowed to change how floats are rounded."""
    report: Callable[[], Any] | None = None
    """Gives the command's own account of what it did."""
    files: Collection[Path] = ()
    """Those that it read, which no output may replace."""


def edits_in(history: Sequence[Step]) -> list[Suspect]:
    return [edit for step in history for round in step.rounds for edit in round.edits]


def replay(loaded: Model, history: Sequence[Step], count: int) -> Model:
    """Make the model as it was after the first `count` edits of the history."""
    model = loaded
    for round in (round for step in history for round in step.rounds):
        if count <= 0:
            break
        model = round.redo(model, min(count, len(round.edits)))
        count -= len(round.edits)
    return model
