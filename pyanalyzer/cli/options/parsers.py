"""Parse the values of options, such as `batch=8`."""

import re
from collections.abc import Iterable

from pyanalyzer.errors import InputError


def parse_sizes(texts: Iterable[str] | None, option: str) -> dict[str, int]:
    """Parse the `NAME=N` values of a repeated option."""
    usage = f"{option} NAME=N"
    sizes = {}
    for text in texts or ():
        name, numbers = _parse_assignment(text, usage)
        if len(numbers) != 1:
            raise _usage_error(text, usage)
        sizes[name] = numbers[0]
    return sizes


def parse_shapes(texts: Iterable[str] | None) -> dict[str, list[int]]:
    """Parse the values of --shape."""
    return dict(_parse_assignment(text, "--shape INPUT=N,N,...") for text in texts or ())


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
    if not name or not all(number.isdecimal() for number in numbers):
        raise _usage_error(text, usage)
    return name.strip(), [int(number) for number in numbers]


def _usage_error(text: str, usage: str) -> InputError:
    return InputError(f"expected {usage} with whole numbers, not {text!r}")
