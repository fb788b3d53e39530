"""A memory-planning algorithm for ExecuTorch: `MemoryPlanningPass(memory_planning_algo=Planner())`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyanalyzer.errors import InputError
from pyanalyzer.formats.buffers import Buffer, BufferList
from pyanalyzer.graph import load
from pyanalyzer.memory.planned import MemoryPlan

_DEFAULT_MEMORY = 1


@dataclass
class Planner:
    """ExecuTorch says which tensors are one and how long they live; this only picks their offsets."""

    time_limit: float | None = None
    """Seconds of search for each graph and memory."""
    plans: list[MemoryPlan] = field(default_factory=list, init=False)
    """One per graph and memory so far, each with its lower bound. A graph comes after those inside it."""

    def __call__(
        self,
        alignment: int,
        specs: Iterable[Any],
        graph_module: Any,
        graph_signature: Any,
        extra_padding: int = 0,
    ) -> list[int]:
        memories: dict[int, dict[Any, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for spec in specs:
            spec.realign(alignment)
            root = _written_over(spec)
            memories[_DEFAULT_MEMORY if root.mem_id is None else root.mem_id][root].append(spec)
        # The graphs of a cond or a loop were planned first, at the start of each memory.
        sizes: list[int] = list(getattr(graph_module, "input_mem_buffer_sizes", None) or ())
        sizes += [0] * (max([_DEFAULT_MEMORY, *memories]) + 1 - len(sizes))
        for memory, blocks in sorted(memories.items()):
            if any(root not in block for root, block in blocks.items()):
                raise InputError("an operator is to run in place over a tensor that is not planned")
            buffers = BufferList(_buffer(str(number), block) for number, block in enumerate(blocks.values()))
            plan = load(buffers).plan(alignment=alignment, time_limit=self.time_limit)
            start = -(-sizes[memory] // alignment) * alignment
            for block, placed in zip(blocks.values(), plan.tensors, strict=True):
                for spec in block:
                    spec.mem_id, spec.mem_offset, spec.mem_obj_id = memory, start + placed.offset, None
            sizes[memory] = start + plan.arena_bytes + extra_padding
            self.plans.append(plan)
        return sizes


def _written_over(spec: Any) -> Any:
    while spec.inplace_base is not None:
        spec = spec.inplace_base
    return spec


def _buffer(name: str, block: Sequence[Any]) -> Buffer:
    """ExecuTorch counts the last step in a lifetime."""
    firsts, lasts = zip(*(spec.lifetime for spec in block), strict=True)
    return Buffer(name, min(firsts), max(lasts) + 1, max(spec.allocated_memory for spec in block))
