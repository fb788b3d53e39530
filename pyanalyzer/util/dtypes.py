"""The sizes and ranges of element types, which have names such as float32, bfloat16 and int4."""

import re
from functools import cache


@cache
def element_bits(dtype: str) -> int | None:
    """Return the bits of one element, or None if elements have no fixed size, as with strings."""
    if dtype == "bool":
        return 8
    found = re.match(r"[a-z]+(?P<bits>\d+)", dtype)
    return int(found["bits"]) if found else None


def byte_size(dtype: str, elements: int) -> int | None:
    """Return the bytes that so many elements take, if that is fixed. Types of under a byte are packed."""
    bits = element_bits(dtype)
    if bits is None:
        return None
    return (elements * bits + 7) // 8


@cache
def integer_range(dtype: str) -> tuple[int, int] | None:
    """Return the lowest and the highest value of an integer type or of bool, or None for other types."""
    if dtype == "bool":
        return 0, 1
    found = re.fullmatch(r"(?P<unsigned>u?)int(?P<bits>\d+)", dtype)
    if not found:
        return None
    count = 1 << int(found["bits"])
    if found["unsigned"]:
        return 0, count - 1
    return -count // 2, count // 2 - 1
