"""The interface through which every format shows a model to the rest of the program."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Sized
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from pyanalyzer.core.edits import Edit, Tensor, ValueType
from pyanalyzer.core.rulebook import NAME_RELATIONS, NODE, VALUE
from pyanalyzer.core.runtime_arena import RuntimeArena
from pyanalyzer.datalog.syntax import Place, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import uncompressed_name
from pyanalyzer.util.messages import suggestion

T = TypeVar("T")

MOST_RANK = 64
"""The most axes that a tensor may have."""
MOST_DEPTH = 100
"""How deep subgraphs and function calls, counted together, may nest."""
_KIND_OF_ID_RELATION = {kind.lower(): kind for kind in NAME_RELATIONS}
_KIND_OF_NAME_RELATION = {relation: kind for kind, relation in NAME_RELATIONS.items()}


class BufferTable(NamedTuple):
    """The columns of a model that is only a list of buffers, each in use from `lower` to before `upper`."""

    lower: Sequence[int]
    upper: Sequence[int]
    size: Sequence[int]
    times: Sequence[int]
    """The distinct ends, in order. The rows of `buffer_life` hold positions in this list."""


class Model(ABC):
    """A model, seen as facts. It never changes: an edit returns another model.

    It has three kinds of things: nodes, values and graphs. The ids of each kind count up from 0, and
    those of nodes follow the order of the file.
    """

    format_name: str
    """The name of its format in the registry."""
    operators: str
    """The name of the operator tables that say what its operators do."""
    description: str
    """What messages call it, such as "a list of buffers"."""
    supported_edits: Collection[type[Edit]] = ()
    """The operations that `apply_edits` implements. `edited` refuses any other."""
    buffers: BufferTable | None = None
    """Set if the model is a list of buffers and has no graph."""
    is_saved_as_folder = False
    alignment = 64
    """The alignment, in bytes, that `check` requires of offsets."""
    block_alignment = 64
    """The alignment, in bytes, of offsets in a new plan."""
    plan_suffixes: Sequence[str] = ()
    """The suffixes of those files of its format that can hold offsets."""

    # --- What every format implements ---

    @abstractmethod
    def table(self, relation: str) -> Rows:
        """Return the rows of a given relation, other than those that list ids and names."""

    @abstractmethod
    def count(self, kind: str) -> int:
        """Count the nodes, the values or the graphs."""

    @abstractmethod
    def names(self, kind: str) -> Sequence[str]:
        """List the unique name of each node, value or graph, by id."""

    @abstractmethod
    def apply_edits(self, edits: Sequence[Edit]) -> Model:
        """Return a copy with the edits applied. Only `edited` calls this, and only with supported ones."""

    @abstractmethod
    def save(self, path: Path) -> list[str]:
        """Write the model in its own format, and return notes for the user."""

    # --- What a format may override ---

    def edit_refusal(self, kind: type[Edit]) -> str:
        """Word the error for an operation that the format does not support."""
        return f"cannot {kind.action} in {self.description}"

    def refuse_name(self, path: Path, foreign_suffixes: Collection[str]) -> None:
        """Raise InputError if a file of this name could not be read back as this model.

        `foreign_suffixes` are the suffixes of the other formats.
        """
        if uncompressed_name(path).suffix.lower() in foreign_suffixes:
            raise InputError(f"cannot save {self.description} as {path}, since that names another format")

    def dim_names(self) -> Sequence[str]:
        """List the named dims of the model's inputs."""
        inputs = {value for (value,) in self.table("model_input")}
        names: list[str] = []
        for value, text in self.table("value_shape"):
            if value in inputs:
                names += (dim for dim in ValueType.parse("", text).shape or () if isinstance(dim, str))
        return list(dict.fromkeys(names))

    def lacking_types(self, values: Sequence[int]) -> list[int]:
        """List those of `values` whose types must be inferred before they can be outputs."""
        return []

    def tensor(self, value: int) -> Tensor | None:
        """Return what is stored for an initializer or a constant, or None for any other value."""
        return None

    def with_opset(self, version: int, types: Mapping[int, ValueType]) -> Model:
        """Convert the model to a newer version of its operator set, given the types of its values."""
        raise InputError(f"{self.description} has no opset to convert")

    def with_functions_inlined(self) -> Model:
        """Return the model with the body of each function in place of its calls."""
        raise InputError(f"cannot inline the functions of {self.description}")

    def in_memory(self, library: str) -> Any:
        """Return the model as an object of the library that its format comes from."""
        raise InputError(f"this is {self.description}, not a model of {library}")

    def data_files(self) -> list[Path]:
        """List the files, other than its own, that the model needs."""
        return []

    def runtime_arena(
        self, offsets: Mapping[int, int], order: Sequence[int] | None = None
    ) -> RuntimeArena | None:
        """Say how the runtime lays out its arena, or return None if it has no planner of its own.

        It is given `offsets`, which may be none, and `order` for the main graph if that is not the model's.
        """
        return None

    def lifted(self, name: str) -> tuple[Model, str]:
        """Make a value of a subgraph visible in the main graph. Returns the new model and its name there."""
        raise InputError(f"{name} lies inside a subgraph, so it cannot become an output of the model")

    # --- What is the same for all formats ---

    def edited(self, edits: Iterable[Edit]) -> Model:
        """Return a copy with all the edits applied together. Raises InputError if one is not supported."""
        effective = [edit for edit in edits if not edit.is_empty]
        for kind in dict.fromkeys(map(type, effective)):
            self.require_edit(kind)
        return self.apply_edits(effective)

    def require_edit(self, kind: type[Edit]) -> None:
        """Raise InputError unless the model supports this operation."""
        if kind not in self.supported_edits:
            raise InputError(self.edit_refusal(kind))

    def rows(self, relation: str) -> Rows:
        """Return the rows of any relation that a model gives."""
        if relation in _KIND_OF_ID_RELATION:
            return list(zip(range(self.count(_KIND_OF_ID_RELATION[relation]))))
        if relation in _KIND_OF_NAME_RELATION:
            return list(enumerate(self.names(_KIND_OF_NAME_RELATION[relation])))
        return self.table(relation)

    def id_of(self, kind: str, name: str) -> int:
        """Find a node, value or graph by name. Raises InputError unless exactly one fits.

        A name inside a subgraph may leave out its scopes, and the name of a value also finds its producer.
        """
        names = self.names(kind)
        if kind not in self._ids_by_name:
            self._ids_by_name[kind] = {each: id for id, each in enumerate(names)}
        if name in self._ids_by_name[kind]:
            return self._ids_by_name[kind][name]
        found = [id for id, each in enumerate(names) if each.endswith(f"/{name}") and self.is_inner(kind, id)]
        if not found and kind == NODE:
            value_names = self.names(VALUE)
            found = [node for node, _, value in self.table("node_output") if value_names[value] == name]
        if len(found) > 1:
            examples = ", ".join(repr(names[id]) for id in found[:3])
            raise InputError(
                f"{len(found)} {kind.lower()}s are called {name!r}; choose one, such as {examples}"
            )
        if not found:
            raise InputError(f"the model has no {kind.lower()} called {name!r}{suggestion(name, names)}")
        return found[0]

    def id_at(self, kind: str, name: str, place: Place) -> int:
        """Do as `id_of` for a name that stands in a file, so that an error shows its place."""
        try:
            return self.id_of(kind, name)
        except InputError as error:
            raise place.error(str(error)) from None

    def is_inner(self, kind: str, id: int) -> bool:
        """Say whether a node or value lies outside the main graph. Every graph that has an id does."""
        return kind not in self._inner_ids or id in self._inner_ids[kind]

    @cached_property
    def _ids_by_name(self) -> dict[str, dict[str, int]]:
        return {}

    @cached_property
    def _inner_ids(self) -> dict[str, set[int]]:
        nodes = {node for node, _ in self.table("node_scope")}
        values = {value for value, _ in self.table("value_scope")}
        if nodes:
            values.update(value for node, _, value in self.table("node_output") if node in nodes)
        return {NODE: nodes, VALUE: values}


def once_per_model(compute: Callable[[Model], T]) -> Callable[[Model], T]:
    """Make a function keep its result for as long as the model lives. Callers must not change that result."""
    results: WeakKeyDictionary[Model, T] = WeakKeyDictionary()

    @wraps(compute)
    def kept(model: Model) -> T:
        if model not in results:
            results[model] = compute(model)
        return results[model]

    return kept


def data_file(source: Path, location: str) -> Path:
    """Find the data file that the model at `source` names. Refuses a place outside the model's folder."""
    path = source.parent / location
    # A model in a download cache is a link, and its data is another link to the same store.
    allowed_folders = source.parent.resolve(), source.resolve().parent
    try:
        is_inside = any(map(path.resolve().is_relative_to, allowed_folders))
    except (OSError, RuntimeError, ValueError):  # a loop of links, or a name that no file can have
        is_inside = False
    if not is_inside:
        raise InputError(f"the external data file {location!r} is outside the folder of {source}")
    return path


def check_rank(dims: Sized) -> None:
    """Refuse a shape with too many axes. Multiplying very many dims would take minutes."""
    if len(dims) > MOST_RANK:
        raise InputError(f"a tensor has {len(dims):,} axes, and the most is {MOST_RANK}")


def check_depth(depth: int, what: str = "its graphs") -> None:
    """Refuse graphs that are nested too deep to be walked by recursion."""
    if depth > MOST_DEPTH:
        raise InputError(f"{what} are nested more than {MOST_DEPTH} deep")


def made_unique(names: Sequence[str]) -> list[str]:
    """Make names distinct. The first holder of a name keeps it, and later ones get `#2`, `#3` and so on."""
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
