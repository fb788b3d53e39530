"""Run a batch: find what is left to do, hand it out, and take in the results."""

from __future__ import annotations

import secrets
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pyanalyzer.batch import folder as layout
from pyanalyzer.batch.cluster import SchedulerError
from pyanalyzer.batch.config import Config, Options, named_files
from pyanalyzer.batch.digests import code_digest, digest, file_digest
from pyanalyzer.batch.executors import Workers
from pyanalyzer.batch.job import Task
from pyanalyzer.batch.ledger import Entry, Ledger, files_of, stamp, stamps_of
from pyanalyzer.batch.request import BatchRequest
from pyanalyzer.batch.summary import write_summary
from pyanalyzer.batch.worker_pool import run_task, side_files_of
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.util.messages import one_line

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


def run(
    request: BatchRequest,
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
        own_files = [file for model in models if Path(model).is_dir() for file in files_of(Path(model))]
        layout.refuse_inputs_among_results(folder, [*own_files, *config.files(), *request.files()])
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
        self, request: BatchRequest, config: Config, folder: Path, ledger: Ledger, progress: Progress
    ) -> None:
        self.request, self.job, self.config, self.folder = request, request.job, config, folder
        self.ledger, self.progress = ledger, progress
        self.started: dict[Future[dict[str, Any]], _Started] = {}
        self.formats: set[str] = set()
        self.staging = folder / layout.STAGING / secrets.token_hex(6)

    def all(self, models: Sequence[str], workers: Executor, room: int) -> None:
        self.ledger.inventory.take_over(models, self.job.parts)
        if self.ledger.inventory.has_side_files():
            layout.refuse_inputs_among_results(self.ledger.folder, self._side_files(models, workers))
        layout.mark_unfinished(self.folder)
        self._clear_staging()
        self.staging.mkdir(parents=True)
        self.ledger.sweep(models)
        self.progress.total += len(models)
        for model in largest_first(models):
            if started := self._left_to_do(model):
                self.started[workers.submit(run_task, started.task)] = started
                self._take_in(room - 1)
        self._take_in(0)
        self._clear_staging()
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

    def _clear_staging(self) -> None:
        """Remove the staging folder of this run, and those of runs that were killed."""
        for each in self.staging.parent.glob("[0-9a-f]" * len(self.staging.name)):
            shutil.rmtree(each, ignore_errors=True)
        with suppress(OSError):  # it is absent, or holds something else
            self.staging.parent.rmdir()

    def _side_files(self, models: Sequence[str], workers: Executor) -> Iterator[Path]:
        """The weights of all the models. A model that the ledger does not know is opened by a worker."""
        unknown = []
        for model in models:
            entry = self.ledger.entry(model)
            with suppress(InputError):  # the model will fail with this error in its turn
                if "weights" in entry and entry["content"] == self.ledger.content(model):
                    yield from map(Path, entry["weights"])
                else:
                    unknown.append(model)
        paths = [Path(model).absolute() for model in unknown]
        for files in workers.map(side_files_of, paths, map(self.config.options, unknown)):
            yield from files

    def _left_to_do(self, model: str) -> _Started | None:
        ledger, options, path = self.ledger, self.config.options(model), Path(model).absolute()
        entry, stamps = ledger.entry(model), stamps_of(path)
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
            Task(self.job, model, path, options, stale, self.staging, content, stamps, key),
            entry | {"content": content},
        )

    def _is_done(self, model: str, entry: Entry, part: str, key: str) -> bool:
        done = entry["parts"].get(part)
        return (
            done is not None
            and (done["key"], done["rules"]) == (key, self.request.digest(entry["operators"], part))
            and done["has_file"] == self.ledger.has_files(model, part)
        )

    def _take_in(self, most_left: int) -> None:
        while len(self.started) > most_left:
            for future in wait(self.started, return_when=FIRST_COMPLETED).done:
                self._finish(self.started.pop(future), future)

    def _finish(self, started: _Started, future: Future[dict[str, Any]]) -> None:
        task = started.task
        try:
            outcome = future.result()
        except SchedulerError:
            raise
        except Exception as error:  # a cluster has errors of its own, such as a worker that keeps dying
            outcome = {"status": "crashed", "error": f"{type(error).__name__}: {one_line(error)}"}
        folder = outcome.pop("folder", None)
        if outcome["status"] != "ok":
            self._fail(task.model, started.entry, outcome)
            return
        fresh = {part: each | {"key": task.key} for part, each in outcome["parts"].items()}
        entry = {"content": task.content, **outcome, "parts": started.entry["parts"] | fresh}
        try:
            self._refuse_other_inputs(task, outcome)
            self.ledger.accept(task.model, entry, folder, fresh)
        except InputError as error:
            self._fail(task.model, started.entry, {"status": "failed", "error": str(error)})
            return
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        self.formats.add(entry["operators"])
        self.progress.count(worked=True)

    def _refuse_other_inputs(self, task: Task, outcome: Entry) -> None:
        """Results count only if they come from the model and the rules that this process sees."""
        if stamps_of(task.path) != task.stamps:
            raise InputError("the model changed while it was read")
        for part, figures in outcome["parts"].items():
            if figures["rules"] != self.request.digest(outcome["operators"], part):
                raise InputError("the rules changed during the run, or the worker sees other rules")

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
