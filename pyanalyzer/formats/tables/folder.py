"""The layout of a fact folder, and writing one."""

from __future__ import annotations

import json
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import load_rules, schema
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.datalog.tables import QUOTED_TABS, format_rows
from pyanalyzer.engines.export import declaration_lines, type_lines
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import new_folder, read_json

FORMAT = 1
"""The version of the layout, which the manifest states."""
MANIFEST = "manifest.json"
SCHEMA = "schema.dl"
SUFFIX = ".facts"


def read_manifest(folder: Path) -> dict[str, Any]:
    """Read and check a folder's manifest. A folder with none is of format 1, in every release."""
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
    """Write a model's relations. `rows` gives each of them, if the model alone does not."""
    rows_of = rows or model.rows
    relations = schema(model.operators)
    _check_replaceable(folder)
    declarations = type_lines(load_rules(model.operators))
    digests = {}
    with new_folder(folder) as scratch:

        def write(name: str, text: str) -> None:
            data = text.encode()
            (scratch / name).write_bytes(data)
            digests[name] = _digest(data)

        for name, relation in relations.items():
            write(name + SUFFIX, format_rows(rows_of(name), len(relation.columns), QUOTED_TABS))
            declarations += ["", *declaration_lines(relation, is_input=True)]
        write(SCHEMA, "\n".join(declarations) + "\n")
        columns = {name: [column.name for column in relation.columns] for name, relation in relations.items()}
        manifest = {"format": FORMAT, "operators": model.operators, "relations": columns, "digests": digests}
        (scratch / MANIFEST).write_bytes(_manifest_bytes(manifest))
        _check_replaceable(folder)  # again, since working out the rows can take minutes


def file_names(manifest: dict[str, Any]) -> set[str]:
    """Name the files of the fact folder that `manifest` describes."""
    return {MANIFEST, SCHEMA, *(name + SUFFIX for name in manifest["relations"])}


def _unchanged_files(folder: Path) -> list[Path]:
    """List the files in `folder` that `write_folder` wrote, and that nobody has changed since."""
    try:
        manifest = read_manifest(folder)
    except InputError:
        return []
    files = {path.name: path for path in folder.iterdir() if path.is_file() and not path.is_symlink()}
    # A manifest that is laid out in any other way was written or edited by hand.
    if MANIFEST not in files or files[MANIFEST].read_bytes() != _manifest_bytes(manifest):
        return []
    names = files.keys() & file_names(manifest)
    if isinstance(digests := manifest.get("digests"), dict):
        intact = [name for name in names if _digest(files[name].read_bytes()) == digests.get(name)]
    elif SCHEMA in files:
        # Release 0.1 kept no digests. It wrote the manifest last, so a newer file has been edited.
        written = files[MANIFEST].stat().st_mtime_ns
        intact = [name for name in names if files[name].stat().st_mtime_ns <= written]
    else:
        return []
    return [files[name] for name in (MANIFEST, *intact)]


def _manifest_bytes(manifest: dict[str, Any]) -> bytes:
    """Return the content of a manifest as `write_folder` writes it."""
    ours = {key: manifest[key] for key in ("format", "operators", "relations", "digests") if key in manifest}
    return (json.dumps(ours, indent=1) + "\n").encode()


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]


def _check_replaceable(folder: Path) -> None:
    """Refuse a folder that holds anything which replacing it would lose."""
    if not folder.exists():
        return
    if not folder.is_dir() or folder.samefile("."):
        raise InputError(f"cannot write facts to {folder}: it is a file, or the current folder")
    if others := sorted(set(folder.iterdir()) - set(_unchanged_files(folder))):
        raise InputError(
            f"{folder} holds {others[0].name}, which pyanalyzer did not write or which has changed since; "
            "choose another folder"
        )
