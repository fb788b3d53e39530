"""The registry's entries for models that are plain tables: facts, and lists of buffers."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyanalyzer.core.format import Format, FormatRegistry

if TYPE_CHECKING:
    from pyanalyzer.core.model import Model


class FactsFormat(Format):
    """A fact folder or a dict of relations. Its operators are those of one of the other `formats`."""

    name = "facts"
    title = "a fact folder"
    objects = ("a dict of relations",)

    def __init__(self, formats: FormatRegistry) -> None:
        self.formats = formats

    def claims(self, source: object) -> bool:
        return isinstance(source, Mapping) or (isinstance(source, Path) and source.is_dir())

    def is_model(self, path: Path) -> bool:
        return (path / "node_op.facts").is_file()

    def open(self, source: Any) -> Model:
        from pyanalyzer.formats.tables.reader import from_folder, from_tables

        if isinstance(source, Path):
            return from_folder(source, self.formats)
        return from_tables(source, self.formats.default)


class BuffersFormat(Format):
    """MiniMalloc's CSV. It has no operators, and so no tables."""

    name = "none"
    title = "a list of buffers"
    suffixes = (".csv", ".tsv")
    alignment = 1
    block_alignment = 1

    def is_model(self, path: Path) -> bool:
        return False  # a folder of models also holds schedules and plans as CSV

    def open(self, source: Path) -> Model:
        from pyanalyzer.formats.tables.buffers import BufferList, read_buffers

        return BufferList(read_buffers(source))
