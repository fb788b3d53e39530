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
    """One that is not a plain number. `formula` is a symbol's name, or as `sympy.srepr` spells it."""

    formula: str
    example: int | None


class TensorLayout(NamedTuple):
    """A number is a tensor with no axes. A sparse tensor has no `strides`."""

    dtype: str
    sizes: Sequence[int | Size] = ()
    strides: Sequence[int | Size] | None = ()

    @property
    def shape(self) -> tuple[int | str, ...]:
        return tuple(size.formula if isinstance(size, Size) else size for size in self.sizes)

    @property
    def elements(self) -> tuple[int, list[str]]:
        """Equal for two layouts only if they have as many elements at every size."""
        shape = self.shape
        return prod(x for x in shape if isinstance(x, int)), sorted(x for x in shape if isinstance(x, str))

    @property
    def span(self) -> int:
        """The elements from its first to its last, with the gaps. It is 0 if a symbol has a say."""
        axes: list[Any] = list(zip(self.sizes, self.strides or (), strict=False))
        is_fixed = all(isinstance(size, int) and isinstance(step, int) and size for size, step in axes)
        return 1 + sum((size - 1) * step for size, step in axes) if is_fixed else 0

    @property
    def is_contiguous(self) -> bool:
        """The example tells, since export gives a symbol no example of 0 or 1."""
        if self.strides is None:
            return False
        step: int | None = 1
        for size, stride in zip(*(map(_example, x[::-1]) for x in (self.sizes, self.strides)), strict=True):
            if size != 1 and (step is None or stride != step):
                return False
            step = None if size is None or step is None else step * size
        return True


def _example(size: int | Size) -> int | None:
    return size.example if isinstance(size, Size) else size


@dataclass(eq=False, slots=True)
class TorchCall:
    """An argument is a Ref, a Body, a literal, or a list of those."""

    name: str
    op: str
    positional: Sequence[Any]
    named: Mapping[str, Any]
    outputs: Sequence[str | None]
    source: Any
    """What its writer needs."""


@dataclass(eq=False)
class TorchBody:
    """One graph. A parameter or a result that is a literal is None."""

    name: str
    parameters: Sequence[str | None]
    calls: Sequence[TorchCall]
    results: Sequence[str | None]
    layout: Callable[[str], TensorLayout | None]
    source: Any
    weights: Sequence[str] = ()
    """Those that it does not get as parameters."""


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
    storages: dict[str, Storage] = field(default_factory=dict)
    """Weights with the same one are tied."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Of the symbols."""


@dataclass(frozen=True)
class Revision:
    """Edits, in terms of calls and names."""

    calls: Collection[TorchCall]
    weights: Collection[tuple[TorchBody, str]]
    parameters: Mapping[TorchBody, Collection[int]]
    ports: Mapping[TorchCall, Collection[int]]
    turns: Mapping[TorchCall, int]
    outputs: Sequence[str] | None

    def calls_of(self, body: TorchBody) -> list[TorchCall]:
        calls = [call for call in body.calls if call not in self.calls]
        return sorted(calls, key=lambda call: self.turns.get(call, 0)) if self.turns else calls

    def dropped_parameters(self, body: TorchBody) -> set[int]:
        weights = (i for i, name in enumerate(body.parameters) if (body, name) in self.weights)
        return {*self.parameters.get(body, ()), *weights}


class TorchProgram(ABC):
    description: str
    main: TorchBody
    signature: Signature

    @abstractmethod
    def revised(self, revision: Revision) -> TorchProgram: ...

    @abstractmethod
    def save(self, path: Path) -> None: ...

    @abstractmethod
    def in_memory(self) -> Any:
        """As an object of torch."""


def leaves(argument: Any) -> Iterator[Any]:
    if isinstance(argument, list):
        for each in argument:
            yield from leaves(each)
    else:
        yield argument


def without(items: Iterable[T], positions: Collection[int]) -> list[T]:
    return [item for position, item in enumerate(items) if position not in positions]
