"""One order and one choice of in-place operators, as the buffers that are left to place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyanalyzer.analyses.memory import blocks
from pyanalyzer.analyses.memory.blocks import Block, InPlace
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.timeline import Timeline, live_bytes
from pyanalyzer.packing.problem import FREE, Buffers, Ints


@dataclass(eq=False)
class Arrangement:
    """One order, and the blocks that it leads to in each memory."""

    timeline: Timeline
    in_place: Sequence[InPlace]
    blocks: Mapping[str, Sequence[Block]]
    buffers: Mapping[str, Buffers]

    @classmethod
    def of(
        cls, timeline: Timeline, legal: Sequence[InPlace], block_of: Mapping[int, Block], alignment: int
    ) -> Arrangement:
        """Of a node's `legal` options, the last one is taken."""
        in_place = list({each[0]: each for each in legal}.values())
        spaces: dict[str, list[Block]] = defaultdict(list, {MAIN: []})
        for block in blocks.merged(block_of, in_place):
            spaces[block.space].append(block)
        buffers = {
            space: Buffers(
                *timeline.lifetimes(each),
                np.array([block.size for block in each], np.int64),
                np.full(len(each), alignment),
                np.full(len(each), FREE),
            )
            for space, each in spaces.items()
        }
        return cls(timeline, in_place, spaces, buffers)

    @cached_property
    def live(self) -> Ints:
        """The bytes of the main memory that are in use at each step."""
        main = self.buffers[MAIN]
        return live_bytes(main.lower, main.upper, main.size, len(self.timeline.nodes))

    @property
    def peak(self) -> int:
        return int(self.live.max(initial=0))
