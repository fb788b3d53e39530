"""A model that is nothing but its facts, as a fact folder or a dict of relations gives them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from pyanalyzer.core.edits import Edit, ReplaceNodes, SetOffsets, SetOrder
from pyanalyzer.core.format import Format
from pyanalyzer.core.model import Model, made_unique
from pyanalyzer.core.rulebook import NAME_RELATIONS, schema
from pyanalyzer.datalog.syntax import Relation, Row, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tables.editor import SUPPORTED_EDITS, edited_tables
from pyanalyzer.formats.tables.folder import write_folder
from pyanalyzer.util.files import uncompressed_name

_REFUSALS: Mapping[type[Edit], str] = {
    SetOrder: "facts cannot be written in another order; the plan holds that order",
    ReplaceNodes: "facts hold no weights or attributes to build a replacement from; rewrite the model",
    SetOffsets: "a plan cannot be written into facts; save it as JSON or CSV",
}


class FactModel(Model):
    """A model given as rows of ids, with the name of each id."""

    format_name = "facts"
    is_saved_as_folder = True
    supported_edits = SUPPORTED_EDITS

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
        """Make a model from rows in which any keys stand for the nodes, values and graphs.

        The keys are numbered as they first appear. A key with no row in its name relation is its own name.
        """
        ids, names = {}, {}
        for kind, name_relation in NAME_RELATIONS.items():
            keys = _keys_of(kind, tables, relations)
            given_names: dict[Any, str] = dict(tables.get(name_relation, ()))
            ids[kind] = {key: id for id, key in enumerate(keys)}
            names[kind] = made_unique([given_names.get(key, key) for key in keys])
        numbered = {name: _with_ids(rows, relations[name], ids) for name, rows in tables.items() if rows}
        return cls(numbered, names, source_format, description)

    def table(self, relation: str) -> Rows:
        return self._tables.get(relation, ())

    def count(self, kind: str) -> int:
        return len(self._names[kind])

    def names(self, kind: str) -> Sequence[str]:
        return self._names[kind]

    def apply_edits(self, edits: Sequence[Edit]) -> FactModel:
        relations = schema(self.operators)
        tables = edited_tables(self, edits, relations)
        return FactModel.from_keys(tables, relations, self.source_format, self.description)

    def edit_refusal(self, kind: type[Edit]) -> str:
        return _REFUSALS.get(kind) or super().edit_refusal(kind)

    def refuse_name(self, path: Path, foreign_suffixes: Collection[str]) -> None:
        if uncompressed_name(path).suffix.lower() in foreign_suffixes:
            raise InputError(f"facts hold no weights, so they are saved as a folder and not as {path}")

    def save(self, path: Path) -> list[str]:
        write_folder(self, path)
        return []


def _keys_of(kind: str, tables: Mapping[str, Rows], relations: Mapping[str, Relation]) -> list[Any]:
    """List the distinct cells in all columns of one kind, taking the relations in the schema's order."""
    keys: dict[Any, None] = {}
    for name in sorted(tables, key=list(relations).index):
        for column, column_kind in enumerate(relations[name].kinds):
            if column_kind == kind:
                keys.update(dict.fromkeys(map(itemgetter(column), tables[name])))
    return list(keys)


def _with_ids(rows: Rows, relation: Relation, ids: Mapping[str, Mapping[Any, int]]) -> list[Row]:
    """Return the distinct rows with ids in place of keys. It works by columns, which is faster."""
    if not relation.columns:
        return [()]
    columns: list[Iterable[Any]] = []
    for cells, kind in zip(zip(*rows, strict=True), relation.kinds, strict=True):
        columns.append(map(ids[kind].__getitem__, cells) if kind in ids else cells)
    return list(dict.fromkeys(zip(*columns, strict=True)))
