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
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import EngineError, one_line

_BOOT = "import sys; sys.path[:] = sys.argv[1:]; import pyanalyzer.engines.worker_loop as w; w.serve({})"


class _Worker:
    def __init__(self, preload: str = "") -> None:
        home = str(Path(__file__).parents[2])
        self.process = subprocess.Popen(
            [sys.executable, "-c", _BOOT.format(preload and repr(preload)), *map(str, sys.path), home],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            # One malloc arena, since each reserves address space that the memory limit counts.
            env={**os.environ, "MALLOC_ARENA_MAX": "1"},
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout
        _all.add(self)

    def ask(self, request: object, limits: Limits) -> Any:
        try:
            pickle.dump(request, self.requests)
            self.requests.flush()
            with selectors.DefaultSelector() as selector:
                selector.register(self.replies, selectors.EVENT_READ)
                if not selector.select(limits.seconds):
                    raise limits.out_of_time()
            outcome, result = pickle.load(self.replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self.process.wait()
            # The C++ runtime aborts, or the loader exits, when even throwing bad_alloc needs memory.
            if status in (-signal.SIGABRT, 127):
                raise limits.out_of_memory() from None
            raise EngineError(f"the engine's process ended with status {status}") from None
        if outcome == "memory":
            raise limits.out_of_memory()
        if outcome == "failed":
            raise EngineError(f"the engine failed: {one_line(result)}")
        return result

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        _all.discard(self)
        self.replies.close()
        with suppress(OSError):
            self.requests.close()


_all: set[_Worker] = set()
_idle: list[_Worker] = []


def start_early(preload: str) -> None:
    """Start a worker now, so that it is ready by the time the model is read."""
    if not _all:
        _idle.append(_Worker(preload))


def call(module: str, function: str, arguments: tuple[object, ...], limits: Limits) -> Any:
    """Call a function in a worker. Any error or interruption kills that worker and its children."""
    worker = _take()
    try:
        result = worker.ask((module, function, arguments, limits.megabytes << 20), limits)
    except BaseException:
        worker.kill()
        raise
    _idle.append(worker)
    return result


def _take() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.kill()
        return worker
    return _Worker()


@atexit.register
def stop_all() -> None:
    _idle.clear()
    for worker in list(_all):
        worker.kill()


def _disown() -> None:
    """A forked child must neither talk to its parent's workers nor keep their pipes open."""
    for worker in _all:
        with Path(os.devnull).open("r+b") as nothing:
            os.dup2(nothing.fileno(), worker.requests.fileno(), inheritable=False)
        worker.process.returncode = 0
    _all.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_disown)
