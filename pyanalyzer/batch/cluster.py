"""Run tasks on a Dask cluster, and notice when its scheduler dies or stops answering."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Lock, Thread
from typing import Any

from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.util.messages import one_line

CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 30.0
"""A busy scheduler may be slow. One that says nothing for this long counts as lost."""
_PING_SECONDS = 1.0
_GRACE_SECONDS = 2.0
"""How long Dask gets to close a client, or to report its own timeout."""


class SchedulerError(AnalyzerError):
    """The scheduler is lost. That is no fault of a model, so it ends the run."""


@contextmanager
def cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """Connect to the cluster at `address`, and yield an executor and the number of its threads."""
    client = _connected(address)
    executor = _WatchedExecutor(client, address)
    try:
        yield executor, executor.count_threads()
    finally:
        executor.shutdown()
        with suppress(OSError):  # a lost scheduler does not confirm
            client.close(timeout=_GRACE_SECONDS)


def _connected(address: str) -> Any:
    """Connect to the scheduler. Dask's own time limit misses a peer that accepts and stays silent."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "pyanalyzer[dask]"') from None
    client: Future[Any] = Future()

    def connect() -> None:
        try:
            client.set_result(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except Exception as error:  # Dask raises many kinds, depending on what listens there
            client.set_exception(error)

    Thread(target=connect, daemon=True).start()
    try:
        return client.result(CONNECT_SECONDS + _GRACE_SECONDS)
    except Exception as error:
        cause = one_line(error) if str(error) else "it does not answer"
        raise InputError(f"cannot reach a Dask scheduler at {address}: {cause}") from None


class _WatchedExecutor(Executor):
    """Dask's executor, except that each task ends with a SchedulerError once the scheduler is lost."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._dask = client, client.get_executor(pure=False)
        self._message = f"lost the Dask scheduler at {address}; the same command finishes the run"
        self._pending: set[Future[Any]] = set()
        self._lock, self._ended = Lock(), Event()
        Thread(target=self._watch, daemon=True).start()

    def count_threads(self) -> int:
        """Ask the scheduler how many threads its workers have. Raises SchedulerError if it is lost."""
        try:
            threads = self._client.sync(self._client.scheduler.ncores, callback_timeout=SILENCE_SECONDS)
        except Exception:  # the error depends on how far Dask has got with closing the client
            raise SchedulerError(self._message) from None
        return sum(threads.values())

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self._ended.is_set() or self._client.status != "running":
                raise SchedulerError(self._message)
            self._pending.add(future)
        try:
            remote = self._dask.submit(function, *arguments, **options)
        except Exception:
            if self._client.status == "running":
                raise
            raise SchedulerError(self._message) from None
        remote.add_done_callback(partial(self._pass_on, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop watching, and fail the tasks that are left."""
        with self._lock:
            self._ended.set()
            left, self._pending = self._pending, set()
        for future in left:
            with suppress(InvalidStateError):  # the caller has cancelled it
                future.set_exception(SchedulerError(self._message))

    def _pass_on(self, future: Future[Any], remote: Future[Any]) -> None:
        """Copy the outcome of Dask's future into the one that the caller holds."""
        if remote.cancelled():  # Dask cancels every task when the connection breaks
            self.shutdown()
            return
        with self._lock:
            self._pending.discard(future)
        with suppress(InvalidStateError):  # it has been failed or cancelled
            if error := remote.exception():
                future.set_exception(error)
            else:
                future.set_result(remote.result())

    def _watch(self) -> None:
        """Ping the scheduler until the run ends. One that hangs keeps its connections open."""
        while not self._ended.wait(_PING_SECONDS):
            try:
                self.count_threads()
            except SchedulerError:
                self.shutdown()
