"""The record of how a graph was made from the loaded model. A failed verification replays it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pyanalyzer.core.model import Model


class Suspect(NamedTuple):
    """The smallest change that a failed verification can blame, such as one replaced match."""

    description: str
    values: Sequence[str] = ()
    """The names of the values that it computes in a new way."""


class Round(NamedTuple):
    """Changes that were applied together.

    A round can be applied again, so the models in between need not stay in memory.
    """

    edits: Sequence[Suspect]
    redo: Callable[[Model, int], Model]
    """Takes the model before the round and a count, and applies that many of the changes."""

    @classmethod
    def of_one_edit(cls, description: str, redo: Callable[[Model], Model]) -> Round:
        """Make a round that is blamed as a whole."""
        return cls([Suspect(description)], lambda model, _count: redo(model))


@dataclass(frozen=True)
class Step:
    """One call of a method of Graph that returned a new graph."""

    command: str
    """The name of the method."""
    rounds: Sequence[Round]
    is_exact: bool = True
    """False if the step is allowed to change how floats are rounded."""
    report: Callable[[], Any] | None = None
    """Returns the command's own account of what it did."""
    files: Collection[Path] = ()
    """The files that the step read, which no output may replace."""
    fixed_dims: Mapping[str, int | str] = field(default_factory=dict)
    """The sizes that the step wrote into the inputs, at which the original must be run to compare."""
    is_measured: bool = False
    """Whether the step is meant to save memory. Verification then runs at the bounds, and measures that."""


def edits_in(history: Sequence[Step]) -> list[Suspect]:
    """List every change of a history, in the order in which they were made."""
    return [edit for round in _rounds_in(history) for edit in round.edits]


def replay(loaded: Model, history: Sequence[Step], count: int) -> Model:
    """Make the model as it was after the first `count` changes of the history."""
    model = loaded
    for round in _rounds_in(history):
        if count <= 0:
            break
        model = round.redo(model, min(count, len(round.edits)))
        count -= len(round.edits)
    return model


def _rounds_in(history: Sequence[Step]) -> list[Round]:
    return [round for step in history for round in step.rounds]
