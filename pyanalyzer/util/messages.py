"""Pieces of messages."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

_BEYOND_JSON = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_CONTROL = re.compile(rf"[\x00-\x1f{_BEYOND_JSON}]")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A remark to append to a message about the unknown `name`; empty if nothing is near."""
    # difflib is slow on the many long names of a large model, so it only ranks a shortlist.
    pieces = {name[i : i + 3].lower() for i in range(max(1, min(len(name), 80) - 2))}

    def distance(other: str) -> tuple[int, int]:
        return -sum(map(other.lower().__contains__, pieces)), abs(len(other) - len(name))

    shortlist = sorted(known, key=distance)[:200]
    near = [other for other in shortlist if other.lower() == name.lower()]
    near = near or get_close_matches(name, shortlist, n=1)
    return f" (did you mean {near[0]!r}?)" if near else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: int) -> str:
    power = min((size.bit_length() - 1) // 10, 4) if size else 0
    return f"{size / 1024**power:,.1f} {' KMGT'[power]}iB" if power else counted(size, "byte")


def one_line(text: object, limit: int = 300) -> str:
    line = " ".join(str(text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def printable(text: object) -> str:
    """With control characters spelled out, so that a name cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def paragraph(lines: Iterable[str]) -> str:
    """A line break in a name does not start a line of its own."""
    return "\n".join(map(printable, lines))


def joined_list(items: Iterable[Any], text: Callable[[Any], str]) -> str:
    """By commas, with an inner list in brackets and a backslash before a comma inside an item."""
    return ",".join(
        f"[{joined_list(each, text)}]"
        if isinstance(each, list | tuple)
        else text(each).replace("\\", "\\\\").replace(",", "\\,")
        for each in items
    )


def printable_json(text: str) -> str:
    """The same data, with the control characters that JSON leaves alone escaped too."""
    if text.isascii() and "\x7f" not in text:
        return text
    return re.sub(f"[{_BEYOND_JSON}]", lambda found: f"\\u{ord(found[0]):04x}", text)
