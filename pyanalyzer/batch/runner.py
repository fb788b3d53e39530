"""Run a batch: find what is left to do, hand it out, and take in the results."""

from __future__ import annotations

import secrets
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pyanalyzer.batch import folder as layout
from pyanalyzer.batch.cluster import SchedulerError
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.executors import Workers
from pyanalyzer.batch.fingerprints import files_of, key_of, stamp, stamps_of
from pyanalyzer.batch.job import Task
from pyanalyzer.batch.ledger import Entry, Ledger
from pyanalyzer.batch.progress import Progress
from pyanalyzer.batch.request import BatchRequest
from pyanalyzer.batch.size_names import SizeNames
from pyanalyzer.batch.sources import recorded_request
from pyanalyzer.batch.summary import write_schema_files, write_summary
from pyanalyzer.batch.worker_pool import run_task, side_files_of
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.util.messages import one_line


@dataclass
class _PendingModel:
    """A task, with the ledger's entry for the parts that need no work."""

    task: Task
    entry: Entry


def run(
    request: BatchRequest,
    models: Sequence[str],
    config: Config,
    folder: Path,
    workers: Workers,
    progress: Progress,
) -> set[Path]:
    """Bring the run in `folder` up to date. Returns the side files of the models, such as their weights."""
    if layout.is_run(folder):
        _refuse_inputs_inside(folder, models, [*config.files(), *request.files()])
    try:
        with layout.claimed(folder), closing(Ledger(folder, request.job)) as ledger:
            runner = _Runner(request, config, ledger, workers, progress)
            runner.run(models)
            return runner.side_files
    except sqlite3.Error as error:
        hint = f"; if {layout.LEDGER} is damaged, remove it to start afresh"
        raise AnalyzerError(f"cannot keep the ledger of {folder}: {error}{hint}") from None
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot write a run to {error.filename}: {error.strerror}") from None


def _refuse_inputs_inside(folder: Path, models: Sequence[str], other_inputs: Sequence[Path]) -> None:
    """Raise InputError if the run would replace or remove one of its own inputs."""
    resolved = folder.resolve()
    tables: list[Path] = []
    for model in models:
        if Path(model).resolve().is_relative_to(resolved):
            raise InputError(
                f"{model} is inside {folder}, where this run would remove it; choose another folder"
            )
        if Path(model).is_dir():
            tables += files_of(Path(model))
    layout.refuse_inputs_among_results(folder, [*tables, *other_inputs])


class _Runner:
    """One pass over the models, while the run's folder is locked."""

    def __init__(
        self, request: BatchRequest, config: Config, ledger: Ledger, workers: Workers, progress: Progress
    ) -> None:
        self.request, self.job, self.config = request, request.job, config
        self.ledger, self.workers, self.progress = ledger, workers, progress
        self.folder = ledger.folder.absolute()
        self.staging = self.folder / layout.STAGING / secrets.token_hex(6)
        self.pending: dict[Future[dict[str, Any]], _PendingModel] = {}
        self.formats: set[str] = set()
        self.side_files: set[Path] = set()
        self.doubts: dict[str, dict[str, str]] = {part: {} for part in self.job.judged}

    def run(self, models: Sequence[str]) -> None:
        self.ledger.inventory.take_over(models, self.job.parts)
        if self.ledger.inventory.has_side_files():
            layout.refuse_inputs_among_results(self.ledger.folder, self._find_side_files(models))
        layout.mark_unfinished(self.folder)
        self._clear_staging()
        self.staging.mkdir(parents=True)
        self.ledger.sweep(models)
        self.progress.total += len(models)
        for model in largest_first(models):
            if pending := self._left_to_do(model):
                self.pending[self.workers.executor.submit(run_task, pending.task)] = pending
                self._collect(most_left=self.workers.most_tasks - 1)
        self._collect(most_left=0)
        self._clear_staging()
        self._write_summary_and_manifest(models)

    def _write_summary_and_manifest(self, models: Sequence[str]) -> None:
        write_schema_files(self.folder, self.job)
        inputs = write_summary(self.folder, models, self.ledger)
        layout.write_manifest(
            self.folder,
            finished=True,
            version=version("pyanalyzer"),
            code=self.job.code,
            profile=self.job.profile,
            relations={name: dict(columns) for name, columns in self.job.data_sets.items()},
            files={name: layout.file_count(self.folder, name) for name in self.job.data_sets},
            rules={part: self.request.digest_over_formats(part, self.formats) for part in self.job.parts},
            inputs=inputs,
            formats=sorted(self.formats),
            doubts={part: dict(sorted(doubts.items())) for part, doubts in self.doubts.items()},
            request=recorded_request(self.request, self.config, self.folder),
        )

    def _clear_staging(self) -> None:
        """Remove the staging folder of this run, and those of runs that were killed."""
        for each in self.staging.parent.glob("[0-9a-f]" * len(self.staging.name)):
            shutil.rmtree(each, ignore_errors=True)
        with suppress(OSError):  # it is absent, or holds something else
            self.staging.parent.rmdir()

    def _find_side_files(self, models: Sequence[str]) -> Iterator[Path]:
        """Yield the side files of all the models. A worker opens each model that the ledger does not know."""
        unknown = []
        for model in models:
            entry = self.ledger.entry(model)
            with suppress(InputError):  # the model will fail with this error in its turn
                if "weights" in entry and entry["content"] == self.ledger.content(model):
                    yield from map(Path, entry["weights"])
                else:
                    unknown.append(model)
        paths = [Path(model).absolute() for model in unknown]
        for files in self.workers.executor.map(side_files_of, paths, map(self.config.options, unknown)):
            yield from files

    def _left_to_do(self, model: str) -> _PendingModel | None:
        """Remove what is out of date for a model, and return the task that redoes it, if one is needed."""
        ledger, options, path = self.ledger, self.config.options(model), Path(model).absolute()
        entry, stamps = ledger.entry(model), stamps_of(path)
        try:
            content = ledger.content(model)
            key = key_of(content, options)
        except InputError as error:
            self._fail(model, entry, {"status": "failed", "error": str(error)})
            return None
        stale = self.job.parts
        if all(stamp(Path(file)) == old_stamp for file, old_stamp in entry.get("weights", {}).items()):
            stale = [part for part in stale if not self._is_up_to_date(model, entry, part, key)]
        unwanted = entry["parts"].keys() - self.job.parts
        entry = ledger.forget(model, entry, {*stale, *unwanted})
        if not stale:
            self._count_success(model, entry, worked=False)
            return None
        task = Task(
            job=self.job,
            model=model,
            path=path,
            options=options,
            parts=stale,
            staging=self.staging,
            content=content,
            stamps=stamps,
            key=key,
        )
        return _PendingModel(task, entry | {"content": content})

    def _is_up_to_date(self, model: str, entry: Entry, part: str, key: str) -> bool:
        record = entry["parts"].get(part)
        return (
            record is not None
            and record["key"] == key
            and record["rules"] == self.request.digest(entry["operators"], part)
            and ("doubt" in record or part not in self.doubts)
            and record["has_file"] == self.ledger.has_files(model, part)
        )

    def _count_success(self, model: str, entry: Entry, *, worked: bool) -> None:
        for part, doubts in self.doubts.items():
            if doubt := entry["parts"][part]["doubt"]:
                doubts[layout.storable(model)] = doubt
        self.progress.size_names = self.progress.size_names.joined(SizeNames.from_json(entry["size_names"]))
        self.formats.add(entry["operators"])
        self.side_files.update(map(Path, entry["weights"]))
        self.progress.count(worked=worked)

    def _collect(self, most_left: int) -> None:
        """Take in results until at most `most_left` tasks are pending."""
        while len(self.pending) > most_left:
            for future in wait(self.pending, return_when=FIRST_COMPLETED).done:
                self._finish(self.pending.pop(future), future)

    def _finish(self, pending: _PendingModel, future: Future[dict[str, Any]]) -> None:
        """Move a finished task's files into the run, or record its failure."""
        task = pending.task
        try:
            outcome = future.result()
        except SchedulerError:
            raise
        except Exception as error:  # a cluster has errors of its own, such as a worker that keeps dying
            outcome = {"status": "crashed", "error": f"{type(error).__name__}: {one_line(error)}"}
        folder = outcome.pop("folder", None)
        if outcome["status"] != "ok":
            self._fail(task.model, pending.entry, outcome)
            return
        fresh = {part: each | {"key": task.key} for part, each in outcome["parts"].items()}
        entry = {"content": task.content, **outcome, "parts": pending.entry["parts"] | fresh}
        try:
            self._refuse_other_inputs(task, outcome)
            self.ledger.accept(task.model, entry, folder, fresh)
        except InputError as error:
            self._fail(task.model, pending.entry, {"status": "failed", "error": str(error)})
            return
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        self._count_success(task.model, entry, worked=True)

    def _refuse_other_inputs(self, task: Task, outcome: Entry) -> None:
        """Raise InputError unless the results come from the model and the rules that this process sees."""
        if stamps_of(task.path) != task.stamps:
            raise InputError("the model changed while it was read")
        for part, record in outcome["parts"].items():
            if record["rules"] != self.request.digest(outcome["operators"], part):
                raise InputError("the rules changed during the run, or the worker sees other rules")

    def _fail(self, model: str, entry: Entry, outcome: Entry) -> None:
        """Record a failure. The model then has no rows, and the next run tries it again."""
        self.ledger.forget(model, entry, self.job.parts)
        self.ledger.write(model, {"content": entry.get("content"), **outcome, "parts": {}})
        self.progress.failures[model] = outcome["error"]
        self.progress.count(worked=True)


def largest_first(models: Iterable[str]) -> list[str]:
    """Sort models by the size of their files, so that no large one is left to run alone at the end."""
    return sorted(models, key=lambda model: stamp(Path(model)) or [], reverse=True)
