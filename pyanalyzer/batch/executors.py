"""Where tasks run: on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from pyanalyzer.batch.cluster import cluster
from pyanalyzer.batch.worker_pool import pool
from pyanalyzer.errors import InputError

_LEAST_TASKS_ON_A_CLUSTER = 16


class Workers(NamedTuple):
    """An executor, and how many tasks to keep in it. That limit keeps the parent's memory flat."""

    executor: Executor
    most_tasks: int


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def start_workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    """Connect to the Dask `scheduler`, or else start `jobs` threads, each of which drives a process."""
    if jobs is not None and jobs < 1:
        raise InputError("the number of jobs must be 1 or more")
    if scheduler is not None:
        with cluster(scheduler) as (remote, threads):
            yield Workers(remote, most_tasks=jobs or max(2 * threads, _LEAST_TASKS_ON_A_CLUSTER))
        return
    jobs = jobs or _usable_cores()
    local = ThreadPoolExecutor(jobs)
    try:
        yield Workers(local, most_tasks=2 * jobs)
    except BaseException:
        # The threads end only once the processes that they wait for are killed.
        local.shutdown(wait=False, cancel_futures=True)
        with pool.stopped():
            local.shutdown()
        raise
    local.shutdown()
    pool.stop()
