"""Measure a model in onnxruntime with its default options, in a process that does nothing else."""

from __future__ import annotations

import ctypes
import json
import pickle
import re
import subprocess
import sys
import time
from pathlib import Path

from pyanalyzer.core.runtime import Measurement, RunError, Values
from pyanalyzer.util.messages import one_line

_LEAST_RUNS, _MOST_RUNS, _ENOUGH_SECONDS = 2, 20, 1.0


def measure_file(path: Path, inputs: Values) -> Measurement:
    """Run a model's file in a new process. Raises RunError if that fails."""
    command = [sys.executable, "-P", "-m", __name__, str(path)]
    done = subprocess.run(command, input=pickle.dumps(dict(inputs)), capture_output=True, check=False)
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RunError(one_line(last_line or f"its process ended with status {done.returncode}"))
    return Measurement(*json.loads(done.stdout))


def _resident_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _measure_here(path: str, inputs: Values) -> Measurement:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = {argument.name for argument in (*session.get_inputs(), *session.get_overridable_initializers())}
    feeds = {name: value for name, value in inputs.items() if name in names}
    # Only glibc on Linux can give back what loading freed, and start the count of the peak again.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    if trim:
        trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        loaded_bytes = _resident_bytes("VmRSS")
    times: list[float] = []
    while len(times) < _LEAST_RUNS or (len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS):
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return Measurement(_resident_bytes("VmHWM") - loaded_bytes if trim else None, min(times))


if __name__ == "__main__":
    print(json.dumps(_measure_here(sys.argv[1], pickle.load(sys.stdin.buffer))))
