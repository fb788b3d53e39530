"""Write a plan as JSON, as MiniMalloc's CSV or as a C header."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.core.csv_files import write_sheet

PlanData = Mapping[str, Any]
"""What a plan's JSON file holds."""


def as_json(plan: PlanData) -> str:
    """Write JSON with one line per tensor, so that two plans can be compared line by line."""
    members = [f' "{key}": {_json_value(value)}' for key, value in plan.items()]
    return "{\n" + ",\n".join(members) + "\n}\n"


def _json_value(value: object) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
    return json.dumps(value)


def as_csv(buffers: Iterable[Mapping[str, Any]], *, has_alignment: bool) -> str:
    """Write MiniMalloc's CSV, from the cells of each buffer by column."""
    columns = ["id", "lower", "upper", "size", "alignment", "offset"]
    if not has_alignment:
        columns.remove("alignment")
    out = io.StringIO()
    write_sheet(columns, ([buffer[column] for column in columns] for buffer in buffers), out, "\n")
    return out.getvalue()


def as_c_header(plan: PlanData, title: str) -> str:
    """Write a C header whose macros and tables have names that start with `title`."""
    prefix = _identifier(title)
    if not prefix[0].isalpha():
        prefix = f"P{prefix}"
    guard = f"{prefix.upper()}_H"
    lines = [
        "/* A memory plan, written by pyanalyzer. */",
        f"#ifndef {guard}",
        f"#define {guard}",
        "",
        *_macros(plan, prefix.upper()),
        *_tables(plan, prefix.lower()),
        "",
        "#endif",
    ]
    return "".join(f"{line}\n" for line in lines)


def _macros(plan: PlanData, prefix: str) -> Iterator[str]:
    yield f"#define {prefix}_ARENA_BYTES {plan['arena_bytes']}ULL"
    for space, size in plan["spaces"].items():
        yield f"#define {prefix}_{_identifier(space).upper()}_BYTES {size}ULL"
    yield f"#define {prefix}_ALIGNMENT {plan['alignment']}ULL"
    yield ""
    taken = set()
    for number, tensor in enumerate(plan["tensors"]):
        identifier = _identifier(tensor["name"])
        while identifier in taken:
            identifier += f"_{number}"
        taken.add(identifier)
        yield f"#define {prefix}_OFFSET_{identifier} {tensor['offset']}ULL"


def _tables(plan: PlanData, prefix: str) -> Iterator[str]:
    tensor_type = "struct { const char *name, *space; unsigned long long offset, bytes; }"
    pair_type = "struct { const char *name, *base; }"
    tensors = [
        _struct(each["name"], each.get("space", MAIN), each["offset"], each["bytes"])
        for each in plan["tensors"]
    ]
    views = [_struct(each["name"], each["of"]) for each in plan["views"]]
    in_place = [_struct(each["name"], each["over"]) for each in plan["in_place"]]
    yield from _array(f"{tensor_type} {prefix}_tensors", tensors)
    yield from _array(f"{pair_type} {prefix}_views", views)
    yield from _array(f"{pair_type} {prefix}_in_place", in_place)
    shared = [
        _struct(each["name"], each["input"], each["how"], each["bytes"]) for each in plan.get("shared", ())
    ]
    shared_type = "struct { const char *name, *input, *how; unsigned long long bytes; }"
    yield from _array(f"{shared_type} {prefix}_shared", shared)
    yield from _array(f"unsigned {prefix}_order", plan["order"])


def _array(declaration: str, items: Sequence[object]) -> list[str]:
    """Define an array. With no items this gives no lines, since C has no empty arrays."""
    if not items:
        return []
    return ["", f"static const {declaration}[] = {{", *(f"    {item}," for item in items), "};"]


def _struct(*fields: str | int) -> str:
    literals = [_string_literal(field) if isinstance(field, str) else f"{field}ULL" for field in fields]
    return "{" + ", ".join(literals) + "}"


def _identifier(name: str) -> str:
    return re.sub("[^A-Za-z0-9]+", "_", name).strip("_") or "_"


def _string_literal(text: str) -> str:
    """Quote text for C. A question mark is escaped too, since it could start a trigraph."""
    escaped = re.sub(
        rb'[^ -~]|["\\?]', lambda match: b"\\%03o" % ord(match[0]), text.encode(errors="replace")
    )
    return f'"{escaped.decode()}"'
