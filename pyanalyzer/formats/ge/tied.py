"""Find GE constants that are tied: those that name the same bytes of one side file."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from pyanalyzer.core.shared_storage import StoredRange, stored_pieces
from pyanalyzer.datalog.syntax import Row, Rows
from pyanalyzer.formats.ge.nodes import Node

_FILE_ATTRIBUTES = ("location", "file_path", "file_id")


def tied_pieces(nodes: Sequence[Node], stored_bytes: Rows) -> list[Row]:
    """Return the rows of `stored_piece`, given those of `stored_bytes`."""
    return stored_pieces(_side_file_ranges(nodes, dict(stored_bytes)))


def _side_file_ranges(nodes: Sequence[Node], sizes: dict[int, int]) -> Iterator[StoredRange]:
    for node in nodes:
        if not node.ports or node.first_value not in sizes:
            continue
        files = (node.attributes.get(name) for name in _FILE_ATTRIBUTES)
        if file := next((each for each in files if each and isinstance(each, str)), None):
            start = node.number("offset") or 0
            end = start + (node.number("length") or sizes[node.first_value])
            yield StoredRange(node.first_value, posixpath.normpath(file), start, end)
