"""Parse the values of options, such as `batch=8`."""

import re
from collections.abc import Iterable
from typing import TypeVar

from pyanalyzer.errors import InputError

T = TypeVar("T")
_NUMBER = re.compile(r"\d{1,30}")


def parse_dims(texts: Iterable[str] | None) -> dict[str, int | str]:
    """Parse the values of --dim, which are `NAME=N` or `NAME=FORMULA`."""
    pairs: list[tuple[str, int | str]] = []
    for text in texts or ():
        name, _, size = (part.strip() for part in text.rpartition("="))
        if not name or not size:
            raise InputError(f"expected --dim NAME=N, or a formula such as total=seq+past, not {text!r}")
        pairs.append((name, int(size) if _NUMBER.fullmatch(size) else size))
    return _without_contradictions(pairs, "--dim")


def parse_sizes(texts: Iterable[str] | None, option: str) -> dict[str, int]:
    """Parse the `NAME=N` values of a repeated option."""
    usage = f"{option} NAME=N"
    pairs = []
    for text in texts or ():
        name, numbers = _parse_assignment(text, usage)
        if len(numbers) != 1:
            raise _usage_error(text, usage)
        pairs.append((name, numbers[0]))
    return _without_contradictions(pairs, option)


def parse_shapes(texts: Iterable[str] | None) -> dict[str, list[int]]:
    """Parse the values of --shape."""
    pairs = [_parse_assignment(text, "--shape INPUT=N,N,...") for text in texts or ()]
    return _without_contradictions(pairs, "--shape")


def chosen_format(format: str | None, as_json: bool) -> str | None:
    """Return the format that the user asked for, if any. --json is short for --format json."""
    if not as_json:
        return format
    if format not in (None, "json"):
        raise InputError(f"--json and --format {format} contradict each other")
    return "json"


def _parse_assignment(text: str, usage: str) -> tuple[str, list[int]]:
    """Parse a name and its numbers, which may be written as `1,3`, `1x3` or `[1, 3]`."""
    name, _, value = text.rpartition("=")
    numbers = []
    if value:
        numbers = [number.strip() for number in re.split("[,x]", value.strip("[]() "))]
    if not name or not all(_NUMBER.fullmatch(number) for number in numbers):
        raise _usage_error(text, usage)
    return name.strip(), [int(number) for number in numbers]


def _without_contradictions(pairs: Iterable[tuple[str, T]], option: str) -> dict[str, T]:
    """Gather the values of a repeated option by name, and refuse two different ones for one name."""
    values: dict[str, T] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} both {values[name]} and {value}")
    return values


def _usage_error(text: str, usage: str) -> InputError:
    return InputError(f"expected {usage} with whole numbers, not {text!r}")
