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

if TYPE_CHECKING:
    from pyanalyzer.analyses.shapes.passes import Pass
    from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
    from pyanalyzer.analyses.shapes.tensor_info import TensorInfo

KINDS = ("shape", "range", "format", "verify", "slice")


class RunAgain(Exception):  # noqa: N818 - an outcome, not an error
    """Raised by a shape function to be called once more, after every other node has had its turn."""


class Split(NamedTuple):
    """A node can compute its outputs in parts along `axis`."""

    axis: int
    inputs: Mapping[int, int]
    """The axis along which each slot is cut. Other slots are needed whole."""
    window: tuple[int, int, int] | None = None
    """Size, stride and padding, if an output reads a window of the input."""


@dataclass
class NodeView:
    """A node, as an inference function sees it. An empty optional slot is None."""

    library: ShapeFunctions = field(repr=False)
    id: int
    op: str
    inputs: Sequence[TensorInfo | None]
    output_count: int
    current_pass: Pass = field(repr=False)
    outputs: Sequence[TensorInfo] = ()
    """Filled in for every kind but shape."""
    round: int = 0
    """How often RunAgain has been raised for this model."""

    @property
    def name(self) -> str:
        return self.library.model.names("Node")[self.id]

    @cached_property
    def attributes(self) -> Mapping[str, Any]:
        return self.library.attributes(self.id)

    def input(self, slot: int) -> TensorInfo | None:
        return self.inputs[slot] if slot < len(self.inputs) else None


Function = Callable[[NodeView], Any]


@dataclass(frozen=True)
class UserFunction:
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
    """Each source is a marked function, or a module or Python file that has some."""
    found: list[UserFunction] = []
    for source in sources:
        names = (
            _run(Path(source)) if isinstance(source, str | os.PathLike) else getattr(source, "__dict__", {})
        )
        functions = [each for each in (source, *names.values()) if isinstance(each, UserFunction)]
        if not functions:
            raise InputError(f"{source} has no function marked with @pyanalyzer.infers")
        found += functions
    # A function that has several marks is a chain of them.
    for function in found:
        found += (
            [function.function]
            if isinstance(function.function, UserFunction) and function.function not in found
            else []
        )
    return tuple(found)


def _run(path: Path) -> dict[str, Any]:
    try:
        return runpy.run_path(str(path))
    except Exception as error:  # the user's code may raise anything
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"{path}:{lines[-1]}" if lines else path
        raise InputError(f"cannot load {place}: {type(error).__name__}: {one_line(error)}") from error
