"""A Dask scheduler that dies or never answers gives one line, and the same command finishes the run."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from support import chain, wait_until

import pyanalyzer

distributed = pytest.importorskip("distributed")

# The command as it is, with room for a line that shortens a wait.
PROGRAM = """from pyanalyzer.batch import cluster
from pyanalyzer.cli.main import main
%s
main()"""


@pytest.fixture
def start(in_tmp):
    """Starts Python with some arguments. The process is killed after the test."""
    onnx.save(chain(2, dead_ends=True), "m.onnx")
    processes = []

    def started(*arguments, stderr=subprocess.DEVNULL):
        processes.append(subprocess.Popen([sys.executable, *arguments], stderr=stderr, text=True))
        return processes[-1]

    yield started
    for process in processes:
        process.kill()
        process.communicate()


def batch(start, address, setting):
    return start(
        "-c",
        PROGRAM % setting,
        "batch",
        "m.onnx",
        "-o",
        "run",
        "--scheduler",
        address,
        stderr=subprocess.PIPE,
    )


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP], ids=lambda x: x.name)
def test_a_scheduler_that_is_lost_during_the_run(start, ending):
    options = (
        "--host=127.0.0.1 --port=0 --no-dashboard --dashboard-address=127.0.0.1:0 --scheduler-file=s.json"
    )
    scheduler = start("-m", "distributed.cli.dask_scheduler", *options.split())
    wait_until(lambda: Path("s.json").exists() and Path("s.json").read_text().endswith("}"))
    address = json.loads(Path("s.json").read_text())["address"]
    process = batch(start, address, "cluster.SILENCE_SECONDS = 5" if ending == signal.SIGSTOP else "")
    with distributed.Client(address, set_as_default=False) as client:  # with no worker, the task waits
        wait_until(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    scheduler.send_signal(ending)
    _, errors = process.communicate(timeout=90)
    assert errors == f"pyanalyzer: lost the Dask scheduler at {address}; the same command finishes the run\n"
    assert process.returncode == 3
    assert len(pyanalyzer.run_batch("m.onnx", "run", jobs=1)["dead_node"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("is_listening", [True, False])
def test_a_scheduler_that_never_answers(start, is_listening):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if is_listening:
            silent.listen()
        process = batch(start, f"tcp://127.0.0.1:{silent.getsockname()[1]}", "cluster.CONNECT_SECONDS = 1")
        _, errors = process.communicate(timeout=90)
    assert errors.startswith("pyanalyzer: cannot reach a Dask scheduler") and errors.count("\n") == 1, errors
    assert process.returncode == 2 and not Path("run").exists()
