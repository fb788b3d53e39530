"""The layout of a fact folder, and writing one."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.datalog.tables import QUOTED_TABS, format_rows
from pyanalyzer.engines.export import declaration_lines, type_lines
from pyanalyzer.errors import InputError
from pyanalyzer.files import new_folder, read_json
from pyanalyzer.formats.model import Model
from pyanalyzer.rulebook import load_rules, schema

FORMAT = 1
MANIFEST, SCHEMA, SUFFIX = "manifest.json", "schema.dl", ".facts"


def read_manifest(folder: Path) -> dict[str, Any]:
    """A folder with no manifest is of format 1, now and in every later release."""
    path = folder / MANIFEST
    manifest = read_json(path) if path.exists() else {"format": 1}
    if not isinstance(manifest, dict) or type(manifest.get("format")) is not int:
        raise InputError(f'{path} needs a version number, as in {{"format": {FORMAT}}}')
    if manifest["format"] != FORMAT:
        raise InputError(f"{path} is of format {manifest['format']}; this release reads format {FORMAT}")
    if not isinstance(manifest.setdefault("relations", {}), dict):
        raise InputError(f'{path}: "relations" must map each relation to its columns')
    return manifest


def write_folder(model: Model, folder: Path, rows: Callable[[str], Rows] | None = None) -> None:
    """`rows` gives each relation, if the model alone does not."""
    relations = schema(model.operators)
    _check_replaceable(folder)
    declarations = type_lines(load_rules(model.operators))
    with new_folder(folder) as scratch:
        for name, relation in relations.items():
            text = format_rows((rows or model.rows)(name), len(relation.columns), QUOTED_TABS)
            (scratch / f"{name}{SUFFIX}").write_bytes(text.encode())
            declarations += ["", *declaration_lines(relation, is_input=True)]
        (scratch / SCHEMA).write_text("\n".join(declarations) + "\n", encoding="utf-8")
        columns = {name: [column.name for column in relation.columns] for name, relation in relations.items()}
        manifest = {"format": FORMAT, "operators": model.operators, "relations": columns}
        (scratch / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def _check_replaceable(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or folder.samefile("."):
        raise InputError(f"cannot write facts to {folder}: it is a file, or the current folder")
    written = read_manifest(folder)["relations"]
    ours = {MANIFEST, SCHEMA, *(name + SUFFIX for name in written)} if written else set()
    if other := sorted(path.name for path in folder.iterdir() if path.name not in ours):
        raise InputError(f"{folder} holds {other[0]}, which pyanalyzer did not write; choose another folder")
