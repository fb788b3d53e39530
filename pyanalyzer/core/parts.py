"""Describe a graph that works in parts, in terms that every format can write.

A graph is a list of steps on pieces. A piece is a value of the model, a part of one, or a copy of one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from pyanalyzer.core.edits import Edit


class Storage(Enum):
    """Where the bytes of a piece lie."""

    ARENA = auto()
    OUTSIDE = auto()
    """It changes from run to run, but lies in memory that the caller or an outer graph provides."""
    WEIGHTS = auto()
    PRECOMPUTED = auto()
    """The runtime computes it once from constants, and keeps it for all runs."""


@dataclass(eq=False, slots=True)
class Piece:
    """A value of the model, a part of one, or a copy of one."""

    value: int
    """The value that it has its type from."""
    dtype: str
    shape: tuple[int, ...]
    """The largest shape that it can have. It is empty if the rank is unknown."""
    open_lengths: tuple[str | None, ...]
    """For each axis, the name of a length that is known only at run time, or None for a fixed one."""
    bytes: int
    storage: Storage
    is_original: bool = False
    """Whether it is `value` itself, and so keeps that name."""
    entries: Sequence[int] | None = None
    """Its elements, if it is a small tensor of known integers."""

    @property
    def fixed_shape(self) -> list[int | None]:
        """Its shape, with None for each open length."""
        return [None if name else size for size, name in zip(self.shape, self.open_lengths, strict=True)]

    def resized(self, axis: int, length: int, storage: Storage, open_length: str | None = None) -> Piece:
        """Return a new piece of the same value that has another length along one axis."""
        shape, names = list(self.shape), list(self.open_lengths)
        size = self.bytes // shape[axis] * length
        shape[axis], names[axis] = length, open_length
        return Piece(self.value, self.dtype, tuple(shape), tuple(names), size, storage)


class Window(NamedTuple):
    """Output i needs `size` positions from i * `stride` - `pad`, and each input is `factor` positions."""

    size: int = 1
    stride: int = 1
    pad: int = 0
    factor: int = 1

    def first(self, output: int) -> int:
        """Return the first input that an output needs. It is negative within the padding."""
        return (output * self.stride - self.pad) // self.factor

    def end(self, output_end: int) -> int:
        """Return the end of the inputs that the outputs before `output_end` need."""
        return ((output_end - 1) * self.stride - self.pad + self.size - 1) // self.factor + 1


class AxisCut(NamedTuple):
    """How a node works in parts along one axis of its outputs."""

    inputs: Mapping[int, int]
    """The axis along which each slot is cut. Other slots are needed whole."""
    window: Window | None
    """None if each output needs only the input at the same position."""


class LengthOperand(NamedTuple):
    """Entry `position` of slot `slot` holds the length of the node's output along `axis`."""

    axis: int
    slot: int
    position: int


@dataclass(eq=False, slots=True)
class NodeTraits:
    """What the rules say of one node. All copies of the node share it."""

    node: int
    op: str
    cuts: Mapping[int, AxisCut]
    """The axes along which it may run in parts."""
    length_operands: Sequence[LengthOperand]
    is_view: bool
    in_place_slots: Sequence[int]
    input_shape: Sequence[int | None]
    """The whole shape of its first input, with None for an open length."""
    operations: int
    output_bytes: int
    """The bytes of all its outputs, which is what `operations` are for."""


class Padding(NamedTuple):
    """The padding that a part needs along an axis, in place of that of the whole."""

    axis: int
    before: int
    after: int


@dataclass(eq=False, slots=True)
class Step:
    """One operation of a graph."""

    reads: Sequence[Piece]
    """All that it reads, inside its own graphs too."""
    writes: Sequence[Piece]
    inner_bytes: int = field(default=0, kw_only=True)
    """The most that its own graphs hold at once."""


@dataclass(eq=False, slots=True)
class StepList:
    """The steps of one graph, in order."""

    steps: Sequence[Step]
    parameters: Sequence[Piece]
    results: Sequence[Piece]
    graph: int | None = None
    """The id of the model's subgraph that it stands for, if any."""


@dataclass(eq=False, slots=True)
class RunNode(Step):
    """Run a node of the model, on whole values or on parts. None is an empty slot or port."""

    traits: NodeTraits
    inputs: Sequence[Piece | None]
    outputs: Sequence[Piece | None]
    cut_axes: tuple[int, ...] = ()
    paddings: tuple[Padding, ...] = ()
    bodies: Sequence[StepList] = ()


@dataclass(eq=False, slots=True)
class TakeRange(Step):
    """Copy a range of one piece along `axis`, from `start`. What it writes gives the length."""

    axis: int
    start: int


@dataclass(eq=False, slots=True)
class TakePart(Step):
    """Copy the current part of one piece along `axis`. It stands in the body of a `Repeat`.

    Where the parts reach past the end of the piece, they go on at its start.
    """

    axis: int


@dataclass(eq=False, slots=True)
class Join(Step):
    """Put pieces end to end along `axis`."""

    axis: int


class OpenLength(NamedTuple):
    """An axis whose length is known only at run time, and is divided into parts then."""

    name: str
    most: int
    part_name: str
    most_in_part: int


@dataclass(eq=False, slots=True)
class Repeat(Step):
    """Run `body` once for each part. Each result is joined along its axis, into the piece that is written."""

    body: StepList
    parts: int
    """The number of parts, or the most that an open length can have."""
    axes: Sequence[int]
    open_length: OpenLength | None
    is_unrolled: bool


@dataclass(frozen=True, eq=False)
class RunInParts(Edit):
    """Replace the nodes of the main graph by these steps. It goes with no other edit."""

    action = "run nodes in parts"
    main: StepList


class PartSupport:
    """How a format's runtime runs parts, and what they cost there. Times are rough, in multiply-adds.

    These figures are for a processor with vector units, where moving a byte takes as long as a few of those.
    """

    node_time = 90_000.0
    """The time to start a node."""
    byte_time = 1.5
    """The time for a node to read or write a byte."""
    weight_time = 1.5
    """The time to read a byte of weights, which are seldom in the cache."""
    copy_time = 12.0
    """The time to cut or join a byte of a stripe. A runtime may change its layout for that, and back."""
    is_exact = False
    """Whether a part is rounded exactly as it would be within the whole."""

    def lasting_bytes(self, step: Step) -> int:
        """Return the bytes that the runtime keeps for a step and its outputs, for as long as it is loaded."""
        return 0

    def supported_steps(self, steps: Sequence[Step]) -> list[Step]:
        """Rewrite the stripes of a region as steps that the runtime has. Those may be the format's own."""
        return list(steps)
