"""Grow a region backwards from its last step, along the cuts that the rules allow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import NamedTuple

from pyanalyzer.core.parts import AxisCut, Piece, RunNode, Step, StepList, Storage, Window

_WHOLE = -1
"""Stands for the axis of a piece that some step needs whole, or along two axes."""


class Member(NamedTuple):
    """A step of a region, and the axis of its outputs along which it is cut."""

    step: RunNode
    axis: int

    @property
    def cut(self) -> AxisCut:
        return self.step.traits.cuts[self.axis]

    @property
    def length(self) -> int:
        return self.step.writes[0].shape[self.axis]

    @property
    def cut_inputs(self) -> list[tuple[Piece, int]]:
        """Each input that it reads in parts, with the axis of those."""
        inputs = self.step.inputs
        return [(piece, axis) for slot, axis in self.cut.inputs.items() if (piece := inputs[slot])]

    @property
    def has_halo(self) -> bool:
        """Whether equal parts of its output need anything but equal parts of its input."""
        window = self.cut.window
        if window is None:
            return False
        if window != Window(size=window.stride, stride=window.stride, factor=window.factor):
            return True
        positions = self.length * window.stride
        return any(piece.shape[axis] * window.factor != positions for piece, axis in self.cut_inputs)


@dataclass
class Region:
    """Consecutive steps, divided into those that run in parts and those that run whole before them."""

    whole_steps: Sequence[Step]
    members: Sequence[Member]
    results: Mapping[Piece, int]
    """What the members write for later steps, with its axis."""

    @cached_property
    def has_halo(self) -> bool:
        return any(member.has_halo for member in self.members)

    @cached_property
    def units(self) -> int:
        """The most equal parts into which every cut piece can be divided."""
        lengths = [member.length for member in self.members]
        lengths += [piece.shape[axis] for member in self.members for piece, axis in member.cut_inputs]
        return gcd(*lengths)

    @property
    def open_length(self) -> str | None:
        """The name of the axis's length, if that is known only at run time."""
        last = self.members[-1]
        return last.step.writes[0].open_lengths[last.axis]


class RegionGrower:
    """Finds the regions of one graph. With `slices_constants`, one that has no halo may compute constants."""

    def __init__(self, graph: StepList, *, slices_constants: bool) -> None:
        self._steps = steps = graph.steps
        self._slices_constants = slices_constants
        self.last_read = {piece: position for position, step in enumerate(steps) for piece in step.reads}
        """The last step that reads each piece. That is the number of steps for a result."""
        self.last_read.update(dict.fromkeys(graph.results, len(steps)))
        self._written = {piece for step in steps for piece in step.writes}

    def grow(self, end: int, axis: int, *, with_halos: bool) -> dict[int, Member]:
        """Return the members of the largest region that ends before step `end`, by position, last first.

        A step's membership depends only on later steps, so any suffix of the result is a region too.
        """
        with_constants = self._slices_constants and not with_halos
        members: dict[int, Member] = {}
        wanted = dict.fromkeys(self._steps[end - 1].writes, axis)
        awaited = set(wanted)
        for position in reversed(range(end)):
            step = self._steps[position]
            member = self._member(step, wanted, end)
            awaited.difference_update(step.writes)
            if member and member.has_halo and not with_halos:
                member = None
            if member and step.writes[0].storage is Storage.PRECOMPUTED and not with_constants:
                member = None
            needs: list[tuple[Piece | None, int]] = [(piece, _WHOLE) for piece in step.reads]
            if member:
                members[position] = member
                cut_slots = member.cut.inputs
                needs = [
                    (piece, cut_slots.get(slot, _WHOLE)) for slot, piece in enumerate(member.step.inputs)
                ]
            for piece, along in needs:
                if piece not in self._written:
                    continue
                if wanted.setdefault(piece, along) != along or along == _WHOLE:
                    wanted[piece] = _WHOLE
                    awaited.discard(piece)
                else:
                    awaited.add(piece)
            if not awaited:
                break
        return members

    def _member(self, step: Step, wanted: Mapping[Piece, int], end: int) -> Member | None:
        """Return a step as a member, if its readers so far agree on an axis along which it may be cut."""
        axes = {wanted[piece] for piece in step.writes if piece in wanted}
        if len(axes) != 1 or not isinstance(step, RunNode):
            return None
        (axis,) = axes
        if axis not in step.traits.cuts or axis in step.cut_axes:
            return None
        member = Member(step, axis)
        if member.length < 2 or not all(piece.bytes for piece in step.writes):
            return None
        if not all(piece.bytes for piece, _ in member.cut_inputs):
            return None
        for piece in step.writes:
            # Joining the parts of a constant, or of a view of an input, would bring it into the arena.
            is_free = piece.storage is Storage.PRECOMPUTED or step.traits.is_view
            if is_free and piece.storage is not Storage.ARENA and self.last_read.get(piece, 0) >= end:
                return None
        return member

    def region(self, members: Mapping[int, Member], start: int, end: int) -> Region:
        """Return the region of those `members` that stand from `start` on."""
        own = [members[position] for position in range(start, end) if position in members]
        whole = [self._steps[position] for position in range(start, end) if position not in members]
        results = {
            piece: member.axis
            for member in own
            for piece in member.step.writes
            if self.last_read.get(piece, 0) >= end
        }
        return Region(whole, own, results)


def part_storage(sources: Sequence[Piece], folds_constants: bool) -> Storage:
    """Say where a part lies that is computed from `sources`."""
    if folds_constants and all(each.storage in (Storage.WEIGHTS, Storage.PRECOMPUTED) for each in sources):
        return Storage.PRECOMPUTED
    return Storage.ARENA
