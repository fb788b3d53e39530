"""What the Python API accepts."""

from collections.abc import Iterable
from typing import Any


def listed(items: Any) -> list[Any]:
    """Where the API takes a list, it takes one item too."""
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]
