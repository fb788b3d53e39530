"""Where tasks run: on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

from pyanalyzer.batch.cluster import cluster
from pyanalyzer.batch.worker_pool import pool
from pyanalyzer.errors import InputError

_LEAST_ON_A_CLUSTER = 16
Workers = tuple[Executor, int]
"""With how many tasks to keep in it. That keeps the parent's memory flat."""


@contextmanager
def executor(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    if jobs is not None and jobs < 1:
        raise InputError("the number of jobs must be 1 or more")
    if scheduler is not None:
        with cluster(scheduler) as (remote, threads):
            yield remote, jobs or max(2 * threads, _LEAST_ON_A_CLUSTER)
        return
    jobs = jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1
    local = ThreadPoolExecutor(jobs)
    try:
        yield local, 2 * jobs
    except BaseException:
        local.shutdown(wait=False, cancel_futures=True)
        with pool.stopped():
            local.shutdown()
        raise
    local.shutdown()
    pool.stop()
