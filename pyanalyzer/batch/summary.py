"""The summary table of a run."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json
from pyarrow import parquet

from pyanalyzer.batch.folder import EMPTY, RELATIONS, SUMMARY, remove_scratch_files, storable
from pyanalyzer.batch.ledger import Ledger
from pyanalyzer.util.files import new_file

_TEXT, _COUNT, _REAL = pa.string(), pa.int64(), pa.float64()
_SCHEMA = pa.schema(
    {
        "model": _TEXT,
        "status": _TEXT,
        "error": _TEXT,
        "seconds": _REAL,
        "peak_memory_bytes": _COUNT,
        "nodes": _COUNT,
        "dead_nodes": _COUNT,
        "shape_coverage": _REAL,
        "arena_bytes": _COUNT,
        "no_arena_reason": _TEXT,
        "matches": _COUNT,
        "pruned": _TEXT,
        "pruned_nodes": _COUNT,
        "pruned_plan": _TEXT,
        "rewritten": _TEXT,
        "rewritten_nodes": _COUNT,
        "rewritten_plan": _TEXT,
    }
)
_NAMES = _SCHEMA.names
_ROWS_AT_ONCE = 1000


def write_summary(folder: Path, models: Sequence[str], ledger: Ledger) -> dict[str, str | None]:
    """Returns the digest of each model."""
    for name, columns in ledger.job.data_sets.items():
        (folder / RELATIONS / name).mkdir(exist_ok=True)
        remove_scratch_files(folder / RELATIONS / name)
        with new_file(folder / RELATIONS / name / EMPTY) as scratch:
            fields = [(column, _COUNT if kind == "number" else _TEXT) for column, kind in columns]
            parquet.ParquetWriter(scratch, pa.schema([("model", _TEXT), *fields])).close()
    inputs: dict[str, str | None] = {}
    with new_file(folder / SUMMARY) as scratch, parquet.ParquetWriter(scratch, _SCHEMA) as writer:
        for start in range(0, len(models), _ROWS_AT_ONCE):
            rows = [_row(folder, model, ledger) for model in models[start : start + _ROWS_AT_ONCE]]
            inputs |= {row["model"]: row["content"] for row in rows}
            writer.write_table(_table(rows))
    return inputs


def _table(rows: Sequence[dict[str, Any]]) -> pa.Table:
    """By way of JSON: given Python's values, pyarrow imports pandas, which slows an unchanged rerun."""
    text = "\n".join(json.dumps({name: row.get(name) for name in _NAMES}) for row in rows).encode()
    reading = arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    return arrow_json.read_json(pa.BufferReader(text), reading, arrow_json.ParseOptions(_SCHEMA))


def _row(folder: Path, model: str, ledger: Ledger) -> dict[str, Any]:
    row: dict[str, Any] = ledger.entry(model) | {"model": model}
    for part, figures in row.pop("parts").items():
        row |= figures
        if part in ledger.job.written:
            row[part] = str(ledger.place(model, part).absolute().relative_to(folder) / figures["name"])
    return {key: storable(value) if isinstance(value, str) else value for key, value in row.items()}
