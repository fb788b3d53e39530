"""Changes to a model, in terms of its facts. Passes make them and formats apply them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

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
    """All the nodes of the main graph, in a new order."""
    offsets: Mapping[int, int] = field(default_factory=dict)
    """Of values in a memory plan, for a format that holds one."""
    sizes: Mapping[int, int] = field(default_factory=dict)
    """The bytes of those values, where the model does not state them yet."""
