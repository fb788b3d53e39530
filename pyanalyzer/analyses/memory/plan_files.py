"""Reads memory plans from JSON and CSV files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pyanalyzer.core.csv_files import read_sheet, whole_number
from pyanalyzer.datalog.syntax import Place
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import read_json, uncompressed_name

FORMAT = 1
MAIN = "main"
"""The memory space of the arena."""
OUTSIDE_KEYS = ("inputs", "weights", "constants")
"""The keys that "outside" always has, in the order in which they are shown."""
_KEYS = (
    "format",
    "tensors",
    "order",
    "arena_bytes",
    "alignment",
    "views",
    "in_place",
    "in_place_kernels",
    "spaces",
    "lower_bound_bytes",
    "optimal",
    "outside",
    "peak",
    "all_inside",
    "runtime",
    "shared",
    # `plan --json` prints these two beside the plan.
    "capacity",
    "largest",
)
_BUFFER_LIST_COLUMNS = ("lower", "upper", "alignment")


class PlanEntry(NamedTuple):
    """One tensor of a plan file, with the place in the file that states it."""

    place: Place
    name: str
    offset: int
    bytes: int | None
    """None leaves the size to inference."""
    space: str = MAIN


class SharedPair(NamedTuple):
    """A claim that the tensor `name` is a view of `base`, or is written over it."""

    place: Place
    base: str
    name: str


class SharedBuffer(NamedTuple):
    """A claim that the output `name` lies in the memory of `input`. What it does not state is None."""

    place: Place
    name: str
    input: str
    bytes: int | None
    how: str | None


@dataclass(frozen=True)
class PlanFile:
    """What a plan file states. Its names have not been looked up in a model yet."""

    source: str
    """What messages call the file."""
    tensors: Sequence[PlanEntry]
    order: Sequence[int] = ()
    """The nodes of the main graph that run, by their positions in the model's file."""
    arenas: Sequence[tuple[str, int]] = ()
    """The bytes of each space."""
    alignment: int | None = None
    views: Sequence[SharedPair] = ()
    in_place: Sequence[SharedPair] = ()
    in_place_kernels: Sequence[str] = ()
    shared: Sequence[SharedBuffer] = ()
    all_inside: bool = False
    """Whether it covers the inputs, and what is computed from constants alone."""
    is_buffer_list: bool = False
    """Whether it is a CSV in MiniMalloc's form, which has lifetimes of its own."""


def read_plan(source: Any) -> PlanFile:
    """Read a plan from the path of a JSON or CSV file, or from the dict that such JSON holds."""
    if isinstance(source, Mapping):
        return _from_json(source, "the plan")
    path = Path(source)
    if uncompressed_name(path).suffix.lower() != ".json":
        return _from_csv(path)
    return _from_json(read_json(path), str(path))


def _from_csv(path: Path) -> PlanFile:
    columns = ("name", "offset", "size", *_BUFFER_LIST_COLUMNS)
    tensors, is_buffer_list = [], False
    for place, row in read_sheet(path, columns, required=2, by_position=3):
        offset = whole_number(row["offset"], "offset", place)
        size = whole_number(row["size"], "size", place) if row.get("size") else None
        tensors.append(PlanEntry(place, row["name"], offset, size))
        is_buffer_list = not row.keys().isdisjoint(_BUFFER_LIST_COLUMNS)
    return PlanFile(str(path), tensors, is_buffer_list=is_buffer_list)


def _from_json(data: Any, source: str) -> PlanFile:
    if not isinstance(data, Mapping) or data.get("format") != FORMAT or "tensors" not in data:
        raise InputError(
            f'{source} is not a plan of format {FORMAT}, which has "format": {FORMAT} and "tensors"'
        )
    place = Place(source, 1, "")
    _refuse_other_keys(data, _KEYS, place)
    tensors = _entries(
        data, "tensors", place, required=("name", "offset"), optional=("bytes", "space", "lower", "upper")
    )
    views = _entries(data, "views", place, required=("name", "of"))
    in_place = _entries(data, "in_place", place, required=("name", "over"), optional=("node",))
    shared = _entries(data, "shared", place, required=("name", "input"), optional=("bytes", "how"))
    if not isinstance(all_inside := data.get("all_inside", False), bool):
        raise place.error('"all_inside" must be true or false')
    return PlanFile(
        source=source,
        all_inside=all_inside,
        tensors=[_tensor(entry, at) for at, entry in tensors],
        order=[whole_number(position, "position", place) for position in _list(data, "order", place)],
        arenas=_arenas(data, place),
        alignment=whole_number(data["alignment"], "alignment", place, 1) if "alignment" in data else None,
        views=[SharedPair(at, base=str(entry["of"]), name=str(entry["name"])) for at, entry in views],
        in_place=[SharedPair(at, base=str(entry["over"]), name=str(entry["name"])) for at, entry in in_place],
        shared=[_shared_buffer(entry, at) for at, entry in shared],
        in_place_kernels=[str(kernel) for kernel in _list(data, "in_place_kernels", place)],
    )


def _tensor(entry: Mapping[str, Any], place: Place) -> PlanEntry:
    offset = whole_number(entry["offset"], "offset", place)
    size = None if entry.get("bytes") is None else whole_number(entry["bytes"], "size", place)
    space = MAIN if entry.get("space") is None else str(entry["space"])
    return PlanEntry(place, str(entry["name"]), offset, size, space)


def _shared_buffer(entry: Mapping[str, Any], place: Place) -> SharedBuffer:
    size = None if entry.get("bytes") is None else whole_number(entry["bytes"], "size", place)
    how = None if entry.get("how") is None else str(entry["how"])
    return SharedBuffer(place, str(entry["name"]), str(entry["input"]), size, how)


def _arenas(data: Mapping[str, Any], place: Place) -> list[tuple[str, int]]:
    sizes = data.get("spaces", {})
    if not isinstance(sizes, Mapping):
        raise place.error('"spaces" must give the bytes of each space')
    if "arena_bytes" in data:
        sizes = {**sizes, MAIN: data["arena_bytes"]}
    return [(str(space), whole_number(size, "arena size", place)) for space, size in sizes.items()]


def _list(data: Mapping[str, Any], key: str, place: Place) -> list[Any]:
    if not isinstance(items := data.get(key, []), list):
        raise place.error(f'"{key}" must be a list')
    return items


def _entries(
    data: Mapping[str, Any], key: str, place: Place, *, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[Place, Mapping[str, Any]]]:
    """Yield each object in the list under `key`, with its place for messages."""
    required_keys, known_keys = set(required), (*required, *optional)
    for number, entry in enumerate(_list(data, key, place), 1):
        at = Place(place.file, place.line, f'entry {number} of "{key}"')
        if not isinstance(entry, Mapping) or not entry.keys() >= required_keys:
            raise at.error("expected " + " and ".join(f'"{each}"' for each in required))
        _refuse_other_keys(entry, known_keys, at)
        yield at, entry


def _refuse_other_keys(data: Mapping[str, Any], keys: Sequence[str], place: Place) -> None:
    """Raise InputError for an unknown key, as a misspelled one would leave part of the plan unchecked."""
    for key in data:
        if key not in keys:
            raise place.error(f"the key {key!r} is none of {', '.join(keys)}")
