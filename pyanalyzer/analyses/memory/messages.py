"""The answers to questions about memory, and the words for their reasons."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pyanalyzer.analyses.memory import reads
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.explain.explanation import DEPTH, Explanation

if TYPE_CHECKING:
    import pandas as pd

_MOST_ALIASES_SHOWN = 8


@dataclass(frozen=True)
class Verdict:
    """The answer to a yes-or-no question. It is true for a yes."""

    holds: bool
    reason: str
    details: dict[str, Any] = field(default_factory=dict)
    """What `reason` says, as data."""
    problems: Sequence[str] = field(default=(), repr=False, kw_only=True)
    """One sentence for each thing that is wrong with a plan."""
    basis: Reasoner = field(repr=False, compare=False, kw_only=True)
    """The rules and the facts, those of the plan included, that the answer follows from."""

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        return self.reason

    def why(self, atom: str, *, depth: int = DEPTH) -> Explanation:
        """Prove an atom, or show why it has no proof, with the checked plan among the facts."""
        return self.basis.why(atom, depth)

    def query(self, goal: str) -> pd.DataFrame:
        """Return the rows of a relation or a rule body, with the checked plan among the facts."""
        return self.basis.ask(goal).frame()


@dataclass
class MemoryWording:
    """Puts values, nodes and the conflicts between them into words."""

    reasoner: Reasoner

    def value(self, value: int) -> str:
        """Return the name of a value."""
        return self.reasoner.model.names(VALUE)[value]

    def node(self, node: int) -> str:
        """Return the name of a node."""
        return self.reasoner.model.names(NODE)[node]

    def conflict(self, *, new: int, old: int, reader: int, writer: int) -> tuple[str, dict[str, Any]]:
        """Say, as a sentence and as data, that `reader` may need `old` when `writer` starts on `new`."""
        read_as = self._alias_path(old, self._inputs[reader] | self._outputs[reader])
        written_as = self._alias_path(new, self._outputs[writer])
        needed, written = _with_aliases(read_as), _with_aliases(written_as)
        if reader == writer:
            text = f"{self._node_in_full(reader)} needs {needed} while it writes {written}"
        else:
            text = (
                f"{self._node_in_full(reader)} may still need {needed} "
                f"when {self._node_in_full(writer)} starts to write {written}"
            )
        return text, {
            "reader": self.node(reader),
            "reader_stream": self._streams.get(reader),
            "read_as": read_as,
            "writer": self.node(writer),
            "writer_stream": self._streams.get(writer),
            "written_as": written_as,
        }

    def _node_in_full(self, node: int) -> str:
        stream = f"stream {self._streams[node]}" if node in self._streams else "no stream"
        return f"{self.node(node)} ({self._operators[node]}, {stream})"

    def _alias_path(self, start: int, targets: Container[int]) -> list[str]:
        """List the names on the shortest path of aliases from `start` to one of `targets`."""
        reached_from = {start: start}
        queue = [start]
        for value in queue:  # a breadth-first search: the list grows as it is read
            if value in targets:
                path = [value]
                while path[-1] != start:
                    path.append(reached_from[path[-1]])
                return list(map(self.value, reversed(path)))
            for alias in self._aliases[value]:
                if alias not in reached_from:
                    reached_from[alias] = value
                    queue.append(alias)
        return [self.value(start)]

    @cached_property
    def _operators(self) -> dict[int, str]:
        return dict(self.reasoner.rows("node_op"))

    @cached_property
    def _streams(self) -> dict[int, int]:
        return dict(self.reasoner.rows("on_stream"))

    @cached_property
    def _aliases(self) -> dict[int, list[int]]:
        aliases = defaultdict(list)
        for row in sorted(self.reasoner.read(*reads.ALIAS_LINKS)["linked"]):
            aliases[row.value].append(row.other)
        return aliases

    @cached_property
    def _inputs(self) -> dict[int, set[int]]:
        return self._values_by_node("node_input")

    @cached_property
    def _outputs(self) -> dict[int, set[int]]:
        return self._values_by_node("node_output")

    def _values_by_node(self, relation: str) -> dict[int, set[int]]:
        values = defaultdict(set)
        for node, _, value in self.reasoner.rows(relation):
            values[node].add(value)
        return values


def _with_aliases(names: Sequence[str]) -> str:
    name, *aliases = names
    if len(aliases) > _MOST_ALIASES_SHOWN:
        aliases = [*aliases[: _MOST_ALIASES_SHOWN - 2], "...", aliases[-1]]
    return f"{name} (as {' = '.join(aliases)})" if aliases else name
