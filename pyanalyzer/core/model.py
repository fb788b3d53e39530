"""What every format gives to the rest of the program."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pyanalyzer.core.edits import Edits, ValueType
from pyanalyzer.core.rulebook import NAME_RELATIONS, NODE, VALUE
from pyanalyzer.datalog.syntax import Place, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import suggestion

MOST_RANK = 64
MOST_DEPTH = 100
"""Of subgraphs and calls together."""
_ID_RELATIONS = {kind.lower(): kind for kind in NAME_RELATIONS}
_NAMED_KINDS = {relation: kind for kind, relation in NAME_RELATIONS.items()}


class Tensor(NamedTuple):
    """In a pattern, a dim of -1 matches any."""

    dtype: str
    shape: tuple[int, ...]
    read: Callable[[], bytes | None]
    """Gives its bytes, unless they are absent."""


class BufferTable(NamedTuple):
    """The columns of a model that is only a list of buffers, each in use from `lower` to before `upper`."""

    lower: Sequence[int]
    upper: Sequence[int]
    size: Sequence[int]
    times: Sequence[int]
    """The distinct ends, in order. The rows of `buffer_life` hold positions in this list."""


class Model(ABC):
    """A model as facts. It never changes; ids of each kind count up from 0, nodes in file order."""

    format_name: str
    """The name of its format in the registry."""
    operators: str
    """The folder in facts/ that says what its operators do."""
    description: str
    buffers: BufferTable | None = None
    is_saved_as_folder = False
    alignment = 64
    """Of the offsets in a memory plan."""
    block_alignment = 64
    """Of those in a plan that we make."""
    plan_suffixes: Sequence[str] = ()
    """Of the files of its format that can hold offsets."""

    @abstractmethod
    def table(self, relation: str) -> Rows:
        """The rows of a relation of the schema, other than those that list ids and names."""

    @abstractmethod
    def count(self, kind: str) -> int: ...

    @abstractmethod
    def names(self, kind: str) -> Sequence[str]:
        """The unique name of each id."""

    @abstractmethod
    def edited(self, edits: Edits) -> Model: ...

    @abstractmethod
    def refuse_name(self, path: Path) -> None:
        """A model keeps its format, so a name that says another would give a file that cannot be read."""

    @abstractmethod
    def save(self, path: Path) -> list[str]:
        """Write the model in its own format. Returns what the user should be told."""

    def dim_names(self) -> Sequence[str]:
        """Those of its inputs."""
        inputs = {value for (value,) in self.table("model_input")}
        shapes = (
            ValueType.parse("", text).shape for value, text in self.table("value_shape") if value in inputs
        )
        return list(dict.fromkeys(dim for shape in shapes for dim in shape or () if isinstance(dim, str)))

    def lacking_types(self, values: Sequence[int]) -> list[int]:
        """Those of `values` whose types must be inferred before they can be outputs."""
        return []

    def tensor(self, value: int) -> Tensor | None:
        """What is stored for an initializer or a constant."""
        return None

    def with_opset(self, version: int, types: Mapping[int, ValueType]) -> Model:
        raise InputError(f"{self.description} has no opset to convert")

    def in_memory(self, library: str) -> Any:
        """As an object of "ONNX" or "torch"."""
        raise InputError(f"this is {self.description}, not a model of {library}")

    def data_files(self) -> list[Path]:
        """The files, other than its own, that the model needs."""
        return []

    def lifted(self, name: str) -> tuple[Model, str]:
        """A model in which this value of a subgraph is a value of the main graph, and its name there."""
        raise InputError(f"{name} lies inside a subgraph, so it cannot become an output of the model")

    def rows(self, relation: str) -> Rows:
        if relation in _ID_RELATIONS:
            return list(zip(range(self.count(_ID_RELATIONS[relation]))))
        if relation in _NAMED_KINDS:
            return list(enumerate(self.names(_NAMED_KINDS[relation])))
        return self.table(relation)

    def id_of(self, kind: str, name: str) -> int:
        """An inner name may leave out its scopes where that is clear; a value's name finds its producer."""
        if kind not in self._ids:
            self._ids[kind] = {name: id for id, name in enumerate(self.names(kind))}
        if name in self._ids[kind]:
            return self._ids[kind][name]
        names = self.names(kind)
        found = [id for id, each in enumerate(names) if each.endswith(f"/{name}") and self.is_inner(kind, id)]
        if not found and kind == NODE:
            values = self.names(VALUE)
            found = [node for node, _, value in self.table("node_output") if values[value] == name]
        if len(found) > 1:
            examples = ", ".join(repr(names[id]) for id in found[:3])
            raise InputError(
                f"{len(found)} {kind.lower()}s are called {name!r}; choose one, such as {examples}"
            )
        if not found:
            raise InputError(f"the model has no {kind.lower()} called {name!r}{suggestion(name, names)}")
        return found[0]

    def id_at(self, kind: str, name: str, place: Place) -> int:
        """For a name that stands in a file."""
        try:
            return self.id_of(kind, name)
        except InputError as error:
            raise place.error(str(error)) from None

    def is_inner(self, kind: str, id: int) -> bool:
        return kind not in self._inner or id in self._inner[kind]

    @cached_property
    def _ids(self) -> dict[str, dict[str, int]]:
        return {}

    @cached_property
    def _inner(self) -> dict[str, set[int]]:
        nodes = {node for node, _ in self.table("node_scope")}
        values = {value for value, _ in self.table("value_scope")}
        values.update(
            value for node, _, value in (self.table("node_output") if nodes else ()) if node in nodes
        )
        return {NODE: nodes, VALUE: values}


def data_file(source: Path, location: str) -> Path:
    """Where a model at `source` keeps this data. Refuses a place outside the model's folder."""
    path = source.parent / location
    # A model in a download cache is a link, and its data is another link to the same store.
    homes = source.parent.resolve(), source.resolve().parent
    try:
        is_inside = any(map(path.resolve().is_relative_to, homes))
    except (OSError, RuntimeError, ValueError):  # a loop of links, or what no file can be called
        is_inside = False
    if not is_inside:
        raise InputError(f"the external data file {location!r} is outside the folder of {source}")
    return path


def check_rank(dims: Sized) -> None:
    """Before they are multiplied, which takes minutes for very many."""
    if len(dims) > MOST_RANK:
        raise InputError(f"a tensor has {len(dims):,} axes, and the most is {MOST_RANK}")


def check_depth(depth: int, what: str = "its graphs") -> None:
    if depth > MOST_DEPTH:
        raise InputError(f"{what} are nested more than {MOST_DEPTH} deep")


def made_unique(names: Sequence[str]) -> list[str]:
    """The first holder of a name keeps it; later ones get `#2`, `#3` and so on."""
    taken = set(names)
    if len(taken) == len(names):
        return list(names)
    last_number: dict[str, int] = {}
    result = []
    for name in names:
        unique = name
        while name in last_number and unique in taken:
            last_number[name] += 1
            unique = f"{name}#{last_number[name]}"
        last_number.setdefault(name, 1)
        taken.add(unique)
        result.append(unique)
    return result
