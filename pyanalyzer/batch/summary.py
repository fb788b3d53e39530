"""The summary table of a run."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json
from pyarrow import parquet

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.batch.folder import RELATIONS, SCHEMA_FILE, SUMMARY, remove_scratch_files, storable
from pyanalyzer.batch.job import BatchJob
from pyanalyzer.batch.ledger import Ledger
from pyanalyzer.datalog.syntax import NUMBER
from pyanalyzer.util.files import new_file

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}
_COMMON_COLUMNS: dict[str, type] = {
    "model": str,
    "status": str,
    "error": str,
    "seconds": float,
    "peak_memory_bytes": int,
    "nodes": int,
}
_ROWS_AT_ONCE = 1000


def write_schema_files(folder: Path, job: BatchJob) -> None:
    """Write a file with no rows for each data set, so that it has columns even if no model has rows."""
    for name, columns in job.data_sets.items():
        data_set = folder / RELATIONS / name
        data_set.mkdir(exist_ok=True)
        remove_scratch_files(data_set)
        fields = [(column, pa.int64() if kind == NUMBER else pa.string()) for column, kind in columns]
        with new_file(data_set / SCHEMA_FILE) as scratch:
            parquet.ParquetWriter(scratch, pa.schema([("model", pa.string()), *fields])).close()


def write_summary(folder: Path, models: Sequence[str], ledger: Ledger) -> dict[str, str | None]:
    """Write one row for each model from the ledger. Returns the digest of each model, for the manifest."""
    schema = _schema()
    digests: dict[str, str | None] = {}
    with new_file(folder / SUMMARY) as scratch, parquet.ParquetWriter(scratch, schema) as writer:
        for start in range(0, len(models), _ROWS_AT_ONCE):
            rows = [_row(folder, model, ledger) for model in models[start : start + _ROWS_AT_ONCE]]
            digests |= {row["model"]: row["content"] for row in rows}
            writer.write_table(_table(rows, schema))
    return digests


def _schema() -> pa.Schema:
    """List the columns of every analysis, whether it ran or not, so that all runs have the same."""
    columns = dict(_COMMON_COLUMNS)
    for analysis in ANALYSES:
        for figures in analysis.relation_figures:
            columns.update(figures.summary_columns)
        for data_set in analysis.data_sets:
            columns.update(data_set.summary_columns)
    for name in ANALYSES.written_models:
        columns |= {name: str, f"{name}_nodes": int, f"{name}_plan": str}
    return pa.schema({name: _ARROW_TYPES[kind] for name, kind in columns.items()})


def _table(rows: Sequence[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    """Make a table by way of JSON. Given Python's values, pyarrow imports pandas, which slows a rerun."""
    names = schema.names
    text = "\n".join(json.dumps({name: row.get(name) for name in names}) for row in rows).encode()
    reading = arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    return arrow_json.read_json(pa.BufferReader(text), reading, arrow_json.ParseOptions(schema))


def _row(folder: Path, model: str, ledger: Ledger) -> dict[str, Any]:
    row: dict[str, Any] = ledger.entry(model) | {"model": model}
    for part, record in row.pop("parts").items():
        row |= record
        if part in ledger.job.written:
            row[part] = str(ledger.path_of(model, part).absolute().relative_to(folder) / record["name"])
    return {key: storable(value) if isinstance(value, str) else value for key, value in row.items()}
