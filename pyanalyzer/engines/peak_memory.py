"""The most memory that this process, and the largest of its children, have held. Only Linux tells."""

import re
from contextlib import suppress
from pathlib import Path

_children = [0]


def reset() -> None:
    _children[0] = 0
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_bytes(b"5")


def note_child(peak_bytes: int) -> None:
    _children[0] = max(_children[0], peak_bytes)


def highest() -> int:
    with suppress(OSError):
        if found := re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes()):
            return int(found[1]) * 1024 + _children[0]
    return 0
