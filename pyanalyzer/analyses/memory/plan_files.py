"""Memory plans, as they are read from files."""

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
_KEYS = (
    *("format", "tensors", "order", "arena_bytes", "alignment", "views", "in_place", "in_place_kernels"),
    *("spaces", "lower_bound_bytes", "optimal", "outside", "peak"),
)
_TENSOR_KEYS = ("name", "offset", "bytes", "space", "lower", "upper")


class PlanEntry(NamedTuple):
    place: Place
    name: str
    offset: int
    bytes: int | None
    """None leaves the size to inference."""
    space: str = MAIN


class Pair(NamedTuple):
    """`name` is a view of `base`, or is written over it."""

    place: Place
    base: str
    name: str


@dataclass(frozen=True)
class PlanFile:
    source: str
    tensors: Sequence[PlanEntry]
    order: Sequence[int] = ()
    arenas: Sequence[tuple[str, int]] = ()
    """The bytes of each space."""
    alignment: int | None = None
    views: Sequence[Pair] = ()
    in_place: Sequence[Pair] = ()
    in_place_kernels: Sequence[str] = ()
    is_buffer_list: bool = False


def read_plan(source: Any) -> PlanFile:
    """From a path to JSON or CSV, or from the dict that such JSON holds."""
    if isinstance(source, Mapping):
        return _from_json(source, "the plan")
    path = Path(source)
    if uncompressed_name(path).suffix.lower() != ".json":
        return _from_sheet(path)
    return _from_json(read_json(path), str(path))


def _from_sheet(path: Path) -> PlanFile:
    tensors = []
    for place, row in read_sheet(
        path, ("name", "offset", "size", "lower", "upper", "alignment"), 2, by_position=3
    ):
        size = row.get("size")
        offset = whole_number(row["offset"], "offset", place)
        tensors.append(
            PlanEntry(place, row["name"], offset, whole_number(size, "size", place) if size else None)
        )
    return PlanFile(
        str(path), tensors, is_buffer_list=not row.keys().isdisjoint(("lower", "upper", "alignment"))
    )


def _from_json(data: Any, source: str) -> PlanFile:
    if not isinstance(data, Mapping) or data.get("format") != FORMAT or "tensors" not in data:
        raise InputError(
            f'{source} is not a plan of format {FORMAT}, which has "format": {FORMAT} and "tensors"'
        )
    place = Place(source, 1, "")
    _refuse_other_keys(data, _KEYS, place)
    tensors = [
        PlanEntry(
            at,
            str(entry["name"]),
            whole_number(entry["offset"], "offset", at),
            None if entry.get("bytes") is None else whole_number(entry["bytes"], "size", at),
            MAIN if entry.get("space") is None else str(entry["space"]),
        )
        for at, entry in _entries(data, "tensors", _TENSOR_KEYS, place)
    ]
    if not isinstance(spaces := data.get("spaces", {}), Mapping):
        raise place.error('"spaces" must give the bytes of each space')
    arenas = {**spaces, **({MAIN: data["arena_bytes"]} if "arena_bytes" in data else {})}
    views = _entries(data, "views", ("name", "of"), place)
    in_place = _entries(data, "in_place", ("name", "over", "node"), place)
    return PlanFile(
        source,
        tensors,
        [whole_number(each, "position", place) for each in _list(data, "order", place)],
        [(str(space), whole_number(size, "arena size", place)) for space, size in arenas.items()],
        whole_number(data["alignment"], "alignment", place, 1) if "alignment" in data else None,
        [Pair(at, str(entry["of"]), str(entry["name"])) for at, entry in views],
        [Pair(at, str(entry["over"]), str(entry["name"])) for at, entry in in_place],
        list(map(str, _list(data, "in_place_kernels", place))),
    )


def _list(data: Mapping[str, Any], key: str, place: Place) -> list[Any]:
    if not isinstance(items := data.get(key, []), list):
        raise place.error(f'"{key}" must be a list')
    return items


def _entries(
    data: Mapping[str, Any], key: str, keys: Sequence[str], place: Place
) -> Iterator[tuple[Place, Mapping[str, Any]]]:
    """Each must have the first two of `keys`."""
    for number, entry in enumerate(_list(data, key, place), 1):
        at = Place(place.file, place.line, f'entry {number} of "{key}"')
        if not isinstance(entry, Mapping) or keys[0] not in entry or keys[1] not in entry:
            raise at.error(f'expected "{keys[0]}" and "{keys[1]}"')
        _refuse_other_keys(entry, keys, at)
        yield at, entry


def _refuse_other_keys(data: Mapping[str, Any], keys: Sequence[str], place: Place) -> None:
    """A misspelled key would leave part of the plan unchecked."""
    for key in data:
        if key not in keys:
            raise place.error(f"the key {key!r} is none of {', '.join(keys)}")
