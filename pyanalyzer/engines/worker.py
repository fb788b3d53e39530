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
import time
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
_LEAN_ENVIRONMENT = {
    "MALLOC_ARENA_MAX": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


Meanwhile = Callable[[], object] | None
"""Work for the caller's process to do while a worker is busy.

It may be called once, several times or never. So it only fills caches that the caller is about to use.
"""


class Worker:
    """A child process that calls functions on request. It imports the module `preload` as it starts."""

    def __init__(self, preload: str = "") -> None:
        home = str(Path(__file__).parents[2])
        self.peak_bytes = 0
        """Its peak memory during its last task, plus that of the largest process that it started."""
        boot = _BOOT.format(repr(preload) if preload else "")
        self.process = subprocess.Popen(
            [sys.executable, "-c", boot, *map(str, sys.path), home],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            env={**os.environ, **_LEAN_ENVIRONMENT},
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout
        _live_workers.add(self)

    def ask(
        self,
        module: str,
        function: str,
        arguments: tuple[object, ...],
        limits: Limits,
        meanwhile: Meanwhile = None,
    ) -> Any:
        """Call a function in the worker and return its result. Raises LimitError or EngineError."""
        with self._explaining_its_end(limits):
            pickle.dump((module, function, arguments, limits.megabytes << 20), self.requests)
            self.requests.flush()
        deadline = time.monotonic() + limits.seconds
        if meanwhile:
            meanwhile()
        with self._explaining_its_end(limits):
            with selectors.DefaultSelector() as selector:
                selector.register(self.replies, selectors.EVENT_READ)
                if not selector.select(deadline - time.monotonic()):
                    raise limits.out_of_time()
            outcome, result, self.peak_bytes = pickle.load(self.replies)
        peak_memory.note_child(self.peak_bytes)
        if outcome == "memory":
            raise limits.out_of_memory()
        if outcome == "failed":
            raise EngineError(f"the worker failed: {one_line(result)}")
        return result

    @contextmanager
    def _explaining_its_end(self, limits: Limits) -> Iterator[None]:
        """Turn a broken pipe into an error that says why the worker has ended."""
        try:
            yield
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self.process.wait()
            # The C++ runtime aborts, or the loader exits, when even throwing bad_alloc needs memory.
            if status in (-signal.SIGABRT, 127):
                raise limits.out_of_memory() from None
            raise EngineError(f"the worker's process {_describe_exit(status)}") from None

    def end(self) -> None:
        """Send a kill signal to the worker and its children. Any thread may call this."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def kill(self) -> None:
        """End the worker, wait for it, and close its pipes."""
        self.end()
        self.process.wait()
        _live_workers.discard(self)
        self.replies.close()
        with suppress(OSError):
            self.requests.close()


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"ended with status {status}"


class Pool:
    """Keeps workers for reuse, and may be shared by threads. `prepare` is called once on each new worker."""

    def __init__(self, prepare: Callable[[Worker], object] = id) -> None:
        self.idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._prepare, self._is_stopped = prepare, False

    @contextmanager
    def worker(self) -> Iterator[Worker]:
        """Lend out a worker. An error or an interruption in the block kills it and its children."""
        old = self._take_idle()
        worker = old or Worker()
        self._busy.add(worker)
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

    def _take_idle(self) -> Worker | None:
        while True:
            try:
                worker = self.idle.pop()  # another thread may take the last one, so there is no test first
            except IndexError:
                return None
            if worker not in _live_workers:  # it was killed, or belongs to the process that forked this one
                continue
            if worker.process.poll() is None:
                return worker
            worker.kill()

    def stop(self) -> None:
        """Kill the idle workers."""
        while worker := self._take_idle():
            worker.kill()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """End all work at once, and refuse more during the block, in which the waiting threads can finish."""
        self._is_stopped = True
        try:
            for worker in list(self._busy):
                worker.end()
            yield
        finally:
            self._is_stopped = False
            self.stop()


_live_workers: set[Worker] = set()
_engine_pool = Pool()


def start_early(preload: str) -> None:
    """Start a worker now, so that it is ready by the time the input is read."""
    if not _live_workers:
        _engine_pool.idle.append(Worker(preload))


def call(
    module: str, function: str, arguments: tuple[object, ...], limits: Limits, meanwhile: Meanwhile = None
) -> Any:
    """Call a function in one of the engines' workers, within `limits`."""
    with _engine_pool.worker() as worker:
        return worker.ask(module, function, arguments, limits, meanwhile)


@atexit.register
def stop_all() -> None:
    """Kill every worker that this process has started."""
    for worker in list(_live_workers):
        worker.kill()


def _disown() -> None:
    """Forget the workers after a fork. A child must neither talk to them nor keep their pipes open."""
    for worker in _live_workers:
        with Path(os.devnull).open("r+b") as nothing:
            os.dup2(nothing.fileno(), worker.requests.fileno(), inheritable=False)
        worker.process.returncode = 0
    _live_workers.clear()


os.register_at_fork(after_in_child=_disown)
