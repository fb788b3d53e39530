"""Write a region that has no halo as one body, which is repeated for equal parts."""

from __future__ import annotations

from dataclasses import replace

from pyanalyzer.analyses.slicing.model_steps import outer_pieces
from pyanalyzer.analyses.slicing.regions import Member, Region, part_storage
from pyanalyzer.analyses.slicing.usage import peak_of
from pyanalyzer.core.parts import (
    OpenLength,
    Piece,
    Repeat,
    RunNode,
    Step,
    StepList,
    Storage,
    TakePart,
    TakeRange,
)


def repeated(region: Region, parts: int, *, is_unrolled: bool) -> list[Step]:
    """Return a `Repeat` for the members of a region, and then the steps that trim its results."""
    return _RepeatBuilder(region, parts, is_unrolled).steps()


def with_body(repeat: Repeat, body: StepList) -> Repeat:
    """Return a `Repeat` with another body, and the bytes that follow from that."""
    inner_bytes = peak_of(body)
    if repeat.is_unrolled:  # all parts are there while they are joined
        inner_bytes = max(inner_bytes, sum(piece.bytes for piece in repeat.writes))
    return replace(repeat, body=body, reads=outer_pieces(body), inner_bytes=inner_bytes)


class _RepeatBuilder:
    def __init__(self, region: Region, parts: int, is_unrolled: bool) -> None:
        self._region, self._parts, self._is_unrolled = region, parts, is_unrolled
        self._units_in_part = -(-region.units // parts)
        self._open_length = None
        if name := region.open_length:
            part_name = f"{name} in {parts} parts"
            self._open_length = OpenLength(name, region.units, part_name, self._units_in_part)
        self._part_of: dict[tuple[Piece, int], Piece] = {}
        self._body: list[Step] = []

    def steps(self) -> list[Step]:
        for member in self._region.members:
            self._add(member)
        results = self._region.results
        joined, trims = [], []
        for whole, axis in results.items():
            length = self._part_of[whole, axis].shape[axis] * self._parts
            if length == whole.shape[axis] and not self._open_length:
                joined.append(whole)
            else:
                name = self._open_length and f"{self._open_length.part_name}, joined"
                joined.append(whole.resized(axis, length, Storage.ARENA, name))
                trims.append(TakeRange(reads=[joined[-1]], writes=[whole], axis=axis, start=0))
        body = StepList(self._body, parameters=(), results=[self._part_of[each] for each in results.items()])
        repeat = Repeat(
            reads=(),
            writes=joined,
            body=body,
            parts=self._parts,
            axes=list(results.values()),
            open_length=self._open_length,
            is_unrolled=self._is_unrolled,
        )
        return [with_body(repeat, body), *trims]

    def _add(self, member: Member) -> None:
        step, axis = member
        inputs = list(step.inputs)
        for slot, input_axis in member.cut.inputs.items():
            if whole := inputs[slot]:
                inputs[slot] = self._taken(whole, input_axis)
        reads = [piece for piece in inputs if piece]
        storage = part_storage(reads, folds_constants=True)
        outputs = [whole and self._new_part(whole, axis, storage) for whole in step.outputs]
        writes = [piece for piece in outputs if piece]
        cut_axes = (*step.cut_axes, axis)
        self._body.append(RunNode(reads, writes, step.traits, inputs, outputs, cut_axes, step.paddings))

    def _taken(self, whole: Piece, axis: int) -> Piece:
        """Return the part of a piece. One from outside the region is taken just before its first reader."""
        if (whole, axis) not in self._part_of:
            # In a loop, even the part of a constant differs between the iterations.
            storage = part_storage([whole], folds_constants=self._is_unrolled)
            part = self._new_part(whole, axis, storage)
            self._body.append(TakePart(reads=[whole], writes=[part], axis=axis))
        return self._part_of[whole, axis]

    def _new_part(self, whole: Piece, axis: int, storage: Storage) -> Piece:
        length = whole.shape[axis] // self._region.units * self._units_in_part
        name = self._open_length.part_name if self._open_length else None
        self._part_of[whole, axis] = whole.resized(axis, length, storage, name)
        return self._part_of[whole, axis]
