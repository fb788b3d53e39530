"""What stripes need of the runtime's stock operators, and what each costs in the tail of the arena."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pyanalyzer.core.parts import Join, PartSupport, Piece, RunNode, Step, Storage, TakeRange
from pyanalyzer.formats.tflite import tail
from pyanalyzer.formats.tflite.facts import TfliteFacts
from pyanalyzer.formats.tflite.windows import WINDOWED, ImageWindow, axis_windows, same_padding

_MOST_JOINED = 10
"""The most inputs that the runtime's CONCATENATION takes."""


@dataclass(eq=False, slots=True)
class PadImage(Step):
    """Pad the input of a stripe's convolution or pool, which has only SAME and VALID of its own."""

    amounts: Mapping[int, tuple[int, int]]
    """What to add before and after each axis."""
    is_for_maximum: bool


class MicroPartSupport(PartSupport):
    """The kernels of a microcontroller are plain loops, so little but the arithmetic takes time."""

    node_time = 2000.0
    byte_time = weight_time = 0.0
    copy_time = 1.0
    is_exact = True

    def __init__(self, facts: TfliteFacts) -> None:
        self._facts = facts
        self._windows: dict[int, dict[int, ImageWindow]] = {}
        self._node_bytes: dict[int, int] = {}

    def lasting_bytes(self, step: Step) -> int:
        size = tail.TENSOR_BYTES * len(step.writes)
        if isinstance(step, RunNode):
            return size + self._bytes_of_node(step.traits.node)
        if isinstance(step, TakeRange):  # about one of its two constants is shared with another
            return size + tail.fixed_operator_bytes("SLICE") + tail.TENSOR_BYTES
        return size + tail.fixed_operator_bytes("CONCATENATION" if isinstance(step, Join) else "PAD")

    def _bytes_of_node(self, node: int) -> int:
        if node not in self._node_bytes:
            number = self._facts.nodes[node].operator
            self._node_bytes[node] = 0 if number is None else tail.operator_bytes(self._facts.head, number)
        return self._node_bytes[node]

    def supported_steps(self, steps: Sequence[Step]) -> list[Step]:
        supported: list[Step] = []
        for step in steps:
            if isinstance(step, Join):
                supported += _small_joins(step)
            elif isinstance(step, RunNode) and step.paddings and step.traits.op in WINDOWED:
                supported += self._padded_apart(step)
            else:
                supported.append(step)
        return supported

    def _padded_apart(self, step: RunNode) -> list[Step]:
        """Leave a stripe its `paddings` only if it must run as VALID, after a PAD if it needs one."""
        if step.traits.node not in self._windows:
            self._windows[step.traits.node] = axis_windows(self._facts.operands(step.traits.node))
        windows, source = self._windows[step.traits.node], step.reads[0]
        amounts = {axis: (window.before, window.after) for axis, window in windows.items()}
        is_same = any(map(any, amounts.values()))
        amounts |= {axis: (before, after) for axis, before, after in step.paddings}
        if not any(map(any, amounts.values())):
            return [step]
        implied = {axis: same_padding(source.shape[axis], *window[:2]) for axis, window in windows.items()}
        if is_same and implied == amounts:
            return [replace(step, paddings=())]
        padded = source
        for axis, (before, after) in amounts.items():
            padded = padded.resized(axis, before + source.shape[axis] + after, Storage.ARENA)
        pad = PadImage([source], [padded], amounts, is_for_maximum=step.traits.op == "MAX_POOL_2D")
        return [pad, replace(step, reads=[padded, *step.reads[1:]], inputs=[padded, *step.inputs[1:]])]


def _small_joins(join: Join) -> Iterator[Step]:
    """Join a group of pieces first, for as long as there are too many."""
    pieces: list[Piece] = list(join.reads)
    start = 0
    while len(pieces) > _MOST_JOINED:
        if start + 2 > len(pieces):
            start = 0
        group = pieces[start : start + min(_MOST_JOINED, len(pieces) - _MOST_JOINED + 1)]
        length = sum(piece.shape[join.axis] for piece in group)
        joined = group[0].resized(join.axis, length, Storage.ARENA)
        yield Join(group, [joined], join.axis)
        pieces[start : start + len(group)] = [joined]
        start += 1
    yield replace(join, reads=pieces)
