"""The options of each model of a run, from a TOML file and from arguments."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.batch.worker_pool import limits_of
from pyanalyzer.core.analysis import ModelOption
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import PathLike, read_bytes, read_toml
from pyanalyzer.util.messages import printable, suggestion

Options = dict[str, Any]
_ANY_ORDER = "any"
"""The one value of `schedule` that is not a path."""
_OPTIONS_OF_LOAD = (
    ModelOption("dims", (dict,), "a table, such as { batch = 1 }"),
    ModelOption("shapes", (dict,), 'a table of lists, such as { "input.1" = [1, 3] }'),
    ModelOption("bounds", (dict,), "a table, such as { batch = 1 }"),
    ModelOption("functions", (list, tuple), "a list of paths"),
    ModelOption("keep_going", (bool,), "true or false"),
    ModelOption("schedule", (str, Path), 'a path, or "any"'),
    ModelOption("max_seconds", (int, float), "a number"),
    ModelOption("max_memory", (int,), "a whole number"),
)


class Config:
    """The options of all the models of a run.

    Later options win: those at the top of the file, then those `given`, then each `[models."GLOB"]`.
    """

    def __init__(self, path: PathLike | None, given: Options) -> None:
        self.path = None if path is None else Path(path)
        table = read_toml(self.path) if self.path else {}
        sections = table.pop("models", {})
        if not isinstance(sections, dict) or not all(isinstance(each, dict) for each in sections.values()):
            raise InputError(
                f'{path}: the options of some models go under a heading such as [models."*.onnx"]'
            )
        self.common = merged_options(
            _checked(table, "at the top", self.path), _checked(given, "among the arguments", path=None)
        )
        self.sections = {
            glob: _checked(options, f'under [models."{glob}"]', self.path)
            for glob, options in sections.items()
        }

    def options(self, model: str) -> Options:
        """Return the options of one model."""
        return options_of(model, self.common, self.sections)

    def of_functions(self) -> Config:
        """Return the options that name files of functions, and no others."""

        def functions_in(options: Options) -> Options:
            return {key: value for key, value in options.items() if key == "functions"}

        config = Config(None, functions_in(self.common))
        config.sections = {glob: functions_in(section) for glob, section in self.sections.items()}
        return config

    def files(self) -> list[Path]:
        """List the TOML file, and the schedules and functions that any options name."""
        files = [self.path] if self.path else []
        for options in (self.common, *self.sections.values()):
            files += map(Path, named_files(options))
        return files

    def warn_of_unused(self, models: Sequence[str]) -> None:
        """Warn of each section that covers none of the models, since its glob is probably misspelt."""
        for glob in self.sections:
            if not any(covers(glob, model) for model in models):
                warnings.warn(f'no model is covered by [models."{glob}"] in {self.path}', stacklevel=3)


def options_of(model: str, common: Options, sections: Mapping[str, Options]) -> Options:
    """Override the `common` options with those of each section whose glob covers a model."""
    options = common
    for glob, section in sections.items():
        if covers(glob, model):
            options = merged_options(options, section)
    return options


def named_files(options: Mapping[str, Any]) -> list[str]:
    """List the files of functions, and the schedule, that some options name."""
    files = list(options.get("functions", ()))
    if _names_schedule(options):
        files.append(options["schedule"])
    return files


def _names_schedule(options: Mapping[str, Any]) -> bool:
    return bool(options.get("schedule", _ANY_ORDER) != _ANY_ORDER)


def _checked(options: Options, where: str, path: Path | None) -> Options:
    """Check some options, and return them with absolute paths.

    If this were left to each model, one slip would cost a finished run all its rows.
    """
    try:
        for key, value in options.items():
            _check_option(key, value, where)
        if not all(isinstance(shape, list | tuple) for shape in options.get("shapes", {}).values()):
            raise InputError(f'shapes {where} takes lists, such as "input.1" = [1, 3]')
        options = _with_absolute_paths(options, path.parent if path else Path())
        # These constructors refuse bad sizes and limits.
        Settings(
            dims=options.get("dims", {}), shapes=options.get("shapes", {}), bounds=options.get("bounds", {})
        )
        limits_of(options)
        for file in named_files(options):
            read_bytes(Path(file))
    except InputError as error:
        raise InputError(printable(f"{path}: {error}" if path else error)) from None
    return options


def _check_option(key: str, value: Any, where: str) -> None:
    known = {each.name: each for each in _OPTIONS_OF_LOAD} | ANALYSES.options
    if key not in known:
        hint = suggestion(key, known)
        if not hint and isinstance(value, dict):  # TOML reads a.b = 1 as a table called a
            hint = "; put a name with a dot in quotes"
        raise InputError(f"{key!r} {where} is none of {', '.join(known)}{hint}")
    option = known[key]
    is_bool_for_number = isinstance(value, bool) and bool not in option.types
    if not isinstance(value, option.types) or is_bool_for_number:
        raise InputError(f"{key} {where} has the wrong type of value; it takes {option.description}")
    if option.check:
        option.check(value)


def covers(glob: str, model: str) -> bool:
    """Say whether a glob fits the path of a model, or the end of that path."""
    glob = glob.removeprefix("./")
    is_literal_end = f"/{model}".endswith(f"/{glob}")  # a file's name may hold [ or *
    return is_literal_end or fnmatchcase(model, glob) or fnmatchcase(model, f"*/{glob}")


def merged_options(earlier: Options, later: Options) -> Options:
    """Override options with later ones. Tables, such as `dims`, are merged key by key."""
    merged = dict(earlier)
    for key, value in later.items():
        merged[key] = earlier.get(key, {}) | value if isinstance(value, dict) else value
    return merged


def _with_absolute_paths(options: Options, folder: Path) -> Options:
    """Resolve paths against `folder`, since a worker may run in another one."""
    options = dict(options)
    if "functions" in options:
        options["functions"] = [str((folder / str(each)).absolute()) for each in options["functions"]]
    if _names_schedule(options):
        options["schedule"] = str((folder / options["schedule"]).absolute())
    return options
