"""What the formats that are protobufs share."""

from collections.abc import Callable, Collection
from typing import Any


def sort_items(items: Any, key: Callable[[int], int]) -> None:
    """By a key of each position."""
    keys = map(key, range(len(items)))
    items.sort(key=lambda _: next(keys))


def remove_items(items: Any, positions: Collection[int]) -> None:
    """Deleting one at a time is quadratic; a stable sort moves them all to the end, without copying."""
    is_gone = [position in positions for position in range(len(items))] if positions else []
    if any(is_gone):
        sort_items(items, is_gone.__getitem__)
        del items[is_gone.count(False) :]
