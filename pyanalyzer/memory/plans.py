"""Memory plans, as they are read from files."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pyanalyzer.datalog.syntax import Place
from pyanalyzer.errors import InputError
from pyanalyzer.files import read_text, uncompressed_name
from pyanalyzer.memory.sheets import read_sheet, whole_number

FORMAT = 1
_KEYS = ("format", "tensors", "order", "arena_bytes", "alignment", "lower_bound_bytes")


class Tensor(NamedTuple):
    place: Place
    name: str
    offset: int
    bytes: int | None
    """None leaves the size to inference."""


@dataclass(frozen=True)
class Plan:
    source: str
    tensors: Sequence[Tensor]
    order: Sequence[int] = ()
    arena_bytes: int | None = None
    alignment: int | None = None


def read_plan(source: Any) -> Plan:
    """From a path to JSON or CSV, or from the dict that such JSON holds."""
    if isinstance(source, Mapping):
        return _from_json(source, "the plan")
    path = Path(source)
    if uncompressed_name(path).suffix.lower() != ".json":
        return Plan(str(path), list(_from_sheet(path)))
    try:
        return _from_json(json.loads(read_text(path)), str(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not JSON ({error.msg})") from None


def _from_sheet(path: Path) -> Iterator[Tensor]:
    for place, row in read_sheet(path, ("name", "offset", "size"), 2):
        size = row.get("size")
        offset = whole_number(row["offset"], "offset", place)
        yield Tensor(place, row["name"], offset, whole_number(size, "size", place) if size else None)


def _from_json(data: Any, source: str) -> Plan:
    if (
        not isinstance(data, Mapping)
        or data.get("format") != FORMAT
        or not isinstance(data.get("tensors"), list)
    ):
        raise InputError(
            f'{source} is not a plan of format {FORMAT}, which has "format": {FORMAT} and "tensors"'
        )
    place, tensors = Place(source, 1, ""), []
    _refuse_other_keys(data, _KEYS, place)
    for entry in data["tensors"]:
        at = place._replace(text=str(entry))
        if not isinstance(entry, Mapping) or not {"name", "offset"} <= entry.keys():
            raise at.error("a tensor needs a name and an offset")
        _refuse_other_keys(entry, ("name", "offset", "bytes"), at)
        size = None if entry.get("bytes") is None else whole_number(entry["bytes"], "size", at)
        tensors.append(Tensor(at, str(entry["name"]), whole_number(entry["offset"], "offset", at), size))
    if not isinstance(order := data.get("order", []), list):
        raise place.error("the order must be a list of positions")
    arena = whole_number(data["arena_bytes"], "arena size", place) if "arena_bytes" in data else None
    alignment = whole_number(data["alignment"], "alignment", place, 1) if "alignment" in data else None
    return Plan(source, tensors, [whole_number(each, "position", place) for each in order], arena, alignment)


def _refuse_other_keys(data: Mapping[str, Any], keys: Sequence[str], place: Place) -> None:
    """A misspelled key would leave part of the plan unchecked."""
    for key in data:
        if key not in keys:
            raise place.error(f"the key {key!r} is none of {', '.join(keys)}")
