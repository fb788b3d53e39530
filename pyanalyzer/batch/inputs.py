"""Find the models of a run."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyanalyzer.batch.folder import is_run
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import PathLike


def find_models(paths: Iterable[PathLike]) -> list[str]:
    """List the models that some files, folders and globs name, each once.

    A model's name in the results is its path as the user spelled it.
    """
    found: dict[Path, str] = {}
    for text in map(str, paths):
        for model in _models_named_by(text):
            found.setdefault(model.parent.resolve() / model.name, str(model))
    return sorted(found.values())


def _models_named_by(text: str) -> list[Path]:
    """List the models of one argument. Raises InputError if it has none."""
    if not os.path.lexists(text):
        models = [model for path in _matches(text) for model in _within(path)]
        if not models:
            raise InputError(f"no model is at {text}")
        return models
    if not Path(text).is_dir():
        return [Path(text)]
    models = list(_within(Path(text)))
    if not models:
        raise InputError(f"there is no model in {text}")
    return models


def _matches(pattern: str) -> Iterator[Path]:
    """Expand a glob. What a run has written is left out, unless the glob starts inside that run."""
    start = Path(re.split(r"[*?[]", pattern)[0])
    for path in map(Path, sorted(glob.glob(pattern, recursive=True))):  # noqa: PTH207 - it may be absolute
        entered = [folder for folder in path.parents if not start.is_relative_to(folder)]
        if not any(map(is_run, entered)):
            yield path


def _within(path: Path) -> Iterator[Path]:
    """Yield the models at or below a path. Hidden files, linked folders and runs are left out."""
    if any(format.is_model(path) for format in FORMATS):
        yield path
    elif path.is_dir() and not is_run(path):
        for inner in sorted(path.iterdir()):
            if not inner.name.startswith(".") and not (inner.is_symlink() and inner.is_dir()):
                yield from _within(inner)
