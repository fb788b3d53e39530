"""Refuse a place for results before the work, so that none is wasted."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pyanalyzer.errors import InputError
from pyanalyzer.report.page import refuse_page_name

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


def file_to_write(text: str | Path) -> Path:
    path = Path(text)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.is_file() or not path.exists():  # /dev/null or a pipe is written to as it is
        _require_writable(path.parent, path)
    return path


def page_to_write(text: str) -> Path:
    refuse_page_name(Path(text))
    return file_to_write(text)


def folder_to_write(text: str | Path) -> Path:
    """Those above it are made as needed."""
    path = Path(text)
    _require_writable(next(each for each in (path, *path.parents) if each.exists()), path)
    return path


def _require_writable(folder: Path, target: Path) -> None:
    if not folder.exists():
        raise InputError(f"cannot write {target}: the folder {folder} does not exist")
    if not folder.is_dir():
        raise InputError(f"cannot write {target}: {folder} is a file")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {target}: the folder {folder} is read-only")


def require_place_for_model(graph: "Graph", path: Path, other_inputs: Iterable[Path] = ()) -> None:
    if graph.reasoner.model.is_saved_as_folder:
        folder_to_write(path)
    else:
        file_to_write(path)
    graph.refuse_to_save(path, other_inputs)
