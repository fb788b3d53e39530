"""Rows as Parquet."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pyarrow import parquet

from pyanalyzer.batch.job import Columns
from pyanalyzer.datalog.syntax import Column, Relation, Row
from pyanalyzer.reasoner import Answer


def write_rows(path: Path, model: str, columns: Columns, rows: Sequence[Row]) -> None:
    relation = Relation("", tuple(Column(name, kind, kind) for name, kind in [("model", "symbol"), *columns]))
    parquet.write_table(Answer(relation, [(model, *row) for row in rows]).table(), path)
