"""The main loop of a worker process. It imports little, so that it starts fast."""

import os
import pickle
import queue
import resource
import shutil
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any, BinaryIO

from pyanalyzer.engines import peak_memory

_scratch_folders: set[str] = set()


def serve(*preload: str) -> None:
    """Answer each request, a function with its arguments, until the parent goes away."""
    # Replies take over standard output, so anything that a task prints goes to standard error.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.stack_size(256 * 1024)
    threading.Thread(target=_listen, args=(sys.stdin.buffer, requests), daemon=True).start()
    for module in preload:
        import_module(module)
    _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
    while True:
        module, function, arguments, memory = requests.get()
        task = getattr(import_module(module), function)
        with suppress(ValueError):  # a lower hard limit stays, and macOS has no such limit
            resource.setrlimit(resource.RLIMIT_AS, (memory, ceiling))
        peak_memory.reset()
        try:
            reply = pickle.dumps(("done", task(*arguments), peak_memory.highest()))
        except MemoryError:
            reply = pickle.dumps(("memory", None, 0))
        except Exception as error:
            reply = pickle.dumps(("failed", repr(error), 0))
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_AS, (ceiling, ceiling))
        replies.write(reply)
        replies.flush()


def _listen(source: BinaryIO, requests: "queue.SimpleQueue[Any]") -> None:
    """Queue the requests. When the parent dies and the pipe closes, end the worker and its children."""
    try:
        while True:
            requests.put(pickle.load(source))
    finally:
        for folder in list(_scratch_folders):
            shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def run_command(command: list[str], scratch: str) -> tuple[int, str]:
    """Run a program in the folder `scratch`, and return its exit status and its standard error.

    Should the parent die meanwhile, the worker removes the folder.
    """
    import subprocess

    _scratch_folders.add(scratch)
    try:
        with subprocess.Popen(
            command, cwd=scratch, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            messages = process.stderr.read() if process.stderr else b""
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
    finally:
        _scratch_folders.discard(scratch)
    peak_memory.note_child(usage.ru_maxrss * 1024)
    return process.returncode, messages[:10_000].decode(errors="replace")
