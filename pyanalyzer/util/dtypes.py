"""Element types, by names such as float32, bfloat16 and int4."""

import re
from functools import cache


@cache
def element_bits(dtype: str) -> int | None:
    """None where elements have no fixed size, as for strings."""
    digits = re.match(r"[a-z]+(\d+)", dtype)
    return int(digits[1]) if digits else {"bool": 8}.get(dtype)


def byte_size(dtype: str, elements: int) -> int | None:
    """Types of under a byte are packed."""
    bits = element_bits(dtype)
    return None if bits is None else -(-elements * bits // 8)


@cache
def integer_range(dtype: str) -> tuple[int, int] | None:
    if dtype == "bool":
        return 0, 1
    if not (found := re.fullmatch(r"(u?)int(\d+)", dtype)):
        return None
    count = 1 << int(found[2])
    return (0, count - 1) if found[1] else (-count // 2, count // 2 - 1)
