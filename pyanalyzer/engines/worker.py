"""A pool of worker processes that can be killed and have a memory limit.

clingo's grounding ignores signals, so it cannot run in the caller's process. multiprocessing is of
no use here: it imports the caller's script again, and refuses to start from a daemonic batch worker.
"""

from __future__ import annotations

import atexit
import os
import pickle
import selectors
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyanalyzer.engines import peak_memory
from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import EngineError
from pyanalyzer.util.messages import one_line

_BOOT = "import sys; sys.path[:] = sys.argv[1:]; import pyanalyzer.engines.worker_loop as w; w.serve({})"
# Each of these would otherwise reserve address space, which the memory limit counts.
_LEAN = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


class Worker:
    def __init__(self, preload: str = "") -> None:
        home = str(Path(__file__).parents[2])
        self.peak_bytes = 0
        """During its last task, with the largest of the processes that it used."""
        self.process = subprocess.Popen(
            [sys.executable, "-c", _BOOT.format(preload and repr(preload)), *map(str, sys.path), home],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            env={**os.environ, **_LEAN},
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout
        _all.add(self)

    def ask(self, module: str, function: str, arguments: tuple[object, ...], limits: Limits) -> Any:
        try:
            pickle.dump((module, function, arguments, limits.megabytes << 20), self.requests)
            self.requests.flush()
            with selectors.DefaultSelector() as selector:
                selector.register(self.replies, selectors.EVENT_READ)
                if not selector.select(limits.seconds):
                    raise limits.out_of_time()
            outcome, result, self.peak_bytes = pickle.load(self.replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self.process.wait()
            # The C++ runtime aborts, or the loader exits, when even throwing bad_alloc needs memory.
            if status in (-signal.SIGABRT, 127):
                raise limits.out_of_memory() from None
            raise EngineError(f"the worker's process {_ending(status)}") from None
        peak_memory.note_child(self.peak_bytes)
        if outcome == "memory":
            raise limits.out_of_memory()
        if outcome == "failed":
            raise EngineError(f"the worker failed: {one_line(result)}")
        return result

    def end(self) -> None:
        """Any thread may call this."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def kill(self) -> None:
        self.end()
        self.process.wait()
        _all.discard(self)
        self.replies.close()
        with suppress(OSError):
            self.requests.close()


def _ending(status: int) -> str:
    return (
        f"was ended by signal {-status} ({signal.strsignal(-status)})"
        if status < 0
        else f"ended with status {status}"
    )


class Pool:
    """Threads may share it. `prepare` is done once in each new worker."""

    def __init__(self, prepare: Callable[[Worker], object] = id) -> None:
        self.idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._prepare, self._is_stopped = prepare, False

    @contextmanager
    def worker(self) -> Iterator[Worker]:
        """Any error or interruption kills it, and its children."""
        old = self._take()
        self._busy.add(worker := old or Worker())
        try:
            if self._is_stopped:
                raise EngineError("the work was stopped")
            if not old:
                self._prepare(worker)
            yield worker
        except BaseException:
            worker.kill()
            raise
        finally:
            self._busy.discard(worker)
        self.idle.append(worker)

    def _take(self) -> Worker | None:
        with suppress(IndexError):
            while (worker := self.idle.pop()) not in _all or worker.process.poll() is not None:
                if worker in _all:
                    worker.kill()
            return worker
        return None

    def stop(self) -> None:
        while worker := self._take():
            worker.kill()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Ends all work at once, and refuses more, while the threads that wait for it come to an end."""
        self._is_stopped = True
        try:
            for worker in list(self._busy):
                worker.end()
            yield
        finally:
            self._is_stopped = False
            self.stop()


_all: set[Worker] = set()
_engines = Pool()


def start_early(preload: str) -> None:
    """Start a worker now, so that it is ready by the time the model is read."""
    if not _all:
        _engines.idle.append(Worker(preload))


def call(module: str, function: str, arguments: tuple[object, ...], limits: Limits) -> Any:
    with _engines.worker() as worker:
        return worker.ask(module, function, arguments, limits)


@atexit.register
def stop_all() -> None:
    for worker in list(_all):
        worker.kill()


def _disown() -> None:
    """A forked child must neither talk to its parent's workers nor keep their pipes open."""
    for worker in _all:
        with Path(os.devnull).open("r+b") as nothing:
            os.dup2(nothing.fileno(), worker.requests.fileno(), inheritable=False)
        worker.process.returncode = 0
    _all.clear()


os.register_at_fork(after_in_child=_disown)
