"""The operations that change a model. Analyses make them, and `Model.edited` applies them.

The edits of one call are applied together, so every id in them is an id of the model before that call.
An edit inside one call of a function changes the function itself, and so all of its calls.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, TypeVar

Positions = Sequence[tuple[int, int]]
"""Pairs of a node or a graph, and a position among its inputs or outputs."""


class ValueType(NamedTuple):
    """The type of a value: a tensor's element type and shape, and what the tensor is wrapped in."""

    containers: tuple[str, ...]
    """From the outside in, such as ("optional", "sequence"). A plain tensor has none."""
    dtype: str
    shape: Sequence[int | str | None] | None
    """Each dim is a size, a name, or None if it is unknown. The shape is None if the rank is unknown."""

    @classmethod
    def parse(cls, dtype: str, shape: str | None) -> ValueType:
        """Read a type from the texts that `value_dtype` and `value_shape` hold."""
        *containers, element = dtype.rstrip(">").split("<")
        dims = None
        if shape is not None:
            texts = map(str.strip, shape.removeprefix("[").removesuffix("]").split(","))
            dims = tuple(_parse_dim(text) for text in texts if text)
        return cls(tuple(containers), element.strip("?"), dims)

    def texts(self) -> tuple[str, str | None]:
        """Return the texts for `value_dtype` and `value_shape`. This is the inverse of `parse`."""
        dtype = self.dtype or "?"
        for container in reversed(self.containers):
            dtype = f"{container}<{dtype}>"
        if self.shape is None:
            return dtype, None
        return dtype, ",".join("?" if dim is None else str(dim) for dim in self.shape)


def _parse_dim(text: str) -> int | str | None:
    if text.isdecimal():
        return int(text)
    if re.fullmatch(r"\?|-\d+", text):
        return None
    return text


class Tensor(NamedTuple):
    """A stored tensor whose bytes are read on demand."""

    dtype: str
    shape: tuple[int, ...]
    """In a pattern, a dim of -1 matches any size."""
    read: Callable[[], bytes | None]
    """Returns its bytes, or None if they are not available."""


# --- The parts that new nodes are described with ---


class NewValue:
    """A value that a new node produces. Edits refer to it by sharing this object.

    The format gives it an unused name, made of `label` and the name of the existing value `named_after`.
    """

    def __init__(
        self,
        label: str,
        named_after: int | None = None,
        *,
        like: int | None = None,
        shape: Sequence[int] | None = None,
    ) -> None:
        self.label, self.named_after = label, named_after
        self.like, self.shape = like, shape
        """Where every value must be typed: one whose type and quantisation it has, and its own shape."""


ValueRef = int | NewValue
"""An existing value by its id, or a new one."""


class VariableBinding(NamedTuple):
    """What a variable of a pattern stands for in one match."""

    text: str
    node: int | None = None
    """The matched node whose attribute gave the text. It is None if a constant or a condition gave it."""
    attribute: str = ""


class NodeTemplate(NamedTuple):
    """A node of a replacement as its format stores it. Its attributes may be variables."""

    native: Any
    pattern: str
    """The name of the pattern, for messages."""
    bindings: Mapping[str, VariableBinding]


class NewNode(NamedTuple):
    """A node to create. None among its inputs or outputs is an empty slot or port."""

    op: str
    inputs: Sequence[ValueRef | None]
    outputs: Sequence[ValueRef | None]
    """An existing value here keeps its name and its readers. Its old producer must be removed."""
    attributes: Mapping[str, Any] = MappingProxyType({})
    """Each is a number, a string, a list of those, or a `Tensor`."""
    template: NodeTemplate | None = None
    """The node to copy, in place of building one from `op` and `attributes`."""
    like: int | None = None
    """A node of the model whose attributes it has, apart from those in `attributes`."""


# --- The operations ---


class Edit:
    """One operation on a model."""

    action: ClassVar[str]
    """What it does, in words that can follow "cannot"."""

    @property
    def is_empty(self) -> bool:
        """Whether it names nothing to change."""
        return False


class BulkEdit(Edit):
    """An operation on lists of things, since an object for each of 100,000 dead nodes would be slow."""

    @property
    def is_empty(self) -> bool:
        return not any(vars(self).values())


@dataclass(frozen=True, eq=False)
class RemoveNodes(BulkEdit):
    """Remove nodes, with the subgraphs that they own."""

    action = "remove a node"
    nodes: Sequence[int]


@dataclass(frozen=True, eq=False)
class RemoveInitializers(BulkEdit):
    """Remove stored tensors."""

    action = "remove an initializer"
    values: Sequence[int]


@dataclass(frozen=True, eq=False)
class RemoveInputs(BulkEdit):
    """Remove inputs of the model."""

    action = "remove an input"
    values: Sequence[int]


@dataclass(frozen=True, eq=False)
class AddInputs(BulkEdit):
    """Make values inputs of the model, with these types, after the inputs that it has.

    Each keeps its readers, and loses its stored content or its port. Its producer stays unless another edit
    removes it. A value in a function changes only its own call, and needs a call of `edited` to itself.
    """

    action = "make a value an input"
    types: Mapping[int, ValueType]


@dataclass(frozen=True, eq=False)
class RemoveFunctions(BulkEdit):
    """Remove the definitions of functions, by name."""

    action = "remove a function"
    functions: Sequence[str]


@dataclass(frozen=True, eq=False)
class NarrowSignatures(BulkEdit):
    """Remove parameters and results of subgraphs and functions, with their owners' slots and ports."""

    action = "change the signature of a subgraph"
    parameters: Positions = ()
    results: Positions = ()
    slots: Positions = ()
    ports: Positions = ()


@dataclass(frozen=True, eq=False)
class StubNodes(BulkEdit):
    """Turn nodes into ones that read nothing and do nothing, but keep their ports."""

    action = "replace a node by a NoOp"
    nodes: Sequence[int]


@dataclass(frozen=True, eq=False)
class AddControlEdges(BulkEdit):
    """Make the second node of each pair wait for the first."""

    action = "add a control edge"
    edges: Sequence[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class AddNode(Edit):
    """Add a node to the graph of the node `anchor`, just after or just before it.

    The anchor may be removed at the same time. Nodes that are added at one place keep their order.
    """

    action = "add a node"
    node: NewNode
    anchor: int
    is_before: bool = False


@dataclass(frozen=True, eq=False)
class ReplaceNodes(Edit):
    """Remove some nodes of one graph, and put new ones where the last of them stood.

    The new nodes inherit the name and stream of `root`, and the metadata and control edges of all.
    """

    action = "replace nodes"
    nodes: Sequence[int]
    root: int
    new_nodes: Sequence[NewNode]
    awaits: Sequence[int] = ()
    """The nodes that every new node must wait for."""


@dataclass(frozen=True, eq=False)
class OutlineNodes(Edit):
    """Move some nodes of one graph into a new function, and call it where the last of them stood."""

    action = "outline nodes as a function"
    nodes: Sequence[int]
    """In an order in which they can run."""
    root: int
    """The node whose name the call gets."""
    outputs: Sequence[int]
    function_name: str


@dataclass(frozen=True, eq=False)
class ReplaceUses(Edit):
    """Make every node that reads `old` read `new`, in nested subgraphs too.

    Where a graph returns `old` by name, it goes on doing so, and `old` still needs a producer. An input
    that another edit sets to `old` is changed only if `old` loses its producer, so that a new node can
    stand between `old` and its readers.
    """

    action = "replace the uses of a value"
    old: int
    new: ValueRef


@dataclass(frozen=True, eq=False)
class SetInput(Edit):
    """Make one slot of a node read another value. None empties the slot."""

    action = "change an input of a node"
    node: int
    slot: int
    value: ValueRef | None


@dataclass(frozen=True, eq=False)
class SetOutput(Edit):
    """Make one port of a node give another value. An existing value must lose its old producer."""

    action = "change an output of a node"
    node: int
    port: int
    value: ValueRef


@dataclass(frozen=True, eq=False)
class SetAttribute(Edit):
    """Give a node an attribute, as `NewNode` holds them. None removes it."""

    action = "change an attribute of a node"
    node: int
    name: str
    value: Any


@dataclass(frozen=True, eq=False)
class StoreConstant(Edit):
    """Store a tensor in the graph of the node `anchor`, so that it and later nodes can read it.

    If `value` exists, it keeps its name and its readers, and its old producer must be removed.
    """

    action = "store a constant"
    value: ValueRef
    tensor: Tensor
    anchor: int


@dataclass(frozen=True, eq=False)
class LiftConstants(BulkEdit):
    """Turn the nodes that hold these constants into initializers."""

    action = "turn a constant node into an initializer"
    values: Sequence[int]


@dataclass(frozen=True, eq=False)
class InlineBranch(Edit):
    """Put the contents of the branch `graph` in the place of its owner, `node`."""

    action = "inline a branch"
    node: int
    graph: int


@dataclass(frozen=True, eq=False)
class SetOperator(Edit):
    """Give a node another operator. It loses the attributes of the old one."""

    action = "change the operator of a node"
    node: int
    op: str


@dataclass(frozen=True, eq=False)
class SetOutputs(Edit):
    """Make these values the outputs of the model, in this order."""

    action = "change the outputs"
    values: Sequence[int]


@dataclass(frozen=True, eq=False)
class SetTypes(BulkEdit):
    """Declare the types of values. None removes a declaration."""

    action = "declare a type"
    types: Mapping[int, ValueType | None]


@dataclass(frozen=True, eq=False)
class SetOrder(BulkEdit):
    """Put nodes in a new order. If it lists one node of a graph, it lists all of that graph's."""

    action = "reorder the nodes"
    nodes: Sequence[int]


@dataclass(frozen=True, eq=False)
class SetOffsets(BulkEdit):
    """Store a memory plan in the model."""

    action = "store a memory plan"
    offsets: Mapping[int, int]
    sizes: Mapping[int, int]
    """The bytes of the planned values, for those whose size the model does not state yet."""
    in_place_kernels: Sequence[str] = ()
    """The kernels that the user declared to run in place, which a later check must know of."""


# --- Help for the formats that apply them ---

E = TypeVar("E", bound=Edit)
T = TypeVar("T")


def of_kind(edits: Iterable[Edit], kind: type[E]) -> list[E]:
    """Pick the edits of one class."""
    return [edit for edit in edits if isinstance(edit, kind)]


def final_substitute(value: T, substitutes: dict[T, T]) -> T:
    """Follow a chain of `ReplaceUses` from `value` to its end, and shorten the chain for the next call."""
    passed = []
    while value in substitutes:
        passed.append(value)
        if len(passed) > len(substitutes):
            raise ValueError("the edits replace the uses of a value by that value itself")
        value = substitutes[value]
    substitutes.update(dict.fromkeys(passed, value))
    return value
