"""The errors that pyanalyzer raises on purpose. Each message is one line that names the cause."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class AnalyzerError(Exception):
    """Base of all the others."""

    exit_status = 3


class InputError(AnalyzerError):
    """A model, rule, name or option is wrong."""

    exit_status = 2


class RewriteError(AnalyzerError):
    """A rewrite was refused, or did not keep the model's results."""

    exit_status = 1


class LimitError(AnalyzerError):
    """An engine reached its limit of memory or time."""


class EngineError(AnalyzerError):
    """An engine failed for a reason of its own."""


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


def listed(items: Any) -> list[Any]:
    """Where the API takes a list, it takes one item too."""
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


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
