"""Inference functions: what they are given, what they return, and how users bring their own."""

from __future__ import annotations

import os
import runpy
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import one_line

if TYPE_CHECKING:  # every command imports this module, and most need no numpy
    from pyanalyzer.analyses.shapes.passes import InferencePass
    from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
    from pyanalyzer.core.model import Model

KINDS = ("shape", "range", "format", "verify", "slice")


class RunAgain(Exception):  # noqa: N818 - an outcome, not an error
    """A shape function raises this to be called once more, after every other node has had its turn."""


class Split(NamedTuple):
    """Says that a node can compute its outputs in parts along `axis`."""

    axis: int
    inputs: Mapping[int, int]
    """The axis along which each slot is cut. Other slots are needed whole."""
    window: tuple[int, int, int] | None = None
    """Size, stride and padding, if an output reads a window of the input."""
    factor: int | None = None
    """Set if the node scales the axis of its first input, and needs no other padding in a part.

    The window then counts each element of that input so many times.
    """


class NodeReader:
    """Reads the attributes of nodes. This one has only the facts, in which every attribute is text."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def attributes(self, node: int) -> Mapping[str, Any]:
        """Return the attributes of a node by name."""
        return {name: text for owner, name, text in self.model.rows("node_attribute") if owner == node}


@dataclass
class NodeView:
    """A node, as an inference function sees it."""

    reader: NodeReader = field(repr=False)
    id: int
    op: str
    inputs: Sequence[TensorInfo | None]
    """An empty optional slot is None."""
    output_count: int
    current_pass: InferencePass = field(repr=False)
    outputs: Sequence[TensorInfo] = ()
    """These are filled in for every kind of function but "shape"."""
    round: int = 0
    """How often RunAgain has been raised for this model."""

    @property
    def name(self) -> str:
        """The node's name, as results show it."""
        return self.reader.model.names("Node")[self.id]

    @cached_property
    def attributes(self) -> Mapping[str, Any]:
        """The node's attributes by name."""
        return self.reader.attributes(self.id)

    def input(self, slot: int) -> TensorInfo | None:
        """Return an input, or None if the slot is empty or lies beyond the last."""
        return self.inputs[slot] if slot < len(self.inputs) else None


Function = Callable[[NodeView], Any]


@dataclass(frozen=True)
class UserFunction:
    """A function that `infers` has marked for an operator or for one node."""

    function: Function
    kind: str
    op: str | None
    node: str | None

    def __call__(self, node: NodeView) -> Any:
        return self.function(node)


def infers(
    op: str | None = None, *, node: str | None = None, kind: str = "shape"
) -> Callable[[Function], UserFunction]:
    """Mark a function as the one for the operator `op`, or attach it to the node called `node`.

    Pass it, or its file, to `load(functions=...)` or `--functions`.
    """
    if not isinstance(op if node is None else node, str) or (op and node):
        raise InputError(
            'infers takes an operator or a node, as in @infers("vendor.Op") or @infers(node="n1")'
        )
    if kind not in KINDS:
        raise InputError(f"unknown kind {kind!r}; choose from {', '.join(KINDS)}")
    return lambda function: UserFunction(function, kind, op, node)


def collect_functions(sources: Iterable[object]) -> tuple[UserFunction, ...]:
    """Gather the marked functions. Each source is one, or is a module or a Python file that has some."""
    found: list[UserFunction] = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            namespace = _run_file(Path(source))
        else:
            namespace = getattr(source, "__dict__", {})
        marked = [each for each in (source, *namespace.values()) if isinstance(each, UserFunction)]
        if not marked:
            raise InputError(f"{source} has no function marked with @pyanalyzer.infers")
        found += marked
    # Several marks on one function wrap each other. The loop also visits those that it appends.
    for outer in found:
        if isinstance(outer.function, UserFunction) and outer.function not in found:
            found.append(outer.function)
    return tuple(found)


def _run_file(path: Path) -> dict[str, Any]:
    """Run a user's file and return its globals. An error names the last line of it that ran."""
    try:
        return runpy.run_path(str(path))
    except Exception as error:  # the user's code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}:{lines[-1]}" if lines else path
        raise InputError(f"cannot load {place}: {type(error).__name__}: {one_line(error)}") from error
