"""Run a batch: find what is left to do, hand it out, and take in the results."""

from __future__ import annotations

import secrets
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pyanalyzer.batch import folder as layout
from pyanalyzer.batch.config import Config, Options, named_files
from pyanalyzer.batch.digests import code_digest, digest, file_digest
from pyanalyzer.batch.executors import Workers
from pyanalyzer.batch.isolating import run_task
from pyanalyzer.batch.job import Task
from pyanalyzer.batch.ledger import Entry, Ledger, files_of, stamp
from pyanalyzer.batch.requests import Request
from pyanalyzer.batch.summary import write_summary
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.texts import one_line

_NO_PART_OF_A_KEY = ("max_seconds", "max_memory")


@dataclass
class Progress:
    """`changed` is told how many models are done, and of how many."""

    changed: Callable[[int, int], None] | None = None
    total: int = 0
    done: int = 0
    worked_on: int = 0
    failures: dict[str, str] = field(default_factory=dict)

    def count(self, *, worked: bool) -> None:
        self.done, self.worked_on = self.done + 1, self.worked_on + worked
        if self.changed:
            self.changed(self.done, self.total)


@dataclass
class _Started:
    task: Task
    entry: Entry
    key: str
    stamps: object


def run(
    request: Request,
    models: Sequence[str],
    config: Config,
    folder: Path,
    workers: Workers,
    progress: Progress,
) -> None:
    if layout.is_run(folder):
        home = folder.resolve()
        for model in (each for each in models if Path(each).resolve().is_relative_to(home)):
            raise InputError(
                f"{model} is inside {folder}, where this run would remove it; choose another folder"
            )
    try:
        with layout.claimed(folder), closing(Ledger(folder, request.job)) as ledger:
            _Run(request, config, folder.absolute(), ledger, progress).all(models, *workers)
    except sqlite3.Error as error:
        hint = f"; if {layout.LEDGER} is damaged, remove it to start afresh"
        raise AnalyzerError(f"cannot keep the ledger of {folder}: {error}{hint}") from None
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot write a run to {error.filename}: {error.strerror}") from None


class _Run:
    def __init__(
        self, request: Request, config: Config, folder: Path, ledger: Ledger, progress: Progress
    ) -> None:
        self.request, self.job, self.config, self.folder = request, request.job, config, folder
        self.ledger, self.progress = ledger, progress
        self.started: dict[Future[dict[str, Any]], _Started] = {}
        self.formats: set[str] = set()
        self.staging = folder / layout.STAGING / secrets.token_hex(6)

    def all(self, models: Sequence[str], workers: Executor, room: int) -> None:
        shutil.rmtree(self.staging.parent, ignore_errors=True)
        self.staging.mkdir(parents=True)
        self.ledger.sweep(models)
        self.progress.total += len(models)
        for model in largest_first(models):
            if started := self._left_to_do(model):
                self.started[workers.submit(run_task, started.task)] = started
                self._take_in(room - 1)
        self._take_in(0)
        shutil.rmtree(self.staging.parent, ignore_errors=True)
        inputs = write_summary(self.folder, models, self.ledger)
        layout.write_manifest(
            self.folder,
            finished=True,
            version=version("pyanalyzer"),
            code=self.job.code,
            profile=self.job.profile,
            relations={name: dict(columns) for name, columns in self.job.data_sets.items()},
            files={name: layout.file_count(self.folder, name) for name in self.job.data_sets},
            rules={part: self.request.digests(part, self.formats) for part in self.job.parts},
            inputs=inputs,
        )

    def _left_to_do(self, model: str) -> _Started | None:
        ledger, options, path = self.ledger, self.config.options(model), Path(model).absolute()
        entry, stamps = ledger.entry(model), _stamps(path)
        try:
            content = ledger.content(model)
            key = key_of(content, options)
        except InputError as error:
            self._fail(model, entry, {"status": "failed", "error": str(error)})
            return None
        has_weights = all(stamp(Path(file)) == was for file, was in entry.get("weights", {}).items())
        stale = [
            part for part in self.job.parts if not (has_weights and self._is_done(model, entry, part, key))
        ]
        entry = ledger.forget(model, entry, {*stale, *entry["parts"].keys() - self.job.parts})
        if not stale:
            self.formats.add(entry["operators"])
            self.progress.count(worked=False)
            return None
        return _Started(
            Task(self.job, model, path, options, stale, self.staging),
            entry | {"content": content},
            key,
            stamps,
        )

    def _is_done(self, model: str, entry: Entry, part: str, key: str) -> bool:
        done = entry["parts"].get(part)
        return (
            done is not None
            and (done["key"], done["rules"]) == (key, self.request.digest(entry["operators"], part))
            and done["has_file"] == self.ledger.place(model, part).exists()
        )

    def _take_in(self, most_left: int) -> None:
        while len(self.started) > most_left:
            for future in wait(self.started, return_when=FIRST_COMPLETED).done:
                self._finish(self.started.pop(future), future)

    def _finish(self, started: _Started, future: Future[dict[str, Any]]) -> None:
        model = started.task.model
        try:
            outcome = future.result()
        except Exception as error:  # a cluster has errors of its own, such as a worker that keeps dying
            outcome = {"status": "crashed", "error": f"{type(error).__name__}: {one_line(error)}"}
        folder = outcome.pop("folder", None)
        if outcome["status"] == "ok" and _stamps(started.task.path) != started.stamps:
            outcome = {"status": "failed", "error": "the model changed while it was read"}
        if outcome["status"] != "ok":
            self._fail(model, started.entry, outcome)
            return
        fresh = {part: each | {"key": started.key} for part, each in outcome["parts"].items()}
        entry = {"content": started.entry["content"], **outcome, "parts": started.entry["parts"] | fresh}
        self.ledger.accept(
            model, entry, {part: folder / part for part, each in fresh.items() if each["has_file"]}
        )
        folder.rmdir()
        self.formats.add(entry["operators"])
        self.progress.count(worked=True)

    def _fail(self, model: str, entry: Entry, outcome: Entry) -> None:
        """A model that fails has no rows, and is tried again by the next run."""
        self.ledger.forget(model, entry, self.job.parts)
        self.ledger.write(model, entry := {"content": entry.get("content"), **outcome, "parts": {}})
        self.progress.failures[model] = entry["error"]
        self.progress.count(worked=True)


def largest_first(models: Iterable[str]) -> list[str]:
    """So that no core is left waiting for one at the end."""
    return sorted(models, key=lambda model: stamp(Path(model)) or [], reverse=True)


def key_of(content: str, options: Options) -> str:
    """A digest of all that a model's results depend on, other than rules and external weights."""
    telling = {key: value for key, value in options.items() if key not in _NO_PART_OF_A_KEY}
    return digest(code_digest(), content, telling, list(map(file_digest, named_files(options))))


def _stamps(model: Path) -> object:
    with suppress(OSError):
        return list(map(stamp, files_of(model)))
    return None
