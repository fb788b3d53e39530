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
    """Each by its path as the user spelled it. That is its name in the results."""
    found: dict[Path, str] = {}
    for text in map(str, paths):
        if os.path.lexists(text):
            models = _within(Path(text)) if Path(text).is_dir() else [Path(text)]
        else:
            matched = map(Path, sorted(glob.glob(text, recursive=True)))  # noqa: PTH207 - it may be absolute
            # What a run has written is no part of the zoo, unless the glob starts inside that run.
            named = Path(re.split(r"[*?[]", text)[0])
            models = [
                model
                for path in matched
                if not any(is_run(each) for each in path.parents if not named.is_relative_to(each))
                for model in _within(path)
            ]
        if not (models := list(models)):
            raise InputError(
                f"there is no model in {text}" if os.path.lexists(text) else f"no model is at {text}"
            )
        for model in models:
            found.setdefault(model.parent.resolve() / model.name, str(model))
    return sorted(found.values())


def _within(path: Path) -> Iterator[Path]:
    if any(format.is_model(path) for format in FORMATS):
        yield path
    elif path.is_dir() and not is_run(path):
        for inner in sorted(path.iterdir()):
            if not inner.name.startswith(".") and not (inner.is_symlink() and inner.is_dir()):
                yield from _within(inner)
