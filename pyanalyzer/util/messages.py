"""Format names, counts and sizes for messages, and make text from a model safe to show."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

_BEYOND_JSON = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069"
"""The control and text-direction characters that JSON does not escape."""
_CONTROL = re.compile(rf"[\x00-\x1f{_BEYOND_JSON}]")
_SIZE_UNITS = (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))
_SHORTLIST_LENGTH = 200


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " (did you mean ...?)" for a message about an unknown name, or "" if no known one is near."""
    # difflib is slow on the many long names of a large model, so it ranks only those that share
    # the most runs of three letters with `name`.
    trigrams = {name[i : i + 3].lower() for i in range(max(1, min(len(name), 80) - 2))}

    def distance(other: str) -> tuple[int, int]:
        return -sum(map(other.lower().__contains__, trigrams)), abs(len(other) - len(name))

    shortlist = sorted(known, key=distance)[:_SHORTLIST_LENGTH]
    near = [other for other in shortlist if other.lower() == name.lower()]
    near = near or get_close_matches(name, shortlist, n=1)
    return f" (did you mean {near[0]!r}?)" if near else ""


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 node" and "1,200 nodes"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def size_text(size: int) -> str:
    """Return a number of bytes in the largest unit that it fills, as in "1.5 MiB"."""
    for unit, unit_bytes in _SIZE_UNITS:
        if abs(size) >= unit_bytes:
            return f"{size / unit_bytes:,.1f} {unit}"
    return counted(size, "byte")


def one_line(text: object, limit: int = 300) -> str:
    """Put a text on one line of at most `limit` characters."""
    line = " ".join(str(text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def printable(text: object) -> str:
    """Spell out the control characters of a text, so that a name cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def paragraph(lines: Iterable[str]) -> str:
    """Join lines into printable text. A line break inside one, as in a name, does not start a new line."""
    return "\n".join(map(printable, lines))


def joined_list(items: Iterable[Any], text: Callable[[Any], str]) -> str:
    """Join items by commas, with an inner list in brackets and a backslash before a comma in an item."""
    parts = []
    for item in items:
        if isinstance(item, list | tuple):
            parts.append(f"[{joined_list(item, text)}]")
        else:
            parts.append(text(item).replace("\\", "\\\\").replace(",", "\\,"))
    return ",".join(parts)


def printable_json(text: str) -> str:
    """Escape the control characters that JSON leaves alone. The data stays the same."""
    if text.isascii() and "\x7f" not in text:
        return text
    return re.sub(f"[{_BEYOND_JSON}]", lambda found: f"\\u{ord(found[0]):04x}", text)
