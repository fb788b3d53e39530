"""The models of a run, and the options of each."""

from __future__ import annotations

import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pyanalyzer.batch.folder import is_run
from pyanalyzer.errors import InputError
from pyanalyzer.files import PathLike, read_bytes, read_toml, uncompressed_name
from pyanalyzer.formats.opening import MODEL_SUFFIXES, is_fact_folder, is_ge
from pyanalyzer.inference.settings import Settings
from pyanalyzer.memory.requests import Request
from pyanalyzer.texts import suggestion

Options = dict[str, Any]
_TYPES: Mapping[str, Any] = {
    "dims": dict,
    "shapes": dict,
    "bounds": dict,
    "functions": list | tuple,
    "keep_going": bool,
    "schedule": str | Path,
    "opset": int,
    "time_limit": int | float,
    "max_seconds": int | float,
    "max_memory": int,
}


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
    if not path.is_dir():
        yield from [path] * _is_model(path)
    elif is_fact_folder(path):
        yield path
    elif not is_run(path):
        for inner in sorted(path.iterdir()):
            if not inner.name.startswith(".") and not (inner.is_symlink() and inner.is_dir()):
                yield from _within(inner)


def _is_model(path: Path) -> bool:
    suffix = uncompressed_name(path).suffix.lower()
    try:
        return suffix in MODEL_SUFFIXES or (suffix == ".txt" and is_ge(path))
    except InputError:
        return path.name.startswith("ge_proto")


class Config:
    """Later options win: those at the top of the file, those `given`, then each `[models."GLOB"]`."""

    def __init__(self, path: PathLike | None, given: Options) -> None:
        self.path = None if path is None else Path(path)
        table = read_toml(self.path) if self.path else {}
        sections = table.pop("models", {})
        if not isinstance(sections, dict) or not all(isinstance(each, dict) for each in sections.values()):
            raise InputError(
                f'{path}: the options of some models go under a heading such as [models."*.onnx"]'
            )
        self.common = _merged(
            self._checked(table, "at the top", self.path), self._checked(given, "among the arguments", None)
        )
        self.sections = {
            name: self._checked(each, f'under [models."{name}"]', self.path)
            for name, each in sections.items()
        }

    @staticmethod
    def _checked(options: Options, where: str, path: Path | None) -> Options:
        start = f"{path}: " if path else ""
        for key, value in options.items():
            if key not in _TYPES:
                quoting = "; put a name with a dot in quotes" * isinstance(value, dict)
                hint = suggestion(key, _TYPES) or quoting
                raise InputError(f"{start}{key!r} {where} is none of {', '.join(_TYPES)}{hint}")
            is_shapeless = (
                key == "shapes"
                and isinstance(value, dict)
                and not all(isinstance(x, list | tuple) for x in value.values())
            )
            if is_shapeless:
                raise InputError(f'{start}shapes {where} takes lists, such as "input.1" = [1, 3]')
            if not isinstance(value, _TYPES[key]) or isinstance(value, bool) != (key == "keep_going"):
                raise InputError(f"{start}{key} {where} has the wrong type of value")
        options = _absolute(options, path.parent if path else Path())
        # Left to each model, a slip here would cost a finished run all its rows.
        try:
            Settings(*(options.get(key, {}) for key in ("dims", "shapes", "bounds")))
            Request(seconds=options.get("time_limit"))
            for file in named_files(options):
                read_bytes(Path(file))
        except InputError as error:
            raise InputError(f"{start}{error}") from None
        return options

    def options(self, model: str) -> Options:
        options = self.common
        for pattern, section in self.sections.items():
            options = _merged(options, section) if _covers(pattern, model) else options
        return options

    def warn_of_unused(self, models: Sequence[str]) -> None:
        for pattern in self.sections:
            if not any(_covers(pattern, model) for model in models):
                warnings.warn(f'no model is covered by [models."{pattern}"] in {self.path}', stacklevel=3)


def named_files(options: Options) -> list[str]:
    return [*options.get("functions", ()), *{options.get("schedule", "any")} - {"any"}]


def _covers(pattern: str, model: str) -> bool:
    pattern = pattern.removeprefix("./")
    return (
        f"/{model}".endswith(f"/{pattern}")
        or fnmatchcase(model, pattern)
        or fnmatchcase(model, f"*/{pattern}")
    )


def _merged(options: Options, later: Options) -> Options:
    return options | {
        key: options.get(key, {}) | value if isinstance(value, dict) else value
        for key, value in later.items()
    }


def _absolute(options: Options, folder: Path) -> Options:
    """A worker may run in another folder."""
    files = {"functions": [str((folder / str(each)).absolute()) for each in options.get("functions", ())]}
    if options.get("schedule", "any") != "any":
        files["schedule"] = str((folder / options["schedule"]).absolute())  # type: ignore[assignment]
    return options | {key: value for key, value in files.items() if value}
