"""Answers about memory in words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE


@dataclass(frozen=True)
class Verdict:
    """True for a yes. `details` holds the same as `reason`, as data."""

    holds: bool
    reason: str
    details: dict[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        return self.reason


@dataclass
class MemoryWording:
    reasoner: Reasoner

    def value(self, value: int) -> str:
        return self.reasoner.model.names(VALUE)[value]

    def node(self, node: int) -> str:
        return self.reasoner.model.names(NODE)[node]

    @cached_property
    def _facts(self) -> tuple[dict[int, str], dict[int, int]]:
        return dict(self.reasoner.rows("node_op")), dict(self.reasoner.rows("on_stream"))

    def described(self, node: int) -> str:
        ops, streams = self._facts
        stream = f"stream {streams[node]}" if node in streams else "no stream"
        return f"{self.node(node)} ({ops[node]}, {stream})"

    def conflict(self, new: int, old: int, reader: int, writer: int) -> tuple[str, dict[str, Any]]:
        """That `reader` may need `old` when `writer` starts on `new`."""
        chains = (
            self.chain(old, reader, ("node_input", "node_output")),
            self.chain(new, writer, ("node_output",)),
        )
        needed, written = (
            names[0] + (f" (as {' = '.join(names[1:])})" if names[1:] else "") for names in chains
        )
        if reader == writer:
            text = f"{self.described(reader)} needs {needed} while it writes {written}"
        else:
            text = (
                f"{self.described(reader)} may still need {needed} "
                f"when {self.described(writer)} starts to write {written}"
            )
        streams = self._facts[1]
        return text, {
            "reader": self.node(reader),
            "reader_stream": streams.get(reader),
            "read_as": chains[0],
            "writer": self.node(writer),
            "writer_stream": streams.get(writer),
            "written_as": chains[1],
        }

    @cached_property
    def _links(self) -> dict[int, list[int]]:
        links = defaultdict(list)
        for value, other in sorted(self.reasoner.derive("linked")["linked"]):
            links[value].append(other)
        return links

    @cached_property
    def _touched(self) -> dict[tuple[str, int], set[int]]:
        touched = defaultdict(set)
        for relation in ("node_input", "node_output"):
            for node, _, value in self.reasoner.rows(relation):
                touched[relation, node].add(value)
        return touched

    def chain(self, start: int, node: int, relations: Sequence[str]) -> list[str]:
        """The names from `start` to the nearest alias of it that `node` has."""
        ends = set().union(*(self._touched[relation, node] for relation in relations))
        paths = [[start]]
        seen = {start}
        for path in paths:
            if path[-1] in ends:
                return list(map(self.value, path))
            paths += [[*path, other] for other in self._links[path[-1]] if other not in seen]
            seen.update(self._links[path[-1]])
        return [self.value(start)]
