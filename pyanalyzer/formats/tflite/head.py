"""Works out what the runtime makes of the head of its arena, which holds activations and scratch buffers.

It keeps the offsets of an offline plan, and fits every other buffer into the lowest gap, the largest first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

from pyanalyzer.errors import InputError
from pyanalyzer.formats.tflite.network import EMPTY, MAIN_GRAPH, Network
from pyanalyzer.formats.tflite.scratch import scratch_sizes

ALIGNMENT = 16
_NEVER = -1
"""The step of a tensor that the main subgraph never comes to. The runtime still gives it memory."""
_MOST_STEPS = 1_000_000
_MOST_BYTES = 2**60


class _Buffer(NamedTuple):
    value: int
    size: int
    first: int
    last: int


def padded(size: int) -> int:
    """Round a size up as the runtime does."""
    return size + -size % ALIGNMENT


class Head:
    """The buffers that the runtime puts into the head. Scratch buffers are numbered after the tensors."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.sizes = {
            tensor: size
            for tensor, size in enumerate(network.sizes)
            if size and tensor not in network.constants and tensor not in self.persistent
        }
        """The bytes of each buffer."""
        self.scratch: dict[int, list[int]] = {}
        """The scratch buffers of each operator that has any."""
        numbers = count(len(network.tensors))
        for node, operator in enumerate(network.operators):
            for size in scratch_sizes(network, operator):
                value = next(numbers)
                self.sizes[value] = size
                self.scratch.setdefault(node, []).append(value)
        if sum(self.sizes.values()) > _MOST_BYTES:
            raise InputError("its tensors together take more than 2^60 bytes")

    @cached_property
    def persistent(self) -> set[int]:
        """The variables and the handles of resource variables, which lie in the tail."""
        operators = self.network.operators
        handles = {tensor for each in operators if each.op == "VAR_HANDLE" for tensor in each.outputs}
        return self.network.variables | handles

    def allocate(self, planned: Mapping[int, int], order: Sequence[int] | None = None) -> dict[int, int]:
        """Give every buffer its offset, when some are `planned` and the main subgraph runs in `order`."""
        network = self.network
        orders = [order or network.operators_in[MAIN_GRAPH], *network.operators_in[1:]]
        tensors = [value for value in self.sizes if value < len(network.tensors)]
        offsets = {tensor: planned[tensor] for tensor in tensors if tensor in planned}
        unplanned = [tensor for tensor in tensors if tensor not in planned]
        unplanned += [value for nodes in orders for node in nodes for value in self.scratch.get(node, ())]
        if not unplanned:
            return offsets
        first, last = self._lifetimes(orders)

        def buffer(value: int) -> _Buffer:
            return _Buffer(
                value, padded(self.sizes[value]), first.get(value, _NEVER), last.get(value, _NEVER)
            )

        # Of two with one size, the runtime takes the later first.
        queue = sorted(map(buffer, reversed(unplanned)), key=lambda each: -each.size)
        _fit_into_gaps([*map(buffer, offsets), *queue], offsets)
        return offsets

    def end_of(self, offsets: Mapping[int, int]) -> int:
        """Return the bytes of a head with these offsets."""
        return max((offset + padded(self.sizes[value]) for value, offset in offsets.items()), default=0)

    def _lifetimes(self, orders: Sequence[Sequence[int]]) -> tuple[dict[int, int], dict[int, int]]:
        """Find the first and the last step of each buffer. A subgraph's steps lie inside its operator's."""
        network, step = self.network, 0
        first: dict[int, int] = {}
        last: dict[int, int] = {}

        def start(values: Sequence[int]) -> None:
            for value in values:
                first.setdefault(value, step)
                last[value] = step

        def visit(graph: int) -> None:
            nonlocal step
            if step > _MOST_STEPS:
                raise InputError(f"its subgraphs run each other in more than {_MOST_STEPS:,} ways")
            start(network.inputs[graph])
            for node in orders[graph]:
                operator, scratch = network.operators[node], self.scratch.get(node, ())
                step += 1
                start((*operator.outputs, *scratch))
                for subgraph in operator.subgraphs:
                    step += 1
                    visit(subgraph)
                for value in (*operator.inputs, *operator.outputs):
                    if value != EMPTY:
                        last[value] = step
            start(network.outputs[graph])

        visit(MAIN_GRAPH)
        return first, last


def _fit_into_gaps(buffers: Sequence[_Buffer], offsets: dict[int, int]) -> None:
    """Add an offset for each buffer in turn. Those that have one already must come first."""
    import numpy as np  # reading a model with no plan never gets here, and starts sooner without it

    _, sizes, firsts, lasts = np.array(buffers, np.int64).T
    starts = np.zeros(len(buffers), np.int64)
    starts[: len(offsets)] = list(offsets.values())
    for index, buffer in enumerate(buffers[len(offsets) :], len(offsets)):
        live = np.flatnonzero((firsts[:index] <= buffer.last) & (buffer.first <= lasts[:index]))
        live = live[np.argsort(starts[live])]
        # Where the gap below each live buffer starts, and lastly the free space above them all.
        gap_starts = np.concatenate(([0], np.maximum.accumulate(starts[live] + sizes[live])))
        is_wide_enough = np.append(starts[live] - gap_starts[:-1] >= buffer.size, True)
        starts[index] = offsets[buffer.value] = int(gap_starts[is_wide_enough.argmax()])
