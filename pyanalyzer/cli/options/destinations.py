"""Check the paths that a command will write to before it starts, so that no work is wasted."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pyanalyzer.errors import InputError
from pyanalyzer.report.page import refuse_page_name

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


def file_to_write(text: str | Path) -> Path:
    """Parse the path of an output file, and refuse one that cannot be written."""
    path = Path(text)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.is_file() or not path.exists():  # /dev/null or a pipe is written to as it is
        _require_writable(path.parent, path)
    return path


def page_to_write(text: str) -> Path:
    """Parse the path of an HTML page, and refuse one that cannot be written."""
    refuse_page_name(Path(text))
    return file_to_write(text)


def folder_to_write(text: str | Path) -> Path:
    """Parse the path of an output folder. The folders above it need not exist yet."""
    path = Path(text)
    nearest_existing = next(each for each in (path, *path.parents) if each.exists())
    _require_writable(nearest_existing, path)
    return path


def _require_writable(folder: Path, target: Path) -> None:
    if not folder.exists():
        raise InputError(f"cannot write {target}: the folder {folder} does not exist")
    if not folder.is_dir():
        raise InputError(f"cannot write {target}: {folder} is a file")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {target}: the folder {folder} is read-only")


def check_model_destination(graph: "Graph", path: Path, other_inputs: Iterable[Path] = ()) -> None:
    """Refuse a path for a model that cannot be written, is an input, or has another format's suffix."""
    from pyanalyzer.graph import state_of
    from pyanalyzer.operations.saving import refuse_to_save

    state = state_of(graph)
    if state.model.is_saved_as_folder:
        folder_to_write(path)
    else:
        file_to_write(path)
    refuse_to_save(state, path, other_inputs)
