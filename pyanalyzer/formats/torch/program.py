"""A torch program as plain data, whether it was read from memory or from a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Ref(str):
    """The name of a value, where it stands as an argument or a result."""


class Size(NamedTuple):
    """A size that is not a plain number."""

    formula: str
    """The name of a symbol, or an expression as `sympy.srepr` writes it."""
    example: int | None
    """Its value for the inputs that the program was traced with."""


class ElementCount(NamedTuple):
    """The number of elements of a tensor, as a product. Equal counts are equal at every size."""

    factor: int
    formulas: list[str]
    """The symbolic factors, sorted."""


class TensorLayout(NamedTuple):
    """The type, sizes and strides of a value. A number is a tensor with no axes."""

    dtype: str
    sizes: Sequence[int | Size] = ()
    strides: Sequence[int | Size] | None = ()
    """None for a sparse tensor."""

    @property
    def shape(self) -> tuple[int | str, ...]:
        """The sizes, with its formula for each symbolic one."""
        return tuple(size.formula if isinstance(size, Size) else size for size in self.sizes)

    @property
    def element_count(self) -> ElementCount:
        """The product of the sizes."""
        factor = prod(size for size in self.sizes if isinstance(size, int))
        return ElementCount(factor, sorted(size.formula for size in self.sizes if isinstance(size, Size)))

    @property
    def span(self) -> int:
        """The number of elements from the first to the last, with the gaps; 0 if that is symbolic."""
        span = 1
        for size, stride in zip(self.sizes, self.strides or (), strict=False):
            if isinstance(size, Size) or isinstance(stride, Size) or size == 0:
                return 0
            span += (size - 1) * stride
        return span

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements lie in row-major order with no gaps.

        The example sizes settle this, since export gives no symbol an example of 0 or 1.
        """
        if self.strides is None:
            return False
        sizes = map(_example, reversed(self.sizes))
        strides = map(_example, reversed(self.strides))
        expected: int | None = 1
        for size, stride in zip(sizes, strides, strict=True):
            if size != 1 and (expected is None or stride != expected):
                return False
            expected = None if size is None or expected is None else expected * size
        return True


def _example(size: int | Size) -> int | None:
    return size.example if isinstance(size, Size) else size


@dataclass(eq=False, slots=True)
class TorchCall:
    """One call of an operator. An argument is a Ref, a TorchBody, a literal, or a list of those."""

    name: str
    op: str
    positional: Sequence[Any]
    named: Mapping[str, Any]
    outputs: Sequence[str | None]
    source: Any
    """The fx node or the JSON that it was read from, which an edited copy is built from."""


@dataclass(eq=False)
class TorchBody:
    """One graph. Parameters and results go by the names of their values, and a literal is None."""

    name: str
    parameters: Sequence[str | None]
    calls: Sequence[TorchCall]
    results: Sequence[str | None]
    layout: Callable[[str], TensorLayout | None]
    """Looks up a value of this graph by name. Gives None if there is no metadata."""
    source: Any
    """The fx graph or the JSON that it was read from."""
    weights: Sequence[str] = ()
    """The weights that it reads from its module, and does not get as parameters."""


class Storage(NamedTuple):
    """The memory, or the entry of a file, that holds one or more weights."""

    key: Hashable
    bytes: int


@dataclass
class Signature:
    """What the values of the main graph are to a caller."""

    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    weights: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)
    """Buffers, their new contents, and whatever else the signature names."""
    updated: list[str] = field(default_factory=list)
    """The inputs and weights whose new contents the program returns, for the runtime to write back."""
    new_contents: dict[str, str] = field(default_factory=dict)
    """The result that is written back to each of those."""
    weight_paths: dict[str, str] = field(default_factory=dict)
    """The path of each weight in the module."""
    storages: dict[str, Storage] = field(default_factory=dict)
    """The storage of each weight. Weights that share one are tied."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The least and the greatest value of each symbol."""


@dataclass(frozen=True)
class Revision:
    """Edits to a program, in terms of its calls and names instead of ids."""

    calls: Collection[TorchCall]
    """The calls to remove."""
    weights: Collection[tuple[TorchBody, str]]
    """The weights to remove, each with the body that defines it."""
    parameters: Mapping[TorchBody, Collection[int]]
    """The positions of the parameters to remove from each subgraph."""
    ports: Mapping[TorchCall, Collection[int]]
    """The outputs to remove from each call that has subgraphs."""
    turns: Mapping[TorchCall, int]
    """The position of each call in a new order. It is empty if the order stays."""
    outputs: Sequence[str] | None
    """The values that the caller is to get, or None if those stay."""
    inputs: Sequence[str] = ()
    """The values of the main graph that the caller is to give, after the inputs that stay."""

    def calls_of(self, body: TorchBody) -> list[TorchCall]:
        """List the calls of a body that stay, in their new order."""
        calls = [call for call in body.calls if call not in self.calls]
        if self.turns:
            calls.sort(key=lambda call: self.turns.get(call, 0))
        return calls

    def outputs_of(self, call: TorchCall) -> list[str | None]:
        """List the outputs of a call that stay."""
        return without(call.outputs, self.ports.get(call, ()))

    def dropped_parameters(self, body: TorchBody) -> set[int]:
        """Return the positions of the parameters that a body loses, those of removed weights included."""
        weights = (i for i, name in enumerate(body.parameters) if (body, name) in self.weights)
        return {*self.parameters.get(body, ()), *weights}


class TorchProgram(ABC):
    """A main graph with its signature. There is a subclass for each form in which torch holds a program."""

    description: str
    main: TorchBody
    signature: Signature

    @abstractmethod
    def revised(self, revision: Revision) -> TorchProgram:
        """Return an edited copy, in the same form."""

    @abstractmethod
    def save(self, path: Path) -> None:
        """Write the program as a .pt2 file, or raise InputError if its form cannot be saved."""

    @abstractmethod
    def in_memory(self) -> Any:
        """Return the program as an object of torch, or raise InputError if that would be unsafe."""


def leaves(argument: Any) -> Iterator[Any]:
    """Yield the items of nested lists, or the argument itself if it is not a list."""
    if isinstance(argument, list):
        for each in argument:
            yield from leaves(each)
    else:
        yield argument


def value_names(argument: Any) -> list[str | None]:
    """List the names of the values in nested lists, with None for each literal."""
    return [item if isinstance(item, Ref) else None for item in leaves(argument)]


def without(items: Iterable[T], positions: Collection[int]) -> list[T]:
    """List the items that are not at these positions."""
    return [item for position, item in enumerate(items) if position not in positions]
