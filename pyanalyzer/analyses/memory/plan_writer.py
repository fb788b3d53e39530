"""A plan as JSON, as MiniMalloc's CSV and as a C header."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from pyanalyzer.core.csv_files import write_sheet
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.plan import MemoryPlan


def as_json(plan: MemoryPlan, title: str = "") -> str:
    """With one line per tensor, so that two plans can be compared."""

    def spelled(value: object) -> str:
        is_table = isinstance(value, list) and value and isinstance(value[0], dict)
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]" if is_table else json.dumps(value)  # type: ignore[call-overload]

    return "{\n" + ",\n".join(f' "{key}": {spelled(value)}' for key, value in plan.data.items()) + "\n}\n"


def as_csv(plan: MemoryPlan, title: str) -> str:
    if plan.spaces:
        raise InputError("MiniMalloc's CSV holds one memory, and this plan has several; write JSON")
    alignments: dict[int, int] = dict(plan.model.rows("value_alignment"))
    has_alignment = bool(alignments) or plan.alignment > 1
    rows = [
        (
            each.name,
            each.lower,
            each.upper,
            each.bytes,
            *[alignments.get(id, plan.alignment)] * has_alignment,
            each.offset,
        )
        for id, each in enumerate(plan.buffers)
    ]
    out = io.StringIO()
    write_sheet(("id", "lower", "upper", "size", *["alignment"] * has_alignment, "offset"), rows, out, "\n")
    return out.getvalue()


def as_header(plan: MemoryPlan, title: str) -> str:
    return "".join(f"{line}\n" for line in _header_lines(plan, re.sub("^(?=[^A-Za-z])", "P", _word(title))))


def _header_lines(plan: MemoryPlan, title: str) -> Iterator[str]:
    macro, prefix = title.upper(), title.lower()
    yield from ("/* A memory plan, written by pyanalyzer. */", f"#ifndef {macro}_H", f"#define {macro}_H", "")
    yield f"#define {macro}_ARENA_BYTES {plan.arena_bytes}ULL"
    yield from (
        f"#define {macro}_{_word(name).upper()}_BYTES {size}ULL" for name, size in plan.spaces.items()
    )
    yield from (f"#define {macro}_ALIGNMENT {plan.alignment}ULL", "")
    taken = set()
    for number, tensor in enumerate(plan.tensors):
        word = _word(tensor.name)
        while word in taken:
            word += f"_{number}"
        taken.add(word)
        yield f"#define {macro}_OFFSET_{word} {tensor.offset}ULL"
    yield from _array(
        f"struct {{ const char *name, *space; unsigned long long offset, bytes; }} {prefix}_tensors",
        (f"{{{_literal(x.name)}, {_literal(x.space)}, {x.offset}ULL, {x.bytes}ULL}}" for x in plan.tensors),
    )
    for kind, pairs in (("views", plan.views), ("in_place", [each[1:] for each in plan.in_place])):
        yield from _array(
            f"struct {{ const char *name, *base; }} {prefix}_{kind}",
            (f"{{{_literal(name)}, {_literal(base)}}}" for name, base in pairs),
        )
    yield from _array(f"unsigned {prefix}_order", map(str, plan.order))
    yield from ("", "#endif")


def _array(declaration: str, items: Iterable[str]) -> list[str]:
    """C has no empty arrays."""
    lines = [f"    {item}," for item in items]
    return ["", f"static const {declaration}[] = {{", *lines, "};"] if lines else []


def _word(name: str) -> str:
    return re.sub("[^A-Za-z0-9]+", "_", name).strip("_") or "_"


def _literal(text: str) -> str:
    """A question mark could start a trigraph."""
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda found: b"\\%03o" % found[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'
