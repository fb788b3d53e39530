"""Hash the surroundings of each part, so that parts in the same surroundings get the same colour.

Colours only guide the pairing. Each pair is compared in full afterwards, so a collision hides no change.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from pyanalyzer.analyses.diff.parts import CONTENT, NAME, OPERATOR, POSITION, Kind, Part

_NEAR_STEPS = 3
_NOT_IN_OUTLINE = (CONTENT, POSITION, NAME)


class Edge(NamedTuple):
    """An edge as one of its ends sees it."""

    key: int
    """Stands for its slot and port. It is positive if the other end is the source, and otherwise negative."""
    other: int
    carries_data: bool


class Numbers(dict[Hashable, int]):
    """Numbers each thing that is looked up, from 1 on. A hash of a string would vary from run to run."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = len(self) + 1
        return self[key]


class Structure:
    """The parts of one model as a graph of numbers."""

    def __init__(self, parts: Sequence[Part], numbers: Numbers) -> None:
        self.parts, self._numbers = parts, numbers
        self.sources: list[list[Edge]] = [[] for _ in parts]
        self.readers: list[list[Edge]] = [[] for _ in parts]
        for reader, part in enumerate(parts):
            for slot, source, port, _, carries_data in part.sources:
                key = numbers[slot, port]
                self.sources[reader].append(Edge(key, source, carries_data))
                self.readers[source].append(Edge(-key, reader, carries_data))
        self.edges = [sources + readers for sources, readers in zip(self.sources, self.readers, strict=True)]

    @cached_property
    def full(self) -> Colours:
        """The colours that depend on every property."""
        labels = [self._label(part, part.properties.items()) for part in self.parts]
        return Colours(self, labels)

    @cached_property
    def outline(self) -> Colours:
        """The colours that training a model, or reordering its inputs and outputs, does not change."""
        labels = [
            self._label(part, (each for each in part.properties.items() if each[0] not in _NOT_IN_OUTLINE))
            for part in self.parts
        ]
        return Colours(self, labels)

    @cached_property
    def operators(self) -> list[int]:
        """A colour for each kind of part, and for each operator."""
        return [self._numbers[part.kind, part.properties.get(OPERATOR)] for part in self.parts]

    @cached_property
    def order(self) -> list[int]:
        """The parts, each after those that it is computed from."""
        waiting = [sum(edge.carries_data for edge in edges) for edges in self.sources]
        order = [part for part, count in enumerate(waiting) if not count]
        for part in order:  # the list grows as the loop runs
            for _, reader, carries_data in self.readers[part]:
                if carries_data:
                    waiting[reader] -= 1
                    if not waiting[reader]:
                        order.append(reader)
        return order

    def _label(self, part: Part, properties: Iterable[tuple[str, str]]) -> int:
        if part.kind == Kind.MODEL:  # a new opset would otherwise change the colour of every part
            return 0
        return self._numbers[part.kind, frozenset(properties)]

    def upstream(self, colours: Sequence[int]) -> list[int]:
        """Mix into each colour those of all the parts that it is computed from."""
        return _swept(colours, self.order, self.sources)

    def downstream(self, colours: Sequence[int]) -> list[int]:
        """Mix into each colour those of all the parts that are computed from it."""
        return _swept(colours, reversed(self.order), self.readers)

    def spread(self, colours: Sequence[int]) -> list[int]:
        """Mix into each colour those of its neighbours."""
        return [
            hash((colour, *sorted([hash((key, colours[other])) for key, other, _ in edges])))
            for colour, edges in zip(colours, self._near_edges, strict=True)
        ]

    @cached_property
    def _near_edges(self) -> list[list[Edge]]:
        """The edges, less those from a graph to all that lies in it. They would make everything near."""
        return [
            [edge for edge in edges if edge.carries_data] if part.kind in (Kind.MODEL, Kind.GRAPH) else edges
            for part, edges in zip(self.parts, self.edges, strict=True)
        ]


def _swept(colours: Sequence[int], order: Iterable[int], edges: Sequence[Sequence[Edge]]) -> list[int]:
    new = list(colours)
    for part in order:
        mixed = [
            hash((key, new[other] if carries_data else colours[other]))
            for key, other, carries_data in edges[part]
        ]
        mixed.sort()
        new[part] = hash((colours[part], *mixed))
    return new


class Colours:
    """For each part, a colour for its label alone, and others for more and more of its surroundings."""

    def __init__(self, structure: Structure, labels: list[int]) -> None:
        self._structure = structure
        self.label = labels

    @cached_property
    def up(self) -> list[int]:
        """With all that it is computed from."""
        return self._structure.upstream(self.label)

    @cached_property
    def down(self) -> list[int]:
        """With all that is computed from it."""
        return self._structure.downstream(self.label)

    @cached_property
    def adjacent(self) -> list[int]:
        """With its neighbours."""
        return self._structure.spread(self.label)

    @cached_property
    def near(self) -> list[int]:
        """With all that lies within a few edges of it."""
        colours = self.adjacent
        for _ in range(_NEAR_STEPS - 1):
            colours = self._structure.spread(colours)
        return colours


def stable_colours(old: Structure, new: Structure) -> tuple[list[int], list[int]] | None:
    """Refine the colours of two models until no class splits. Returns None once they show a difference."""
    first, second = old.full.up, new.full.up
    classes = 0
    while sorted(first) == sorted(second):
        if len(set(first)) in (classes, len(first)):
            return first, second
        classes = len(set(first))
        first, second = old.upstream(old.downstream(first)), new.upstream(new.downstream(second))
    return None
