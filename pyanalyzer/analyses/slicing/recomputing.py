"""Give each reader of a large, cheap value a copy of its own, which a region can then compute in parts."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from pyanalyzer.core.parts import Piece, RunNode, Step, StepList


def with_copies(graph: StepList, recomputable: Container[int], least_bytes: int) -> StepList | None:
    """Move the computing of cheap values of at least `least_bytes` to just before each of their readers.

    Returns None if that would change nothing.
    """
    copier = _Copier(graph, recomputable, least_bytes)
    return replace(graph, steps=copier.steps()) if copier.is_worthwhile else None


class _Copier:
    def __init__(self, graph: StepList, recomputable: Container[int], least_bytes: int) -> None:
        self._runs = [step for step in graph.steps if isinstance(step, RunNode)]
        # What a graph returns, or a subgraph reads by its name, stays where it is.
        fixed = {*graph.results, *(piece for step in self._runs if step.bodies for piece in step.reads)}
        self._producers: dict[Piece, RunNode] = {}
        for step in self._runs:
            if len(step.writes) != 1:
                continue
            (piece,) = step.writes
            if piece.value in recomputable and piece.bytes >= least_bytes and piece not in fixed:
                self._producers[piece] = step
        self._moved = set(self._producers.values())
        self._steps: list[Step] = []

    @property
    def is_worthwhile(self) -> bool:
        """Whether some cheap value has several readers that are not cheap themselves."""
        read = [piece for step in self._runs if step not in self._moved for piece in set(step.reads)]
        cheap = [piece for piece in read if piece in self._producers]
        return len(set(cheap)) < len(cheap)

    def steps(self) -> list[Step]:
        for step in self._runs:
            if step not in self._moved:
                self._steps.append(self._reading(step, self._copies_for(step)))
        return self._steps

    def _copies_for(self, reader: RunNode) -> dict[Piece, Piece]:
        """Add a copy of every cheap value that leads to a reader."""
        needed = {piece for piece in reader.reads if piece in self._producers}
        queue = list(needed)
        for piece in queue:
            sources = [each for each in self._producers[piece].reads if each in self._producers]
            queue += set(sources) - needed
            needed.update(sources)
        copies: dict[Piece, Piece] = {}
        if not needed:
            return copies
        for piece, producer in self._producers.items():
            if piece in needed:
                copies[piece] = replace(piece, is_original=False)
                outputs = [each and copies[each] for each in producer.outputs]
                self._steps.append(
                    replace(self._reading(producer, copies), writes=[copies[piece]], outputs=outputs)
                )
        return copies

    @staticmethod
    def _reading(step: RunNode, copies: dict[Piece, Piece]) -> RunNode:
        if not copies:
            return step
        inputs = [piece and copies.get(piece, piece) for piece in step.inputs]
        return replace(step, reads=[copies.get(piece, piece) for piece in step.reads], inputs=inputs)
