"""One choice of an order and of in-place operators, and the buffers that are then left to place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyanalyzer.analyses.memory.blocks import Block, InPlace, merge_in_place
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.timeline import Timeline, live_bytes
from pyanalyzer.packing.problem import FREE, Buffers, Ints


@dataclass(eq=False)
class Arrangement:
    """Holds everything that a plan decides, apart from the offsets."""

    timeline: Timeline
    in_place: Sequence[InPlace]
    blocks: Mapping[str, Sequence[Block]]
    """The blocks of each memory space, with each in-place output merged into its input."""
    buffers: Mapping[str, Buffers]
    """The same blocks, as the packer takes them."""

    @classmethod
    def of(
        cls, timeline: Timeline, legal: Sequence[InPlace], block_of: Mapping[int, Block], alignment: int
    ) -> Arrangement:
        """Make the arrangement in which each node takes the last of its `legal` options to run in place."""
        in_place = list({option.node: option for option in legal}.values())
        blocks: dict[str, list[Block]] = {MAIN: []}
        for block in merge_in_place(block_of, in_place):
            blocks.setdefault(block.space, []).append(block)
        buffers = {space: _as_buffers(each, timeline, alignment) for space, each in blocks.items()}
        return cls(timeline, in_place, blocks, buffers)

    @cached_property
    def live(self) -> Ints:
        """The bytes of the main space that are in use at each step."""
        main = self.buffers[MAIN]
        return live_bytes(main.lower, main.upper, main.size, self.timeline.step_count)

    @property
    def peak(self) -> int:
        """The most bytes of the main space that are in use at once."""
        return int(self.live.max(initial=0))


def _as_buffers(blocks: Sequence[Block], timeline: Timeline, alignment: int) -> Buffers:
    lower, upper = timeline.lifetimes(blocks)
    return Buffers(
        lower=lower,
        upper=upper,
        size=np.array([block.size for block in blocks], np.int64),
        alignment=np.full(len(blocks), alignment),
        fixed=np.full(len(blocks), FREE),
    )
