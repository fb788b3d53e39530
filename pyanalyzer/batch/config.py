"""The options of each model of a run, from a TOML file and from arguments."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.batch.worker_pool import limits_of
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import PathLike, read_bytes, read_toml
from pyanalyzer.util.messages import printable, suggestion

Options = dict[str, Any]
_SIZES = dict, "a table, such as { batch = 1 }"
_WHOLE, _SECONDS = (int, "a whole number"), (int | float, "a number")
_TYPES: Mapping[str, tuple[Any, str]] = {
    "dims": _SIZES,
    "shapes": (dict, 'a table of lists, such as { "input.1" = [1, 3] }'),
    "bounds": _SIZES,
    "functions": (list | tuple, "a list of paths"),
    "keep_going": (bool, "true or false"),
    "schedule": (str | Path, 'a path, or "any"'),
    "opset": _WHOLE,
    "time_limit": _SECONDS,
    "max_seconds": _SECONDS,
    "max_memory": _WHOLE,
}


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
            _checked(table, "at the top", self.path), _checked(given, "among the arguments", None)
        )
        self.sections = {
            name: _checked(each, f'under [models."{name}"]', self.path) for name, each in sections.items()
        }

    def options(self, model: str) -> Options:
        options = self.common
        for pattern, section in self.sections.items():
            options = _merged(options, section) if _covers(pattern, model) else options
        return options

    def files(self) -> list[Path]:
        """The TOML file, and the schedules and functions that any options name."""
        named = [Path(file) for each in (self.common, *self.sections.values()) for file in named_files(each)]
        return [self.path, *named] if self.path else named

    def warn_of_unused(self, models: Sequence[str]) -> None:
        for pattern in self.sections:
            if not any(_covers(pattern, model) for model in models):
                warnings.warn(f'no model is covered by [models."{pattern}"] in {self.path}', stacklevel=3)


def _checked(options: Options, where: str, path: Path | None) -> Options:
    """Left to each model, a slip here would cost a finished run all its rows."""
    try:
        for key, value in options.items():
            _check_type(key, value, where)
        options = _absolute(options, path.parent if path else Path())
        Settings(*(options.get(key, {}) for key in ("dims", "shapes", "bounds")))
        PlanRequest(seconds=options.get("time_limit"))
        limits_of(options)
        for file in named_files(options):
            read_bytes(Path(file))
    except InputError as error:
        raise InputError(printable(f"{path}: {error}" if path else error)) from None
    return options


def _check_type(key: str, value: Any, where: str) -> None:
    if key not in _TYPES:
        hint = suggestion(key, _TYPES) or "; put a name with a dot in quotes" * isinstance(value, dict)
        raise InputError(f"{key!r} {where} is none of {', '.join(_TYPES)}{hint}")
    kind, wanted = _TYPES[key]
    if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
        raise InputError(f"{key} {where} has the wrong type of value; it takes {wanted}")
    if key == "shapes" and not all(isinstance(shape, list | tuple) for shape in value.values()):
        raise InputError(f'shapes {where} takes lists, such as "input.1" = [1, 3]')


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
    options = dict(options)
    if "functions" in options:
        options["functions"] = [str((folder / str(each)).absolute()) for each in options["functions"]]
    if options.get("schedule", "any") != "any":
        options["schedule"] = str((folder / options["schedule"]).absolute())
    return options
