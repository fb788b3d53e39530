"""Facts as users write them, turned into tables of ids."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

from pyanalyzer.datalog.syntax import Relation, Row
from pyanalyzer.datalog.tables import QUOTED_TABS, parse_rows, records
from pyanalyzer.errors import InputError
from pyanalyzer.formats.facts.folder import MANIFEST, SUFFIX, read_manifest
from pyanalyzer.formats.facts.model import FactModel
from pyanalyzer.formats.structure import check_structure
from pyanalyzer.rulebook import load_rules, schema
from pyanalyzer.texts import suggestion

_REQUIRED = ("node_op", "model_output")
_TRIMMED = {"op", "dtype", "format"}
Lines = list[tuple[int, list[str]]]


def from_folder(folder: Path) -> FactModel:
    manifest = read_manifest(folder)
    operators = str(manifest.get("operators", "onnx"))
    relations = schema(operators)
    paths = {name: path for name in relations if (path := folder / f"{name}{SUFFIX}").is_file()}
    # A misnamed file would read as an empty relation, and so as a graph with fewer edges.
    for path in sorted(set(folder.iterdir()) - {*paths.values(), folder / MANIFEST}):
        meant = get_close_matches(path.stem.lower(), relations, n=1, cutoff=0.85)
        if (
            meant
            and meant[0] not in paths
            and path.stem.lower() not in load_rules(operators).relations.keys() - meant
        ):
            raise InputError(f"{path} is not read; call it {meant[0]}{SUFFIX}, with tabs between the fields")
    for name in (*_REQUIRED, *manifest["relations"]):
        if name not in paths:
            cause = f"{MANIFEST} lists" if name in manifest["relations"] else "a fact folder needs"
            raise InputError(f"{folder} has no {name}{SUFFIX}, which {cause}")
    lines = {
        name: [
            each
            for each in records(path, QUOTED_TABS)
            if any(each[1]) and (len(each[1]) > 1 or each[1][0].strip())
        ]
        for name, path in paths.items()
    }
    _drop_headers(lines, relations)
    rows = {name: parse_rows(str(paths[name]), lines[name], relations[name]) for name in lines}
    return _model(rows, relations, operators, "a fact folder")


def _drop_headers(lines: Mapping[str, Lines], relations: Mapping[str, Relation]) -> None:
    """Drop each first line that names the columns, unless it is the name of something in the graph."""
    for name, rows in lines.items():
        columns = [column.name for column in relations[name].columns]
        if rows and [cell.strip().lower() for cell in rows[0][1]] == columns:
            edges = chain(lines.get("node_input", ())[1:], lines.get("node_output", ()))
            if len(columns) > 1 or not any(
                fields[-1] == rows[0][1][0] and fields[1:2] != ["port"] for _, fields in edges
            ):
                del rows[0]


def from_tables(tables: Mapping[str, Any], operators: str = "onnx") -> FactModel:
    """`tables` holds a DataFrame, or a list of rows, for each relation."""
    relations = schema(operators)
    for name in _REQUIRED:
        if name not in tables:
            raise InputError(f"the relations lack {name}")
    return _model(typed_rows(tables, relations), relations, operators, "a set of relations")


def typed_rows(tables: Mapping[str, Any], relations: Mapping[str, Relation]) -> dict[str, list[Row]]:
    for name in tables.keys() - relations.keys():
        raise InputError(f"unknown relation {name}{suggestion(str(name), relations)}")
    return {
        name: parse_rows(name, _lines(table, relations[name]), relations[name])
        for name, table in tables.items()
    }


def _lines(table: Any, relation: Relation) -> Lines:
    if hasattr(table, "itertuples"):
        columns = [column.name for column in relation.columns]
        table = table[columns] if set(columns) <= set(table.columns) else table
        if table.isna().any(axis=None):
            raise InputError(f"{relation.name} has a missing cell")
        table = table.itertuples(index=False)
    if isinstance(table, str) or not isinstance(table, Iterable):
        raise InputError(f"{relation.name} must be a table or a list of rows")
    rows = (row if isinstance(row, list | tuple) else [row] for row in table)
    return list(enumerate(([_text(cell) for cell in row] for row in rows), 1))


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _model(
    rows: Mapping[str, Sequence[Row]], relations: Mapping[str, Relation], operators: str, what: str
) -> FactModel:
    # An operator with a stray space would silently be an unknown one.
    rows = {
        name: [
            tuple(
                cell.strip() if column.name in _TRIMMED else cell
                for cell, column in zip(row, relations[name].columns, strict=True)
            )
            for row in table
        ]
        if _TRIMMED.intersection(column.name for column in relations[name].columns)
        else table
        for name, table in rows.items()
    }
    model = FactModel.from_keys(rows, relations, operators, what)
    check_structure(model)
    return model
