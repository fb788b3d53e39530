"""Facts as users write them, turned into tables of ids."""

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

_REQUIRED = ("node_op", "model_output")
_TRIMMED = {"op", "dtype", "format"}
Lines = list[tuple[int, list[str]]]


def from_folder(folder: Path, formats: FormatRegistry) -> FactModel:
    manifest = read_manifest(folder)
    operators = str(manifest.get("operators", formats.default.name))
    try:
        relations = schema(operators)
    except InputError as error:
        raise InputError(f"{folder / MANIFEST}: {error}") from None
    paths = {name: path for name in relations if (path := folder / f"{name}{SUFFIX}").is_file()}
    _refuse_misnamed(folder, paths, operators)
    for name in (*_REQUIRED, *manifest["relations"]):
        if name not in paths:
            cause = f"{MANIFEST} lists" if name in manifest["relations"] else "a fact folder needs"
            raise InputError(f"{folder} has no {printable(name)}{SUFFIX}, which {cause}")
    lines = {name: _filled_lines(path) for name, path in paths.items()}
    rows = {
        name: parse_rows(str(path), _without_header(path, relations[name], lines), relations[name])
        for name, path in paths.items()
    }
    format = formats.named(operators)
    return _model(format.migrated_facts(rows), relations, format, "a fact folder")


def _refuse_misnamed(folder: Path, paths: Mapping[str, Path], operators: str) -> None:
    """Such a file would read as an empty relation, and so as a graph with fewer edges."""
    given = schema(operators)
    derived = load_rules(operators).relations.keys() - given
    for path in sorted(set(folder.iterdir()) - {*paths.values(), folder / MANIFEST}):
        meant = get_close_matches(path.stem.lower(), given, n=1, cutoff=0.85)
        if meant and meant[0] not in paths and path.stem.lower() not in derived:
            raise InputError(f"{path} is not read; call it {meant[0]}{SUFFIX}, with tabs between the fields")


def _filled_lines(path: Path) -> Lines:
    return [
        each
        for each in records(path, QUOTED_TABS)
        if any(each[1]) and (len(each[1]) > 1 or each[1][0].strip())
    ]


def _without_header(path: Path, relation: Relation, lines: Mapping[str, Lines]) -> Lines:
    """A first line that names the columns says where each of them is."""
    rows, columns = lines[relation.name], [column.name for column in relation.columns]
    header = [cell.strip().lower() for cell in rows[0][1]] if rows else []
    if not columns or not set(columns) <= set(header):
        return rows
    if len(header) == 1 and _is_value(rows[0][1][0], lines):
        return rows
    if header == columns:
        return rows[1:]
    if any(header.count(column) > 1 for column in columns):
        raise Place(str(path), rows[0][0], " | ".join(header)).error("the header names a column twice")
    for line, fields in rows:
        if len(fields) != len(header):
            raise Place(str(path), line, " | ".join(fields)).error(f"the header has {len(header)} fields")
    positions = list(map(header.index, columns))
    return [(line, [fields[i] for i in positions]) for line, fields in rows[1:]]


def _is_value(word: str, lines: Mapping[str, Lines]) -> bool:
    """A graph may have a value that is called "value"."""
    edges = chain(lines.get("node_input", ()), lines.get("node_output", ()))
    # Every edge has a slot or a port, which tells it from a header.
    return any(word in fields and any(map(str.isdecimal, fields)) for _, fields in edges)


def from_tables(tables: Mapping[str, Any], format: Format) -> FactModel:
    """`tables` holds a DataFrame, or a list of rows, for each relation."""
    relations = schema(format.name)
    for name in _REQUIRED:
        if name not in tables:
            raise InputError(f"the relations lack {name}")
    return _model(typed_rows(tables, relations), relations, format, "a set of relations")


def typed_rows(tables: Mapping[str, Any], relations: Mapping[str, Relation]) -> dict[str, list[Row]]:
    for name in tables.keys() - relations.keys():
        raise InputError(f"unknown relation {printable(name)}{suggestion(str(name), relations)}")
    return {
        name: parse_rows(name, _lines(table, relations[name]), relations[name])
        for name, table in tables.items()
    }


def _lines(table: Any, relation: Relation) -> Lines:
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
    rows = (row if isinstance(row, list | tuple) else [row] for row in table)
    return list(enumerate(([_text(cell) for cell in row] for row in rows), 1))


def _refuse_misplaced_columns(given: Sequence[object], relation: Relation) -> None:
    """Columns that are matched by position must not carry the name of another position."""
    columns = [column.name for column in relation.columns]
    for position, name in enumerate(given):
        if name in columns and columns.index(str(name)) != position:
            raise InputError(
                f"{relation.name} has its column {name} out of place; name all of {', '.join(columns)}"
            )


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _model(
    rows: Mapping[str, Sequence[Row]], relations: Mapping[str, Relation], format: Format, what: str
) -> FactModel:
    trimmed = {name: _trimmed(table, relations[name]) for name, table in rows.items()}
    for node, op in trimmed["node_op"]:
        if not op:
            raise InputError(f"the node {node!r} has no operator in node_op")
    model = FactModel.from_keys(trimmed, relations, format, what)
    check_structure(model)
    return model


def _trimmed(rows: Sequence[Row], relation: Relation) -> Sequence[Row]:
    """An operator with a stray space would silently be an unknown one."""
    trims = [column.name in _TRIMMED for column in relation.columns]
    if not any(trims):
        return rows
    return [
        tuple(cell.strip() if trim else cell for cell, trim in zip(row, trims, strict=True)) for row in rows
    ]
