"""Run a task in a process of its own, with limits. The same function serves local threads and Dask's."""

from __future__ import annotations

import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from pyanalyzer.batch.job import Task
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.worker import Pool
from pyanalyzer.errors import AnalyzerError, EngineError, LimitError

_MODULE = "pyanalyzer.batch.worker"
_DEFAULT_SECONDS = 600.0
pool = Pool(lambda worker: worker.ask(_MODULE, "prepare", (), Limits(_DEFAULT_SECONDS)))
"""The worker processes of this process. Each new one first loads what every model needs."""


def limits_of(options: Mapping[str, Any]) -> Limits:
    """Return the limits that a model's options set. Raises InputError for a bad one."""
    return Limits(options.get("max_seconds", _DEFAULT_SECONDS), options.get("max_memory", Limits.megabytes))


def run_task(task: Task) -> dict[str, Any]:
    """Run a task in a worker process, and return its outcome with the `folder` of its files.

    Each attempt has a folder of its own, since Dask may start a task twice.
    """
    folder, start = Path(mkdtemp(dir=task.staging)), time.monotonic()
    outcome: dict[str, Any]
    try:
        with pool.worker() as worker:
            start = time.monotonic()  # starting the process is not the model's time
            outcome = worker.ask(_MODULE, "work", (task, folder), limits_of(task.options))
            outcome["peak_memory_bytes"] = worker.peak_bytes
    except LimitError as error:
        outcome = {"status": "limit", "error": str(error)}
    except EngineError as error:
        outcome = {"status": "crashed", "error": str(error)}
    if outcome["status"] != "ok":
        shutil.rmtree(folder, ignore_errors=True)
    return {**outcome, "seconds": time.monotonic() - start, "folder": folder}


def side_files_of(model: Path, options: Mapping[str, Any]) -> list[Path]:
    """List the other files that a model needs. A model that cannot be opened fails later, in its turn."""
    try:
        with pool.worker() as worker:
            files: list[Path] = worker.ask(_MODULE, "side_files", (model,), limits_of(options))
    except AnalyzerError:
        return []
    return files
