"""Changes to a model, in terms of its facts. Passes make them and formats apply them."""

from collections.abc import Sequence
from dataclasses import dataclass

Positions = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Edits:
    """What goes, by id. An edit inside one call of a function changes the function itself."""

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
