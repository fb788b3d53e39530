"""What the formats that are protobufs share."""

from collections.abc import Collection
from typing import Any


def remove_items(items: Any, positions: Collection[int]) -> None:
    """Deleting one at a time is quadratic; a stable sort moves them all to the end, without copying."""
    is_gone = [position in positions for position in range(len(items))] if positions else []
    if any(is_gone):
        flags = iter(is_gone)
        items.sort(key=lambda _: next(flags))
        del items[is_gone.count(False) :]
