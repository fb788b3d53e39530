"""Changes to a model, in terms of its facts. Passes make them and formats apply them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

Positions = Sequence[tuple[int, int]]


class ValueType(NamedTuple):
    """A dim is a size, a name, or None if it is neither."""

    containers: tuple[str, ...]
    dtype: str
    shape: Sequence[int | str | None] | None

    @classmethod
    def parse(cls, dtype: str, shape: str | None) -> "ValueType":
        """From the texts in `value_dtype` and `value_shape`."""
        *containers, element = dtype.rstrip(">").split("<")
        texts = [
            text.strip()
            for text in (shape or "").removeprefix("[").removesuffix("]").split(",")
            if text.strip()
        ]
        dims = (
            int(text) if text.isdecimal() else None if re.fullmatch(r"\?|-\d+", text) else text
            for text in texts
        )
        return cls(tuple(containers), element.strip("?"), None if shape is None else tuple(dims))

    def texts(self) -> tuple[str, str | None]:
        dtype = (
            "".join(f"{each}<" for each in self.containers) + (self.dtype or "?") + ">" * len(self.containers)
        )
        return dtype, None if self.shape is None else ",".join(
            "?" if dim is None else str(dim) for dim in self.shape
        )


@dataclass(frozen=True)
class Fusion:
    """A match, and what takes its place."""

    pattern: str
    root: int
    nodes: Sequence[int]
    """In an order in which they can run."""
    inputs: Mapping[str, Sequence[int | None]]
    """The values that each input of the pattern stands for; None is an empty slot."""
    outputs: Sequence[int]
    variables: Mapping[str, str]
    sources: Mapping[str, tuple[int, str]]
    """The node and the attribute that a variable is bound to."""
    replacement: Any = None
    """One of the model's format. None makes the match a call of a new function."""
    identities: Collection[int] = ()
    """The outputs that need a node even where the replacement only passes an input on."""
    awaits: Sequence[int] = ()


@dataclass(frozen=True)
class Edits:
    """What goes or changes, by id. An edit inside one call of a function changes the function itself."""

    nodes: Sequence[int] = ()
    initializers: Sequence[int] = ()
    inputs: Sequence[int] = ()
    functions: Sequence[str] = ()
    slots: Positions = ()
    ports: Positions = ()
    parameters: Positions = ()
    results: Positions = ()
    new_outputs: Sequence[int] | None = None
    """The values that replace the model's outputs."""
    stubs: Sequence[int] = ()
    """Nodes to replace by ones that read nothing and do nothing."""
    control_edges: Positions = ()
    """To add."""
    new_ops: Mapping[int, str] = field(default_factory=dict)
    """A node that gets another operator loses its attributes."""
    types: Mapping[int, ValueType | None] = field(default_factory=dict)
    """Types to declare; None forgets one."""
    order: Sequence[int] | None = None
    """All the nodes of some graphs, in a new order."""
    fusions: Sequence[Fusion] = ()
    offsets: Mapping[int, int] = field(default_factory=dict)
    """Of values in a memory plan, for a format that holds one."""
    sizes: Mapping[int, int] = field(default_factory=dict)
    """The bytes of those values, where the model does not state them yet."""


def fresh_name(name: str, taken: set[str]) -> str:
    names = (f"{name}_{number}" if number > 1 else name for number in count(1))
    taken.add(fresh := next(each for each in names if each not in taken))
    return fresh


def last_name(name: str, renamed: dict[str, str]) -> str:
    """Follow a chain of renamings to its end, and shorten it for the next call."""
    passed = []
    while name in renamed:
        passed.append(name)
        name = renamed[name]
    renamed.update(dict.fromkeys(passed, name))
    return name
