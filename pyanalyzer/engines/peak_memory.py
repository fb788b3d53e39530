"""Measure the most memory that this process and the largest of its children have held. It needs Linux."""

import re
from contextlib import suppress
from pathlib import Path

_largest_child_bytes = 0


def reset() -> None:
    """Start a new measurement."""
    global _largest_child_bytes
    _largest_child_bytes = 0
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_bytes(b"5")  # 5 resets the peak resident set size


def note_child(peak_bytes: int) -> None:
    """Count the peak of a child process."""
    global _largest_child_bytes
    _largest_child_bytes = max(_largest_child_bytes, peak_bytes)


def highest() -> int:
    """Return the peak in bytes since the last reset, or 0 if the system does not tell."""
    with suppress(OSError):
        if found := re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes()):
            return int(found[1]) * 1024 + _largest_child_bytes
    return 0
