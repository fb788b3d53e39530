"""A model that is nothing but its facts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from pyanalyzer.core.edits import Edits
from pyanalyzer.core.format import Format
from pyanalyzer.core.model import Model, made_unique
from pyanalyzer.core.rulebook import NAME_RELATIONS, schema
from pyanalyzer.datalog.syntax import Relation, Row, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tables.editor import edited_tables
from pyanalyzer.formats.tables.folder import write_folder
from pyanalyzer.util.files import uncompressed_name


class FactModel(Model):
    format_name = "facts"
    is_saved_as_folder = True

    def __init__(
        self,
        tables: Mapping[str, Rows],
        names: Mapping[str, Sequence[str]],
        source_format: Format,
        description: str,
    ) -> None:
        self._tables, self._names = tables, names
        self.source_format = source_format
        """The format whose operators the facts use."""
        self.operators, self.description = source_format.name, description
        self.alignment, self.block_alignment = source_format.alignment, source_format.block_alignment

    @classmethod
    def from_keys(
        cls,
        tables: Mapping[str, Rows],
        relations: Mapping[str, Relation],
        source_format: Format,
        description: str,
    ) -> FactModel:
        """Cells of a named kind may be any keys. A key with no row in the name relation is its own name."""
        ids, names = {}, {}
        for kind, name_relation in NAME_RELATIONS.items():
            keys: dict[Any, None] = {}
            for name in sorted(tables, key=list(relations).index):
                for column in (i for i, each in enumerate(relations[name].kinds) if each == kind):
                    keys.update(dict.fromkeys(map(itemgetter(column), tables[name])))
            given: dict[Any, str] = dict(tables.get(name_relation, ()))
            ids[kind] = {key: id for id, key in enumerate(keys)}
            names[kind] = made_unique([given.get(key, key) for key in keys])
        numbered = {name: _numbered(rows, relations[name], ids) for name, rows in tables.items() if rows}
        return cls(numbered, names, source_format, description)

    def table(self, relation: str) -> Rows:
        return self._tables.get(relation, ())

    def count(self, kind: str) -> int:
        return len(self._names[kind])

    def names(self, kind: str) -> Sequence[str]:
        return self._names[kind]

    def edited(self, edits: Edits) -> FactModel:
        if edits.order is not None:
            raise InputError("facts cannot be written in another order; the plan holds that order")
        if edits.fusions:
            raise InputError(
                "facts hold no weights or attributes to build a replacement from; rewrite the model"
            )
        if edits.offsets:
            raise InputError("a plan cannot be written into facts; save it as JSON or CSV")
        relations = schema(self.operators)
        return FactModel.from_keys(
            edited_tables(self, edits, relations), relations, self.source_format, self.description
        )

    def refuse_name(self, path: Path) -> None:
        if uncompressed_name(path).suffix in (".onnx", ".onnxtxt"):
            raise InputError(f"facts hold no weights, so they are saved as a folder and not as {path}")

    def save(self, path: Path) -> list[str]:
        write_folder(self, path)
        return []


def _numbered(rows: Rows, relation: Relation, ids: Mapping[str, Mapping[Any, int]]) -> list[Row]:
    columns = zip(zip(*rows, strict=True), relation.kinds, strict=True)
    numbered = (map(ids[kind].__getitem__, cells) if kind in ids else cells for cells, kind in columns)
    return list(dict.fromkeys(zip(*numbered, strict=True))) if relation.columns else [()]
