"""Helpers for the formats that are protobufs."""

from collections.abc import Callable, Collection, Iterator, MutableSequence
from typing import Any

from google.protobuf.message import Message


def with_newlines(text: str) -> str:
    """Turn every line ending into a line feed, since the parsers end a comment only at one."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def fields_within(message: Message) -> Iterator[tuple[Any, Any]]:
    """Yield each field that is set, at any depth, once with each of its values."""
    for field, value in message.ListFields():
        items = value if isinstance(value, MutableSequence) else [value]
        for item in items:
            yield field, item
            if isinstance(item, Message):
                yield from fields_within(item)


def sort_items(items: Any, key: Callable[[int], float]) -> None:
    """Sort a repeated field in place and stably. `key` is given the position of an item, not the item."""
    keys = map(key, range(len(items)))
    items.sort(key=lambda _: next(keys))  # a sort asks for each key once, in order


def remove_items(items: Any, positions: Collection[int]) -> None:
    """Remove the items at these positions from a repeated field.

    Deleting them one at a time is quadratic. A stable sort moves them all to the end, without copying.
    """
    if not positions:
        return
    is_removed = [position in positions for position in range(len(items))]
    if any(is_removed):
        sort_items(items, key=is_removed.__getitem__)
        del items[is_removed.count(False) :]
