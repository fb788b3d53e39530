"""Estimate the bytes that a list of steps holds in the arena at each step.

The search compares thousands of lists, so it cannot plan each. The planner judges the one that it picks.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from pyanalyzer.core.parts import Piece, RunNode, Step, StepList, Storage


class Usage:
    """The lifetimes of the pieces of some steps, and the bytes that follow from them.

    `given` has each piece that is there before the first step and counts here, with the piece whose memory it
    lies in. `kept` are needed after the last step. Boundary i lies just before step i.
    """

    def __init__(self, steps: Sequence[Step], given: Mapping[Piece, Piece], kept: Iterable[Piece]) -> None:
        self.base = dict(given)
        """For each piece that counts, the piece whose memory it lies in. Only a view has another."""
        self.born = dict.fromkeys(given.values(), -1)
        """The step that writes each base."""
        self.last_use = dict.fromkeys(given.values(), 0)
        """The last step that needs each base. That is the number of steps if it is kept."""
        self._follow(steps)
        for piece in kept:
            if piece in self.base:
                self.last_use[self.base[piece]] = len(steps)
        changes = [0] * (len(steps) + 2)
        for base, born in self.born.items():
            changes[born + 1] += base.bytes
            changes[self.last_use[base] + 1] -= base.bytes
        self.at_boundary = list(accumulate(changes))[: len(steps) + 1]
        self.added = [self._added_bytes(position, step) for position, step in enumerate(steps)]
        """What each step needs on top of what is there before it."""
        self.at_step = [held + added for held, added in zip(self.at_boundary, self.added, strict=False)]

    @classmethod
    def of(cls, graph: StepList) -> Usage:
        """Measure a whole graph."""
        given = {piece: piece for piece in graph.parameters if piece.storage is Storage.ARENA}
        return cls(graph.steps, given, graph.results)

    @property
    def peak(self) -> int:
        return max(self.at_step, default=0)

    def _follow(self, steps: Sequence[Step]) -> None:
        base, born, last_use = self.base, self.born, self.last_use
        for position, step in enumerate(steps):
            for piece in step.reads:
                if piece in base:
                    last_use[base[piece]] = position
            new_pieces = step.writes
            if isinstance(step, RunNode) and step.traits.is_view and not _copies_constant(step):
                new_pieces = step.writes[1:]
                if step.reads[0] in base:
                    base[step.writes[0]] = base[step.reads[0]]
            for piece in new_pieces:
                if piece.storage is Storage.ARENA:
                    base[piece] = piece
                    born[piece] = last_use[piece] = position

    def _added_bytes(self, position: int, step: Step) -> int:
        added = step.inner_bytes
        for piece in step.writes:
            if piece in self.born:
                added += piece.bytes
        if added and isinstance(step, RunNode) and self._runs_in_place(position, step):
            added -= step.writes[0].bytes
        return added

    def _runs_in_place(self, position: int, step: RunNode) -> bool:
        for slot in step.traits.in_place_slots:
            source = step.inputs[slot] if slot < len(step.inputs) else None
            if source in self.base and self.last_use[self.base[source]] == position:
                output = step.writes[0]
                if source.bytes == output.bytes and source.shape == output.shape:
                    return True
        return False


def _copies_constant(view: RunNode) -> bool:
    """Say whether a view needs memory of its own, since it lies in the arena and its base is a constant."""
    is_constant = view.reads[0].storage in (Storage.WEIGHTS, Storage.PRECOMPUTED)
    return is_constant and view.writes[0].storage is Storage.ARENA


def peak_of(graph: StepList) -> int:
    """Return the most bytes that a graph holds at once."""
    return Usage.of(graph).peak
