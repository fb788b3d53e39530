"""Read facts as users write them, in a folder or in memory, and turn them into tables of ids."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

from pyanalyzer.core.format import Format, FormatRegistry
from pyanalyzer.core.rulebook import load_rules, schema
from pyanalyzer.core.structure import check_structure
from pyanalyzer.datalog.syntax import Place, Relation, Row
from pyanalyzer.datalog.tables import QUOTED_TABS, parse_rows, records
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tables.folder import MANIFEST, SUFFIX, read_manifest
from pyanalyzer.formats.tables.model import FactModel
from pyanalyzer.util.messages import printable, suggestion

_REQUIRED_RELATIONS = ("node_op", "model_output")
_TRIMMED_COLUMNS = {"op", "dtype", "format"}
Lines = list[tuple[int, list[str]]]
"""The number and the fields of each line of a table."""


def from_folder(folder: Path, formats: FormatRegistry) -> FactModel:
    """Read a fact folder. Its manifest says which of `formats` its operators belong to."""
    manifest = read_manifest(folder)
    operators = str(manifest.get("operators", formats.default.name))
    try:
        relations = schema(operators)
    except InputError as error:
        raise InputError(f"{folder / MANIFEST}: {error}") from None
    paths = {name: path for name in relations if (path := folder / f"{name}{SUFFIX}").is_file()}
    _refuse_misnamed(folder, paths, operators)
    for name in (*_REQUIRED_RELATIONS, *manifest["relations"]):
        if name not in paths:
            cause = f"{MANIFEST} lists" if name in manifest["relations"] else "a fact folder needs"
            raise InputError(f"{folder} has no {printable(name)}{SUFFIX}, which {cause}")
    lines = {name: _filled_lines(path) for name, path in paths.items()}
    rows = {
        name: parse_rows(str(path), _without_header(path, relations[name], lines), relations[name])
        for name, path in paths.items()
    }
    format = formats.named(operators)
    return _model(format.migrated_facts(rows), relations, format, description="a fact folder")


def _refuse_misnamed(folder: Path, paths: Mapping[str, Path], operators: str) -> None:
    """Refuse a file whose name is nearly a missing relation's.

    That relation would read as empty, and so the graph would silently have fewer edges.
    """
    given = schema(operators)
    derived = load_rules(operators).relations.keys() - given
    for path in sorted(set(folder.iterdir()) - {*paths.values(), folder / MANIFEST}):
        meant = get_close_matches(path.stem.lower(), given, n=1, cutoff=0.85)
        if meant and meant[0] not in paths and path.stem.lower() not in derived:
            raise InputError(f"{path} is not read; call it {meant[0]}{SUFFIX}, with tabs between the fields")


def _filled_lines(path: Path) -> Lines:
    """Read the lines of a file that are not blank."""
    return [(number, fields) for number, fields in records(path, QUOTED_TABS) if not _is_blank(fields)]


def _is_blank(fields: list[str]) -> bool:
    return not fields[0].strip() if len(fields) == 1 else not any(fields)


def _without_header(path: Path, relation: Relation, lines: Mapping[str, Lines]) -> Lines:
    """Drop a first line that names the columns, and put the fields in the order of the declaration."""
    rows = lines[relation.name]
    columns = [column.name for column in relation.columns]
    if not rows or not columns:
        return rows
    first_number, first_fields = rows[0]
    header = [field.strip().lower() for field in first_fields]
    if not set(columns) <= set(header):
        return rows
    if len(header) == 1 and _is_value(first_fields[0], lines):
        return rows
    if header == columns:
        return rows[1:]
    if any(header.count(column) > 1 for column in columns):
        raise Place(str(path), first_number, " | ".join(header)).error("the header names a column twice")
    for number, fields in rows:
        if len(fields) != len(header):
            raise Place(str(path), number, " | ".join(fields)).error(f"the header has {len(header)} fields")
    positions = [header.index(column) for column in columns]
    return [(number, [fields[i] for i in positions]) for number, fields in rows[1:]]


def _is_value(word: str, lines: Mapping[str, Lines]) -> bool:
    """Say whether an edge names `word`. A value may be called "value", and is then no header."""
    edges = chain(lines.get("node_input", ()), lines.get("node_output", ()))
    # Every edge has a slot or a port, which tells it from a header.
    return any(word in fields and any(map(str.isdecimal, fields)) for _, fields in edges)


def from_tables(tables: Mapping[str, Any], format: Format) -> FactModel:
    """Make a model from a DataFrame, or a list of rows, for each relation."""
    relations = schema(format.name)
    for name in _REQUIRED_RELATIONS:
        if name not in tables:
            raise InputError(f"the relations lack {name}")
    return _model(typed_rows(tables, relations), relations, format, description="a set of relations")


def typed_rows(tables: Mapping[str, Any], relations: Mapping[str, Relation]) -> dict[str, list[Row]]:
    """Check tables in memory against their declarations, and convert each cell to its column's type."""
    if unknown := [name for name in tables if name not in relations]:
        raise InputError(f"unknown relation {printable(unknown[0])}{suggestion(str(unknown[0]), relations)}")
    return {
        name: parse_rows(name, _lines(table, relations[name]), relations[name])
        for name, table in tables.items()
    }


def _lines(table: Any, relation: Relation) -> Lines:
    """Write a DataFrame or a list of rows as the lines that a file of it would have."""
    if hasattr(table, "itertuples"):
        columns = [column.name for column in relation.columns]
        if set(columns) <= set(table.columns):
            table = table[columns]
        else:
            _refuse_misplaced_columns(list(table.columns), relation)
        if table.isna().any(axis=None):
            raise InputError(f"{relation.name} has a missing cell")
        table = table.itertuples(index=False)
    if isinstance(table, str) or not isinstance(table, Iterable):
        raise InputError(f"{relation.name} must be a table or a list of rows")
    lines = []
    for number, row in enumerate(table, 1):
        cells = row if isinstance(row, list | tuple) else [row]
        lines.append((number, [_text(cell) for cell in cells]))
    return lines


def _refuse_misplaced_columns(given: Sequence[object], relation: Relation) -> None:
    """Refuse columns that are matched by position if one has the name of another position."""
    columns = [column.name for column in relation.columns]
    for position, name in enumerate(given):
        if name in columns and columns.index(str(name)) != position:
            raise InputError(
                f"{relation.name} has its column {name} out of place; name all of {', '.join(columns)}"
            )


def _text(cell: object) -> str:
    """Write a cell as text. pandas may hold a whole number as a float."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _model(
    rows: Mapping[str, Sequence[Row]], relations: Mapping[str, Relation], format: Format, description: str
) -> FactModel:
    trimmed = {name: _trimmed(table, relations[name]) for name, table in rows.items()}
    for node, op in trimmed["node_op"]:
        if not op:
            raise InputError(f"the node {node!r} has no operator in node_op")
    model = FactModel.from_keys(trimmed, relations, format, description)
    check_structure(model)
    return model


def _trimmed(rows: Sequence[Row], relation: Relation) -> Sequence[Row]:
    """Strip the spaces around operators and types, which would silently make them unknown ones."""
    trims = [column.name in _TRIMMED_COLUMNS for column in relation.columns]
    if not any(trims):
        return rows
    return [
        tuple(cell.strip() if trim else cell for cell, trim in zip(row, trims, strict=True)) for row in rows
    ]
