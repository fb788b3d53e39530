"""Describe spans of steps so that two with the same description can be sliced alike, at the same cost.

The layers of a model repeat, so the search measures few of its spans.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from pyanalyzer.analyses.slicing.usage import Usage
from pyanalyzer.core.parts import Piece, RunNode, Step


class SpanDescriber:
    """Describes the spans of one list of steps. `kinds` numbers the kinds of step, for all lists."""

    def __init__(
        self, steps: Sequence[Step], usage: Usage, last_read: Mapping[Piece, int], kinds: dict[Hashable, int]
    ) -> None:
        self._steps, self._usage, self._last_read = steps, usage, last_read
        self._kinds = [kinds.setdefault(_kind_of(step), len(kinds)) for step in steps]

    def describe(self, start: int, end: int) -> Hashable:
        """Return the kinds of the steps, their wiring, and what happens to each piece after the span."""
        numbers: dict[Piece, int] = {}
        wiring = [
            numbers.setdefault(piece, len(numbers))
            for step in self._steps[start:end]
            for piece in (*step.reads, *step.writes)
        ]
        bases: dict[Piece, int] = {}
        fates = []
        for piece in numbers:
            memory = None
            if base := self._usage.base.get(piece):
                memory = bases.setdefault(base, len(bases)), base.bytes, self._usage.last_use[base] < end
            fates.append((self._last_read.get(piece, 0) < end, memory))
        return tuple(self._kinds[start:end]), tuple(wiring), tuple(fates)


def _kind_of(step: Step) -> Hashable:
    """Return what is the same for steps that differ only in which pieces they read and write."""
    if not isinstance(step, RunNode):
        return type(step).__name__, step.inner_bytes, tuple(map(_type_of, (*step.reads, *step.writes)))
    traits = step.traits
    if step.bodies:
        return traits
    cuts = tuple((axis, tuple(cut.inputs.items()), cut.window) for axis, cut in traits.cuts.items())
    types = tuple(piece and _type_of(piece) for piece in (*step.inputs, *step.outputs))
    costs = traits.is_view, traits.in_place_slots, traits.operations, traits.output_bytes, step.inner_bytes
    return traits.op, cuts, step.cut_axes, types, costs


def _type_of(piece: Piece) -> Hashable:
    return piece.shape, piece.open_lengths, piece.bytes, piece.storage
