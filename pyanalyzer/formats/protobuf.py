"""What the formats that are protobufs share."""

from collections.abc import Callable, Collection, Iterator, MutableSequence
from typing import Any

from google.protobuf.message import Message


def with_newlines(text: str) -> str:
    """The parsers end a comment only at a line feed."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def fields_within(message: Message) -> Iterator[tuple[Any, Any]]:
    """Each field that is set, at any depth, with each of its values."""
    for field, value in message.ListFields():
        for each in value if isinstance(value, MutableSequence) else [value]:
            yield field, each
            if isinstance(each, Message):
                yield from fields_within(each)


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
