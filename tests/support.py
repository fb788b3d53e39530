"""Ways to build small inputs and to run the product on them."""

import contextlib
import io
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from pyanalyzer.cli import main
from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.program import assemble
from pyanalyzer.engines.solver import Solver

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "facts" / "examples" / "classifier.onnxtxt"
GE_EXAMPLE = EXAMPLE.with_name("two_streams.txt")
COMMAND = [sys.executable, "-m", "pyanalyzer"]


class Given(dict):
    def rows(self, relation):
        return self.get(relation, ())


def program_of(*texts):
    return assemble([parse_program(text, f"file{number}.dl") for number, text in enumerate(texts, 1)])


def solve(engine, text, relation="out", **given):
    return set(Solver(engine).solve(program_of(text), Given(given), [relation])[relation])


def cli(*arguments, cwd="."):
    """Run a command in this process."""
    arguments = list(map(str, arguments))
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", write_through=True) for _ in "oe")
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main.run(arguments)
    out.seek(0), err.seek(0)
    return subprocess.CompletedProcess(arguments, status, out.read(), err.read())


def cli_process(*arguments, **options):
    """Run a command in a process of its own, for tests of signals, streams and the environment."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def model(text, opset=18):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1, "vendor" : 1]>{text}'
    )


def function(text):
    return f'<domain: "local", opset_import: ["" : 18, "local" : 1, "vendor" : 1]>{text}'


def chain(length, dead_ends=False):
    nodes = [onnx.helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"], f"n{i}") for i in range(length)]
    nodes += [onnx.helper.make_node("Abs", [f"v{i}"], [f"d{i}"]) for i in range(length * dead_ends)]
    ends = [[onnx.helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [2])] for i in (0, length)]
    graph = onnx.helper.make_graph(nodes, "chain", *ends)
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 18)])


def run(proto, **feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = proto.SerializeToString() if isinstance(proto, onnx.ModelProto) else str(proto)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return session.run(None, {each.name: np.asarray(feeds[each.name]) for each in session.get_inputs()})


def rows(graph, goal):
    return {tuple(row) if len(row) > 1 else row[0] for row in graph.query(goal).itertuples(index=False)}


def processes_with(marker):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if marker.encode() in (folder / "environ").read_bytes():
                found.append((folder / "cmdline").read_bytes())
        except OSError:
            continue
    return found


def wait_until(condition, pause=0.02):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def interruptible():
    """For a child process. A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
