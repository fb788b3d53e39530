"""A model as a graph of parts, in which nothing depends on names or on the order of the file."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from pyanalyzer.core.edits import ValueType

# The names of some properties. No attribute of a node is likely to have one of them.
OPERATOR = "operator name"
TYPE = "declared type"
CONTENT = "stored content"
POSITION = "position in the list"
NAME = "name for callers"

SCOPE = "graph"
"""The slot at which a node or a weight names the subgraph that it lies in."""


class Kind(StrEnum):
    """What a part is."""

    MODEL = "model"
    INPUT = "input"
    OUTPUT = "output"
    NODE = "node"
    WEIGHT = "weight"
    GRAPH = "graph"
    PARAMETER = "parameter"
    BUFFER = "buffer"
    """Any other value that no node produces: an entry in a list of buffers, or a workspace."""


class Source(NamedTuple):
    """An edge into a part."""

    slot: str
    part: int
    port: int
    name: str
    """What users call the value or the part at the other end."""
    carries_data: bool = True
    """Whether the part is computed from its source. Only edges that are not can form a cycle."""


@dataclass(slots=True)
class Part:
    """A node, a value that no node produces, an output, a subgraph, or the model itself."""

    kind: Kind
    name: str
    op: str = ""
    """The operator of a node, as users see it."""
    properties: dict[str, str] = field(default_factory=dict)
    """What the part is, apart from its edges: its operator, attributes, content and so on."""
    sources: list[Source] = field(default_factory=list)
    unread: tuple[str, ...] = ()
    """The properties that it has, and that cannot be read."""
    shown: dict[str, str] = field(default_factory=dict)
    """The texts to show for those properties that are compared in another form."""
    types: dict[int, ValueType] = field(default_factory=dict)
    """The inferred type at each port."""
    layout: dict[str, str] = field(default_factory=dict)
    """What else follows from the rest of the model, such as offsets. One edit can change it everywhere."""
    outer: int | None = None
    """The subgraph that it lies in, or for a subgraph its owner."""
    definition: int | None = None
    """In a function, the same part in the first call."""

    def set(self, name: str, text: str | None) -> None:
        """Give the part a property. None stands for one that cannot be read."""
        if text is None:
            self.properties.pop(name, None)
            self.unread += (name,)
        else:
            self.properties[name] = text

    def text_of(self, name: str) -> str | None:
        """Return a property as users see it, or None if the part lacks it."""
        return self.shown.get(name, self.properties.get(name))


def type_text(type: ValueType) -> str:
    """Write a type as in float32[batch,4]."""
    dtype, shape = type.texts()
    return dtype if shape is None else f"{dtype}[{shape}]"
