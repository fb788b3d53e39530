"""What a format knows of the memory that its runtime takes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class RuntimeArena(NamedTuple):
    """How a runtime that has a planner of its own lays out its arena."""

    bytes: int
    offsets: Mapping[int, int]
    """The offset of each value, both those that a plan gave and those that the runtime chose."""
    persistent_bytes: int
    """An estimate of what it needs beside those bytes, for its records and the data of its kernels."""
    unknown_kernels: Sequence[str]
    """The operators whose scratch and persistent memory are not known, and so are not counted."""
